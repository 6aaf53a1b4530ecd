#pragma once

#include "sim/cost/job_costs.h"

namespace pipevet {

/// What a job's time depends on most, beside its schedule.
enum class Bottleneck : std::uint8_t {
  gpu,      ///< Its kernels.
  host,     ///< The launches of its kernels.
  network,  ///< Traffic between GPUs that no kernel hides.
};

std::string_view name(Bottleneck bottleneck);

/// How far a real run may lie from a prediction, as fractions. docs/accuracy.md says how often it lies
/// further.
struct ErrorBand {
  Bottleneck bound_by = Bottleneck::gpu;
  double step_s = 0;
  double peak_gib = 0;
};

/// The band around the prediction for a job that needs so much memory on its emptiest pipeline rank.
ErrorBand error_band_of(const JobCosts& costs, const Gpu& gpu, double least_peak_gib);

/// A band that is as wide as any of these. It has no width if there are none.
ErrorBand widest(const std::vector<ErrorBand>& bands);

}  // namespace pipevet
