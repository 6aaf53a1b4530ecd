#pragma once

#include "sim/verify/verify.h"
#include "traces/measured/step.h"

namespace pipevet::measured {

/// The median time of each stage's passes and of a message, in milliseconds, as a value for `--cost`. The
/// passes of `rank` are multiplied by `scale`, to ask what that would change.
std::string costs_of(const MeasuredIteration& measured, Id rank = none, double scale = 1);

/// The length of the training step in milliseconds, as the engine finds it if each message takes its own
/// measured time, and each of the `steps` its entry of `lengths`.
double replay(const MeasuredIteration& measured, const std::vector<double>& lengths, const Runtime& runtime);

/// A measured training step, and the same order simulated under its median costs. The MeasuredIteration must
/// outlive it.
struct Resimulation {
  Resimulation(const MeasuredIteration& measured, const Checks& checks);

  std::string costs;  ///< The costs of the simulation, as a value for `--cost`.
  Report simulated;   ///< The findings and the timeline of the simulation.
  /// The simulation's analysis, with the measured times in place of its own. Null if `simulated` has no
  /// analysis.
  std::unique_ptr<Analysis> observed;
  double replayed;  ///< The replay of the measured times, which shows how far the engine can be trusted here.
  Findings slowdowns;  ///< Warnings of where the measured training step falls behind the simulation.
};

/// A loss of less than this fraction of the training step is noise.
inline constexpr double noise_share = 0.03;

/// For each microbatch, how many times as long as usual its passes take. Empty unless they clearly differ.
std::vector<double> microbatch_factors(const MeasuredIteration& measured);

/// Warns of the unequal microbatches that cost a training step some of its time. With several replicas it
/// also tells a slow rank from a stage that has more to do.
std::vector<Finding> find_imbalance(const MeasuredIteration& measured, const Runtime& runtime);

/// Warns of the slow ranks, slow links, late messages and slow passes that cost a training step some of its
/// time.
Findings find_slowdowns(const MeasuredIteration& measured, const Checks& checks);

}  // namespace pipevet::measured
