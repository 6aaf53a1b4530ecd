#pragma once

#include "schedules/families/families.h"
#include "schedules/families/request.h"
#include "schedules/ir/built_program.h"

namespace pipevet {

/// Gives the flags with which the user would make an edit, or an empty string for one that they cannot make.
using Spelling = std::function<std::string(const Edit&)>;
/// Gives the refusals that are left once these edits are made.
using RefusalsAfter = std::function<std::vector<Refusal>(std::span<const Edit>)>;

/// A refusal as a `config` finding. Its hint has each remedy that leads to settings which are accepted,
/// along with whatever else must change for that.
Finding explain(const Refusal& refusal, const Spelling& spelling, const RefusalsAfter& refusals_after);

/// Whether the framework would reject the request.
/// Throws InvalidInput for an unknown schedule or option, or a size past the limits.
bool is_refused(const Request& request);

/// Builds a built-in schedule. What the framework would refuse becomes a `config` finding,
/// with the nearest settings that it accepts. Throws InvalidInput for an unknown schedule or option, or a
/// size past the limits.
BuiltProgram build_schedule(const Request& request, Lowering lowering = Lowering::torch);

/// Does what build_schedule does, but with fewer microbatches where `verify` can make up for them.
BuiltProgram build_shortened(const Request& request, Lowering lowering = Lowering::torch);

/// The phases that a built-in schedule declares, if any.
std::optional<Period> period_of(const Request& request);

/// The passes of a built-in schedule that is not refused.
Order order_of(const Request& request);

/// Gives a file's schedule the releases of the request, and the layers and the mesh that its options
/// describe.
BuiltProgram with_model(BuiltProgram schedule, const Request& request);

}  // namespace pipevet
