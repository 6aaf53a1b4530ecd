#pragma once

#include "schedules/job/job.h"
#include "schedules/job/megatron/arguments.h"

namespace pipevet::megatron {

/// The job that the arguments' trainer would run, with its reasons for refusing them, if any.
/// Throws InvalidInput for an argument that is missing, malformed or in doubt, and for a model that has an
/// encoder and a decoder.
Job job_of(const Arguments& arguments);

}  // namespace pipevet::megatron
