#pragma once

#include "schedules/job/job.h"
#include "schedules/job/megatron/arguments.h"

namespace pipevet::megatron {

/// Reads the ways in which a job saves memory: recomputation, sharding, offloading, and training only some
/// of the weights. Throws InvalidInput as job_of does.
void read_memory_saving(const Arguments& arguments, Job& job);

}  // namespace pipevet::megatron
