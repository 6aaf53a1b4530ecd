#pragma once

#include "schedules/job/job.h"
#include "schedules/job/megatron/arguments.h"

namespace pipevet::megatron {

/// An error for each of the job's sizes and options that Megatron would refuse, and warnings.
/// The split of layers and the schedule have checks of their own.
std::vector<Finding> validate(const Job& job, const Arguments& arguments);
/// Only the errors for sizes that do not divide, which any trainer has.
std::vector<Finding> validate_sizes(const Job& job, const Arguments& arguments);

}  // namespace pipevet::megatron
