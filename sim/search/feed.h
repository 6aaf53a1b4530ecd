#pragma once

#include "sim/search/population.h"

namespace pipevet::search {

/// Searches for an order of passes together with its feed, which is the order in which unequal microbatches
/// enter the pipeline.
Result search_with_feed(const std::vector<PlacementCase>& cases, const Settings& settings);

}  // namespace pipevet::search
