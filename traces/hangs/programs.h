#pragma once

#include <span>

#include "sim/analysis.h"
#include "traces/hangs/observation.h"

/// What a job's program adds to an observation. The analysis must outlive the observation.
namespace pipevet::hangs {

/// The observation of a run of a program that is not folded. `spans` has the times of each rank's steps, and
/// is empty for a rank that did not report.
Observation observe_run(const Analysis& analysis, std::span<const std::vector<Span>> spans);

/// Lines each rank's sends and receives up with those of its pipeline rank in the program, so that calls are
/// cited with their passes. Returns the ranks with a pending call that could not be lined up.
std::vector<Id> line_up(const Analysis& analysis, Observation& observation);

}  // namespace pipevet::hangs
