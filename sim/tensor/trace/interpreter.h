#pragma once

#include "sim/tensor/trace/tape.h"

namespace pipevet::tensor {

/// Runs the block on one rank, as far as its first fault. Throws InvalidInput for misuse of the language.
Trace trace_rank(World& world, Id rank);

/// The same for every rank of the world's grid.
std::vector<Trace> trace_ranks(World& world);

}  // namespace pipevet::tensor
