#pragma once

#include "schedules/job/job.h"
#include "schedules/job/megatron/arguments.h"

namespace pipevet::megatron {

/// Reads which kernels a job runs, how it launches them, and how its tokens reach their experts. The job
/// must have its mesh, its batch and its precision. Throws InvalidInput as job_of does.
void read_kernels(const Arguments& arguments, Job& job);

/// What any release's list of graphed modules names, without what that implies. Throws InvalidInput.
CudaGraphs listed_graphs(const Arguments& arguments);

}  // namespace pipevet::megatron
