#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "sim/error_band.h"
#include "sim/verify/verify.h"

namespace pipevet {

using MemoryVisit = std::function<void(double time, const Memory& memory)>;

/// Calls `visit` whenever what the rank holds changes, in the replica where it holds the most. PyTorch
/// allocates as the host issues work, so the peak follows from the order of the steps alone.
void track_memory(const Analysis& analysis, const JobCosts& costs, Id rank, const MemoryVisit& visit);

/// The predicted time and memory of one training step.
struct Prediction {
  double step_s = 0;          ///< The step's time, in seconds.
  double tflops = 0;          ///< TFLOP/s of each GPU, counted as Megatron's log does.
  std::vector<Memory> peaks;  ///< A GPU's memory at its peak, for each pipeline rank.
  ErrorBand band{};

  /// The pipeline rank with the highest peak.
  Id fullest() const;
  double peak_gib() const { return peaks[fullest()].total() / gib; }
};

/// The job's time and memory, from a simulation of it that ran to its end.
Prediction predict(const Report& report, const JobCosts& costs, const Gpu& gpu);

/// The finding that leaves the price of a job undecided, for a model that is not known.
Finding unpriced(const Job& job);

/// A job, verified and timed on a GPU. The schedule, the job and the GPU must outlive it.
struct Forecast {
  /// `schedule` must be the job's timed_schedule_of. Throws InvalidInput for a job that cannot be priced.
  Forecast(const BuiltProgram& schedule, const Job& job, const Gpu& gpu, const Checks& checks);

  std::unique_ptr<const JobCosts>
      costs;                             ///< The job's costs; null if it has no program, or an unknown model.
  Report report;                         ///< The verification, with a finding if the job may not fit.
  std::optional<Prediction> prediction;  ///< Absent if the job does not run to its end, or has no costs.
};

/// The job's program, with the optimizer's step at its end. `shortens` is as in JobProgramOptions.
BuiltProgram timed_schedule_of(const Job& job, bool shortens = false);

}  // namespace pipevet
