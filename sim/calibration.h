#pragma once

#include <span>

#include "schedules/job/job.h"
#include "sim/cost/gpu.h"

namespace pipevet {

/// A job that has run, and how long its step took.
struct MeasuredRun {
  std::string name;
  Job job;
  double step_s = 0;
};

/// What some measured runs say of a cluster.
struct Calibration {
  /// One figure of the GPU's file that was changed.
  struct Change {
    std::string_view key;
    double from = 0;
    double to = 0;
  };
  /// The time of one run's step, in seconds.
  struct Fit {
    std::string name;
    double measured = 0;
    double before = 0;  ///< As it was predicted.
    double after = 0;   ///< As it is predicted now.
  };

  Gpu gpu;
  std::vector<Change> changes{};
  std::vector<Fit> fits{};
};

/// Moves the GPU's figures towards those that explain the runs. Each moves as far as the runs depend on it
/// and as clusters differ in it, so that one run is enough. Throws InvalidInput for a run that cannot be
/// timed, or whose time no cluster of these GPUs could have.
Calibration calibrate(const Gpu& gpu, std::span<const MeasuredRun> runs);

/// A warning for each run that is still far from its prediction.
std::vector<Finding> unexplained_runs(const Calibration& calibration);

}  // namespace pipevet
