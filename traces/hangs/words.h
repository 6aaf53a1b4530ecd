#pragma once

#include "sim/analysis.h"
#include "traces/hangs/history.h"

/// Names for the parts of an observation.
namespace pipevet::hangs::words {

/// As in "stage 2, microbatch 0, forward".
std::string purpose(const Pass& pass);
/// The same for the pass that a row of Program::messages serves. Empty if it serves none.
std::string purpose(const Analysis& analysis, Id message);

/// As in "rank 3", "ranks 3 and 5" or "ranks 0, 1, 2, 3, 4, 5 and 10 more".
std::string ranks(const std::vector<Id>& numbers);
/// A group's description, or failing that "group 5".
std::string group(const Observation& observation, Id row);
/// A call alone, as in "all_reduce 37 of tp" or "send 11 of pp to rank 2".
std::string call(const Observation& observation, Id rank, Id index);
/// A call, with its pass and its line of source where those are known.
std::string cite(const Observation& observation, Id rank, Id index);
/// Cites the whole launch that a call is part of, as in "batch 11 of pp {send to rank 2, recv from rank 2}".
std::string launch(const Observation& observation, Id rank, Id index);
/// The size and dtype of a call, as in "1024 Float". Empty if neither is known.
std::string tensors(const Observation& observation, const Call& call);
/// A sentence that says how a rank departed from its earlier steps. The history must have a departure.
std::string departure(const Observation& observation, Id rank, const History& history);

}  // namespace pipevet::hangs::words
