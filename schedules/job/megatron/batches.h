#pragma once

#include "schedules/job/job.h"
#include "schedules/job/megatron/arguments.h"

namespace pipevet::megatron {

/// Reads the batch of a job that has its mesh. Throws InvalidInput as job_of does.
void read_batch(const Arguments& arguments, Job& job);

/// The error for a global batch beside a schedule of sizes. Megatron refuses that, but the step that is meant
/// is clear, and can be timed.
std::optional<Finding> conflict_of_batches(const Arguments& arguments);

/// Why Megatron would stop a job that starts well: at its first evaluation, or at an earlier size of its
/// batch than the last. The job must have its layout.
std::vector<Finding> refusals_of_other_batches(const Arguments& arguments, const Job& job);

}  // namespace pipevet::megatron
