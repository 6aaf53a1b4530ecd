#pragma once

#include <functional>

#include "sim/verify/verify.h"

/// Extends what is found of a few microbatches to many, where the state repeats. docs/steady.md has the
/// argument.
namespace pipevet::steady {

/// Analyses one program, with any rules.
using Examine = std::function<Report(const BuiltProgram&)>;

/// The report on a schedule with all the microbatches that were asked for. Of one that is shortened, it
/// examines longer and longer programs until the state repeats, and at last the whole.
Report extended(const BuiltProgram& schedule, const Checks& checks, const Costs& costs,
                const Examine& examine);

/// The stretch of a report's program that can be put in any number of times, with no change to the verdict.
std::optional<Extension> repetition_in(const Report& report, const Period& period, const Checks& checks);

/// The timeline of a schedule, with no rule applied.
Report timed(const BuiltProgram& schedule, const Runtime& runtime, const Costs& costs);

}  // namespace pipevet::steady
