#pragma once

#include "exec/device.h"

namespace pipevet::exec {

/// A rank on one GPU, with a CUDA stream for each lane.
std::unique_ptr<Device> open_gpu(const Setup& setup, int gpu);

}  // namespace pipevet::exec
