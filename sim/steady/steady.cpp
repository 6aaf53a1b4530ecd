#include "sim/steady/steady.h"

#include <algorithm>

#include "sim/steady/repetition.h"

namespace pipevet::steady {
namespace {

/// A finding about some step would name another step, or other counts, in the whole program.
bool holds_at_any_length(const Finding& finding) {
  return finding.severity == Severity::warning && finding.step == none && finding.rule != Rule::deadlock;
}

/// The schedule with another number of microbatches, and with the findings that its caller added.
std::shared_ptr<const BuiltProgram> rebuilt(const BuiltProgram& schedule, const Shortening& whole,
                                            Id microbatches) {
  BuiltProgram longer = whole.build(microbatches);
  std::ranges::copy(std::views::drop(schedule.findings, whole.findings), std::back_inserter(longer.findings));
  return std::make_shared<const BuiltProgram>(std::move(longer));
}

/// The steps of all ranks that one copy adds. A runtime with communicators of its own cuts batches up, so its
/// stretches do not tell how many steps the schedule itself has.
std::uint64_t steps_of_copy(const Analysis& analysis, const Extension& extension, const Shortening& whole) {
  const Program& given = analysis.given;
  if (analysis.regrouped) {
    const BuiltProgram next = whole.build(given.microbatches + extension.microbatches);
    return next.program.value_or(given).total_steps() - given.total_steps();
  }
  std::uint64_t steps = 0;
  for (const Extension::Stretch& stretch : extension.stretches) steps += stretch.steps + stretch.late_waits;
  return steps * given.fold();
}

}  // namespace

std::optional<Extension> repetition_in(const Report& report, const Period& period, const Checks& checks) {
  if (!report.analysis || !report.analysis->timeline.complete || report.findings.total(Severity::error) > 0) {
    return std::nullopt;
  }
  return find_repetition(*report.analysis, period, [&](const Extension& extension) {
    return assertions_carry_over(*report.analysis, checks.assertions, extension);
  });
}

/// The tries double in length, and stop before they have cost about as much as the whole program would.
Report extended(const BuiltProgram& schedule, const Checks& checks, const Costs& costs,
                const Examine& examine) {
  if (!schedule.shortening || !schedule.program) return examine(schedule);
  const Shortening& whole = *schedule.shortening;
  std::shared_ptr<const BuiltProgram> longer;
  Id spent = 0;
  for (Id tried = schedule.program->microbatches; !costs.differ_by_microbatch();) {
    Report report = examine(longer ? *longer : schedule);
    report.rebuilt = longer;
    if (!std::ranges::all_of(report.findings.listed(), holds_at_any_length)) break;
    std::optional<Extension> found = repetition_in(report, whole.period, checks);
    const Id stride = found ? found->microbatches : whole.period.length;
    if (found && (whole.microbatches - tried) % stride == 0) {
      report.extension = std::move(*found);
      report.extension.copies = (whole.microbatches - tried) / stride;
      report.steps += report.extension.copies * steps_of_copy(*report.analysis, report.extension, whole);
      return report;
    }
    spent += tried;
    const Id least = found ? tried : 2 * tried;
    if (spent + least + stride > whole.microbatches) break;
    tried = least + ((whole.microbatches - least) % stride);
    longer = rebuilt(schedule, whole, tried);
  }
  longer = rebuilt(schedule, whole, whole.microbatches);
  Report report = examine(*longer);
  report.rebuilt = std::move(longer);
  return report;
}

Report timed(const BuiltProgram& schedule, const Runtime& runtime, const Costs& costs) {
  return extended(schedule, {runtime}, costs, [&](const BuiltProgram& tried) {
    Report report;
    if (tried.program) report.analysis = std::make_unique<const Analysis>(*tried.program, runtime, costs);
    return report;
  });
}

}  // namespace pipevet::steady
