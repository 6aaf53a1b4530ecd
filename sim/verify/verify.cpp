#include "sim/verify/verify.h"

#include <set>

#include "sim/cost/cost_table.h"
#include "sim/steady/steady.h"
#include "sim/verify/rules.h"

namespace pipevet {
namespace {

void apply_rules(const Analysis& analysis, Findings& findings) {
  const Program& program = analysis.program;
  const std::uint64_t errors_before = findings.total(Severity::error);
  const bool reduces = program.has(Op::reduce_grad);

  report_notes(program, findings);
  check_pass_counts(analysis, findings);
  LocalOrder order(program, analysis.matching);
  for (const Id rank : program.written_ranks()) {
    order.load(rank);
    const RankView view{analysis, rank, order};
    check_pass_order(view, findings);
    if (reduces) check_reductions(view, findings);
    if (!program.ideal) check_buffers(view, findings);
  }
  // Passes alone can form a cycle by breaking the rules above, which then name the cause better.
  if (program.ideal && findings.total(Severity::error) > errors_before) return;

  check_messages(analysis, findings);
  check_collectives(analysis, findings);
  check_tensors(analysis, findings);
  check_deadlocks(analysis, findings);
}

/// Adds the errors of a file's own program under each rule that its expansion does not break.
void add_hidden_errors(const Program& unexpanded, const Checks& checks, Findings& findings) {
  const Analysis analysis(unexpanded, checks.runtime, Costs());
  Findings found;
  apply_rules(analysis, found);
  check_assertions(analysis, checks.assertions, found);

  std::set<Rule> reported;
  for (const Finding& finding : findings.listed()) {
    if (finding.severity == Severity::error) reported.insert(finding.rule);
  }
  for (Finding& finding : found.listed()) {
    if (finding.severity != Severity::error || reported.contains(finding.rule)) continue;
    finding.details.emplace_back(
        "This is a fault of the program as the file has it, whose step numbers these are. "
        "It does not show once the passes are expanded.");
    // Pictures look steps up in the expanded program.
    finding.step = none;
    finding.arrows.clear();
    findings.add(std::move(finding));
  }
}

}  // namespace

Report verify_case(const BuiltProgram& schedule, const Checks& checks, const Costs& costs) {
  Report report;
  for (const Finding& finding : schedule.findings) report.findings.add(finding);
  if (!schedule.program) return report;
  report.steps = schedule.program->total_steps();

  auto analysis = std::make_unique<const Analysis>(*schedule.program, checks.runtime, costs);
  apply_rules(*analysis, report.findings);
  report_values(*schedule.program, report.findings);
  if (schedule.program->is_sure(none)) check_other_runtimes(*analysis, report.findings);
  check_runtime_applies(*analysis, report.findings);
  report.premises = check_assertions(*analysis, checks.assertions, report.findings);
  if (schedule.unexpanded) add_hidden_errors(*schedule.unexpanded, checks, report.findings);
  if (!schedule.hang_hint.empty()) report.findings.hint_for_messages(schedule.hang_hint);
  if (schedule.lowering_error.empty()) {
    report.analysis = std::move(analysis);
  } else if (report.verdict() == Verdict::ok) {
    report.findings.add({.rule = Rule::deadlock,
                         .message = schedule.lowering_error,
                         .hint = "no part of an overlap cell may need the result of another"});
  }
  return report;
}

Report verify(const BuiltProgram& schedule, const Checks& checks, const Costs& costs) {
  Report report = steady::extended(
      schedule, checks, costs, [&](const BuiltProgram& tried) { return verify_case(tried, checks, costs); });
  warn_of_unmet_premises(checks.assertions, report.premises, report.findings);
  return report;
}

Report verify_and_time(const BuiltProgram& schedule, const Checks& checks, const CostTable& costs) {
  Report report = verify(schedule, checks, costs);
  const std::optional<Program>& program = (report.rebuilt ? *report.rebuilt : schedule).program;
  if (!program) return report;
  for (Finding& warning : costs.unused({&*program})) report.findings.add(std::move(warning));
  return report;
}

}  // namespace pipevet
