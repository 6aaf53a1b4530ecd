#pragma once

#include "schedules/job/job.h"
#include "schedules/job/megatron/arguments.h"

/// What becomes of the arguments that the adapter does not read into a Job.
namespace pipevet::megatron {

/// Throws InvalidInput if the arguments ask for an encoder and a decoder, or are replaced by a file that is
/// not read.
void refuse_unreadable(const Arguments& arguments);

/// Whether code from outside Megatron builds the model's layers.
bool has_plug_in(const Arguments& arguments);
/// What the arguments ask of the model that no kind of layer describes, as ModelExtras::unknown words it.
std::string unknown_architecture(const Arguments& arguments);

/// Adds each argument that may matter, and is not modelled, to the job's `not_modelled`, and by its
/// treatment also to `memory_savers` and `warnings`.
void list_unmodelled(const Arguments& arguments, Job& job);

/// Erases the arguments that are away from their defaults but have nothing to act on, such as the fusion
/// of a kernel that the model does not have. Megatron sets these itself before it prints its log.
void drop_ineffective(Arguments& arguments);

}  // namespace pipevet::megatron
