#pragma once

#include <cuda_runtime_api.h>

#include <functional>

/// Stand-ins for CUDA, cuBLAS and NCCL, which run the nccl back end's host code with no GPU. They follow the
/// libraries' documentation, and end the process on a call that it forbids.
namespace stand_in {

/// Work runs on the stream's own thread, in order.
void enqueue(cudaStream_t stream, std::function<void()> work);

void require(bool holds, const char* rule);
/// The bytes must lie within one allocation.
void require_device_memory(const void* address, std::size_t bytes);

/// An element of 4 bytes is an f32, and one of 2 a bf16.
float load(const void* memory, std::size_t index, std::size_t width);
void store(void* memory, std::size_t index, std::size_t width, float value);

/// A number from the environment.
std::size_t setting(const char* name, std::size_t fallback);

}  // namespace stand_in
