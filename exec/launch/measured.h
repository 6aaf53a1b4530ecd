#pragma once

#include "exec/launch/runner.h"
#include "sim/verify/findings.h"

/// Turns the outcome of a run into a timeline and findings, like those of the simulator and the verifier.
namespace pipevet::exec {

/// The timeline of a run's last iteration, in milliseconds from its first start. A transfer or a collective
/// runs from the latest start among its launches to the earliest end.
Timeline measured_timeline(const Analysis& analysis, const Outcome& outcome);

/// A step at which a stream or a queue of a hung run stands.
struct StuckStep {
  Id rank;
  Id step;             ///< The step's index in its rank's list.
  std::string stream;  ///< The name of the stream or the queue.
  std::string name;    ///< The step, in words.
};

/// The first unfinished step of each stream and queue, on the ranks that reported.
std::vector<StuckStep> stuck_steps(const LaneMap& lane_map, const Outcome& outcome);

/// The finding for a run that hung, did not finish or gave wrong results. Absent if all went well.
std::optional<Finding> finding_of(const Outcome& outcome, Dtype dtype);

/// The median time of a training step, in seconds. Absent if no timed iteration ended.
std::optional<double> median_step_seconds(const Outcome& outcome);

}  // namespace pipevet::exec
