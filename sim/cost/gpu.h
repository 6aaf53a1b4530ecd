#pragma once

#include <string>
#include <vector>

namespace pipevet {

class Files;
struct Source;

/// A GPU and the cluster around it. docs/costs.md says what each figure means, and which are fitted.
struct Gpu {
  std::string name{};

  // From the data sheet.
  double memory_gib = 0;          ///< The memory that CUDA reports, in GiB.
  double sms = 0;                 ///< Streaming multiprocessors.
  double tflops = 0;              ///< Peak dense bf16 rate, in TFLOP/s.
  double fp8_tflops = 0;          ///< Peak dense fp8 rate, in TFLOP/s; 0 if the GPU has no fp8.
  double memory_gb_s = 0;         ///< Peak bandwidth of the GPU's memory, in GB/s.
  double node_gpus = 0;           ///< GPUs in a node, which NVLink joins.
  double rack_gpus = 0;           ///< GPUs that NVLink joins across nodes; 0 if it ends at the node.
  double nvlink_gb_s = 0;         ///< One GPU's NVLink rate in one direction, in GB/s.
  double network_gb_s = 0;        ///< One GPU's network rate in one direction, in GB/s.
  double host_gb_s = 32;          ///< One GPU's rate to the host's memory in one direction, in GB/s.
  double compute_capability = 0;  ///< CUDA's number for the architecture, such as 9.0; 0 if it is not known.

  // What training makes of it.
  double matmul_efficiency = 0;     ///< The fraction of `tflops` that a matrix product reaches.
  double fp8_efficiency = 0;        ///< The fraction of `fp8_tflops` that an fp8 product reaches.
  double attention_efficiency = 0;  ///< The fraction of `tflops` that fused attention's forward reaches.
  double memory_efficiency = 0;     ///< The fraction of `memory_gb_s` that a memory-bound kernel reaches.
  double launch_us = 0;             ///< The host's time to launch a plain kernel, in microseconds.
  double latency_us = 0;            ///< A message's time whatever its size, in microseconds.
  double overlap_cost = 0;  ///< The fraction of overlapped traffic's time that the compute beside it loses.
  double speed_spread = 0;  ///< The standard deviation of speed among a cluster's GPUs, as a fraction.

  // The relative error of a step's time, by what bounds the job; see docs/accuracy.md.
  double gpu_bound_error = 0;
  double host_bound_error = 0;
  double network_bound_error = 0;
  double mean_error = 0;  ///< If above 0, `plan` calls a tie within this fraction, and not within the band.

  /// The most GiB that PyTorch can safely hand out: CUDA and NCCL keep some, and the allocator wastes some.
  double usable_gib() const { return (memory_gib - 3) / 1.05; }
};

/// The names of the built-in GPUs.
std::vector<std::string> gpu_names();

/// Reads a GPU's JSON file. Throws InvalidInput.
Gpu read_gpu(const Source& source);
/// The text of a file that read_gpu reads as this GPU.
std::string gpu_file(const Gpu& gpu);
/// The key that a GPU's file has for a figure.
std::string_view key_of(double Gpu::* figure);
/// A built-in GPU, or one from a file that is read through `files`. Throws InvalidInput.
Gpu load_gpu(const std::string& name_or_path, Files& files);

}  // namespace pipevet
