#pragma once

#include "sim/tensor/trace/trace.h"

namespace pipevet::tensor {

/// Follows how the trace cuts each dimension into factors, and records what keeps that structure. At any
/// sizes that meet the conditions, each operation then treats the same factors in the same way.
void find_factors(const Trace& trace, Sizes& sizes);

}  // namespace pipevet::tensor
