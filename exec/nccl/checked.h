#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include "exec/device.h"

namespace pipevet::exec {

inline void check(cudaError_t code, const char* call) {
  if (code != cudaSuccess) throw Failure(std::string(call) + " failed: " + cudaGetErrorString(code));
}

inline void check(cublasStatus_t code, const char* call) {
  if (code != CUBLAS_STATUS_SUCCESS) {
    throw Failure(std::string(call) + " failed: " + cublasGetStatusString(code));
  }
}

/// A communicator that does not block may answer that the call is still in progress.
inline void check(ncclResult_t code, const char* call) {
  if (code == ncclSuccess || code == ncclInProgress) return;
  throw Failure(std::string(call) + " failed: " + ncclGetErrorString(code) + " " + ncclGetLastError(nullptr));
}

}  // namespace pipevet::exec

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): it names the call.
#define CHECKED(function, ...) ::pipevet::exec::check(function(__VA_ARGS__), #function)
