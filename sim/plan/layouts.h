#pragma once

#include "sim/cost/workload.h"

namespace pipevet::plan {

/// Ways to deal the workload's layers to `vp` chunks on each rank that are worth trying, all different.
std::vector<Layout> balanced_layouts(const Workload& workload, Id vp);

}  // namespace pipevet::plan
