#pragma once

#include "sim/search/anneal.h"

namespace pipevet::search {

/// Builds orders in which every microbatch repeats the first one's passes a period later, as V-Half and V-Min
/// do, and returns the best. Its makespan is `never` if none fits.
Timed best_periodic(const Shop& shop, Allowance allowance, Random& random);

}  // namespace pipevet::search
