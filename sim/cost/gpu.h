#pragma once

#include <string>
#include <vector>

namespace pipevet {

struct Source;

/// A GPU and the cluster around it. docs/costs.md says what each figure means, and which are fitted.
struct Gpu {
  std::string name{};

  // From the data sheet. A link's rate is that of one direction, for one GPU.
  double memory_gib = 0;
  double sms = 0;
  double tflops = 0;
  double fp8_tflops = 0;  ///< 0 if it has no fp8.
  double memory_gb_s = 0;
  double node_gpus = 0;
  double nvlink_gb_s = 0;
  double network_gb_s = 0;

  // What training makes of it.
  double matmul_efficiency = 0;
  double fp8_efficiency = 0;
  double attention_efficiency = 0;
  double memory_efficiency = 0;
  double launch_us = 0;
  double latency_us = 0;
  double overlap_cost = 0;
  double speed_spread = 0;

  // Of the step times in the scorecard, as fractions.
  double mean_error = 0;
  double worst_error = 0;

  /// The most that PyTorch can safely hand out: CUDA and NCCL keep some, and the allocator wastes some.
  double usable_gib() const { return (memory_gib - 3) / 1.05; }
};

std::vector<std::string> gpu_names();

/// Both throw InvalidInput.
Gpu read_gpu(const Source& source);
/// A built-in GPU, or one from a file.
Gpu load_gpu(const std::string& name_or_path);

}  // namespace pipevet
