#include "tools/report/text.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "tools/report/job_text.h"
#include "tools/report/tables.h"

namespace pipevet::report {
namespace {

std::string runtime_text(const Runtime& runtime, const Releases& releases) {
  std::string text = "runtime " + to_string(runtime);
  if (releases.torch != nullptr) text += "; " + to_string(*releases.torch);
  if (releases.megatron != nullptr) text += "; " + to_string(*releases.megatron);
  return text;
}

std::string tally(const Findings& findings, const Screen& screen) {
  const std::uint64_t errors = findings.total(Severity::error);
  const std::uint64_t warnings = findings.total(Severity::warning);
  if (errors > 0) {
    return plural(errors, "error") + (warnings > 0 ? " and " + plural(warnings, "warning") : "");
  }
  if (findings.verdict() == Verdict::undecided) {
    return styled("undecided:", "1;33", screen) + " nothing proved";
  }
  return styled("ok:", "1;32", screen) + (warnings > 0 ? " " + plural(warnings, "warning") : " no faults");
}

std::string coverage_text(const tensor::Coverage& block) {
  std::string text = fmt::format("{}: {} and {} equal one device's", block.file,
                                 plural(block.outputs, "output"), plural(block.gradients, "gradient"));
  if (block.assignments > 1) {
    text += fmt::format(", under all {} assignments of cases to ranks", block.assignments);
  }
  text += block.general ? "\n  for all sizes" : "\n  only for the sizes given";
  if (!block.conditions.empty()) text += " where " + enumerate(block.conditions, "and");
  for (const std::string& layout : block.layouts) text += "\n  " + layout;
  return printable(text) + "\n";
}

/// What a verdict on a captured script covers.
std::string coverage_text(const Values& values) {
  std::string text;
  if (values.checked > 0) {
    const std::string factor = fmt::format("{:.3g}", values.factor);
    text += fmt::format("Gradients of {} equal the loss's derivative{}.\n",
                        plural(values.checked, "parameter"), factor == "1" ? "" : " times " + factor);
  }
  if (values.compared > 0) {
    text += fmt::format("The loss, and gradients of {}, equal those of the other run.\n",
                        plural(values.compared, "parameter"));
  }
  text += text.empty() ? "No optimizer takes a step, so no gradient was checked.\n"
                       : fmt::format("The largest relative error is {:.1e}.\n", values.largest_error);
  if (values.stopped_after > 0) {
    text += fmt::format("The script was stopped after {}; --steps follows it further.\n",
                        plural(values.stopped_after, "optimizer step"));
  }
  return text;
}

bool communicates(const Summary& summary) {
  return summary.communication.hidden + summary.communication.exposed > 0;
}

/// A row for each pipeline rank.
std::string rank_table(const Program& program, const Summary& summary) {
  constexpr std::size_t most = 64;
  std::string text = fmt::format(" rank        busy  bubble  peak activations{}\n",
                                 communicates(summary) ? "  hidden comm  exposed comm" : "");
  for (const Id rank : std::views::take(program.pipeline_ranks(), most)) {
    const RankSummary& r = summary.ranks[rank / program.fold()];
    text +=
        fmt::format("{:>5}  {:>10.8g}  {:>5.1f}%  {:>16}", rank, r.busy, 100 * r.bubble, r.peak_activations);
    if (communicates(summary)) {
      text += fmt::format("  {:>11.6g}  {:>12.6g}", r.communication.hidden, r.communication.exposed);
    }
    text += '\n';
  }
  if (program.width > 1) {
    text += fmt::format("Each row is the first of the {} ranks of a pipeline rank.\n", program.width);
  }
  return text;
}

std::string headline(const Summary& summary) {
  std::string text = fmt::format("makespan {:.10g}, bubble {:.1f}%", summary.makespan, 100 * summary.bubble);
  const auto [hidden, exposed] = summary.communication;
  if (communicates(summary)) {
    text += fmt::format(", {:.1f}% of communication hidden", 100 * hidden / (hidden + exposed));
  }
  return text;
}

std::string critical_text(const Analysis& analysis, const Summary& summary) {
  std::vector<double> by_rank(analysis.program.ranks.size());
  double work = 0;
  double communication = 0;
  for (const auto [node, passed] : summary.critical_path) {
    const double length = analysis.timeline.spans[node].length();
    (analysis.graph.is_step(node) ? work : communication) += length;
    if (analysis.graph.is_step(node)) by_rank[analysis.program.rank_of(node)] += length;
  }
  const auto top = std::ranges::max_element(by_rank);
  return fmt::format("critical path: {:.8g} computing ({:.8g} on rank {}), {:.8g} communicating\n", work,
                     *top, top - by_rank.begin(), communication);
}

/// The timeline and its figures.
std::string timeline_text(const Report& report, const std::optional<Summary>& summary, const Screen& screen) {
  if (!report.analysis) return {};
  const Analysis& analysis = *report.analysis;
  const std::string picture = draw_timeline(analysis, screen, report.extension);
  if (!summary) return fmt::format("{}it hangs at time {:.10g}\n\n", picture, analysis.timeline.makespan);
  return fmt::format("{}\n{}\n{}\n{}\n", picture, rank_table(analysis.program, *summary),
                     styled(headline(*summary), "1", screen), critical_text(analysis, *summary));
}

/// The time and memory of a job on a GPU, or nothing for any other input.
std::string forecast_text(const app::CheckResult& result, const Screen& screen) {
  const std::optional<app::LoadedJob>& loaded = result.input->job;
  if (!loaded || !loaded->gpu || !result.prediction) return {};
  return prediction_text(*loaded, *loaded->gpu, *result.prediction, screen);
}

/// What `sim` prints above the findings.
std::string timing_text(const app::SimResult& result, const Screen& screen) {
  const std::optional<app::LoadedJob>& loaded = result.input->job;
  if (loaded && loaded->gpu && !loaded->job.shape.is_known()) return {};
  if (!loaded || !result.prediction || !result.summary) {
    return timeline_text(result.report, result.summary, screen);
  }
  // With more passes than columns, the picture would be noise.
  const bool legible = 2 * loaded->job.vp() * loaded->job.microbatches() <= screen.width;
  return (legible ? draw_timeline(*result.report.analysis, screen, result.report.extension) + "\n" : "") +
         ranks_text(loaded->job, *result.summary, *result.prediction) + "\n" + forecast_text(result, screen);
}

/// The findings, and the last line with the verdict.
std::string verdict_text(const app::CheckResult& result, const Screen& screen) {
  const app::Input& input = *result.input;
  const std::optional<Program>& program = input.built.program;
  std::string text = input.job ? job_text(*input.job, screen) : "";
  text += findings_text(result.report.findings, program ? program->file : "", screen);
  for (const tensor::Coverage& block : input.blocks) {
    text += result.verdict() == Verdict::ok ? coverage_text(block) : "";
  }
  if (program && program->capture.values && result.verdict() == Verdict::ok) {
    text += coverage_text(*program->capture.values);
  }
  text += tally(result.report.findings, screen);
  if (input.kind == app::InputKind::block) {
    return text + fmt::format(" in a block on {}\n",
                              plural(static_cast<std::uint64_t>(input.blocks[0].ranks), "rank"));
  }
  if (!program) return text + " in the settings; there is no schedule to check\n";
  return text +
         fmt::format(" in {} on {} ({})\n", plural(result.report.steps, "step"),
                     plural(program->ranks.size(), "rank"),
                     program->ideal ? "passes only" : runtime_text(result.checks.runtime, program->releases));
}

std::string execution_text(const app::Execution& execution) {
  const exec::Outcome& outcome = execution.outcome;
  std::string text;
  if (outcome.comparison) {
    text += fmt::format("loss {:.6g}, largest error against a serial run {:.2g} ({} allows {:g})\n",
                        outcome.comparison->loss, outcome.comparison->error, app::name(execution.dtype),
                        exec::tolerance(execution.dtype));
  }
  const auto step = exec::median_step_seconds(outcome);
  if (!step) return text;
  text += fmt::format("step {:.4g} ms, the median of {} on {}\n", *step * 1000, outcome.step_seconds.size(),
                      outcome.hardware);
  if (const double simulated = execution.simulated_seconds().value_or(0); simulated > 0) {
    text += fmt::format("simulated {:.4g} ms, so the run took {:+.1f}%\n", simulated * 1000,
                        100 * ((*step / simulated) - 1));
  }
  return text;
}

std::string feed_text(const search::Result& found, const Screen& screen) {
  if (found.feed.empty()) return {};
  return hanging(
      "feed",
      fmt::format("the order counts microbatches as they enter, so give it yours in this order: {}",
                  fmt::join(found.feed, " ")),
      6, screen);
}

}  // namespace

std::string text_of(const app::CheckResult& result, const Screen& screen) {
  return forecast_text(result, screen) + verdict_text(result, screen);
}

std::string text_of(const app::SimResult& result, const Screen& screen) {
  return timing_text(result, screen) + verdict_text(result, screen);
}

std::string text_of(const app::SearchResult& result, const Screen& screen) {
  return timing_text(result, screen) +
         (result.found ? search_text(*result.found, result.summary, screen) + feed_text(*result.found, screen)
                       : "") +
         verdict_text(result, screen);
}

std::string text_of(const app::RunResult& result, const Screen& screen) {
  return (result.execution ? execution_text(*result.execution) : "") + verdict_text(result, screen);
}

std::string text_of(const app::DiagnoseResult& result, const Screen& screen) {
  const Findings& findings = result.explanation.findings;
  std::vector<std::string> sources;
  if (result.dumps > 0) sources.push_back(plural(result.dumps, "dump"));
  if (result.logs > 0) sources.push_back(plural(result.logs, "log"));
  return findings_text(findings, "", screen) +
         (result.verdict() == Verdict::ok
              ? "No call is pending. A hang outside of all calls leaves no trace in a dump.\n"
              : "") +
         fmt::format("{} in {} of {}{}\n", tally(findings, screen), enumerate(sources, "and"),
                     result.dumps == 0 ? "at least " : "", plural(result.ranks, "rank"));
}

std::string sweep_command(const app::SweepResult& result) {
  if (!result.report.example) return {};
  const app::SweepRequest& request = result.request;
  std::string command = "pipevet check " + result.report.example->flags();
  if (request.input.lowering == Lowering::ideal) command += " --lowering ideal";
  if (request.checks.runtime) command += " --runtime " + to_string(result.checks.runtime);
  for (const std::string& assertion : request.checks.assertions)
    command += " --assert " + shell_quoted(assertion);
  return command;
}

std::string text_of(const app::SweepResult& result, const Screen& screen) {
  const SweepReport& report = result.report;
  const std::string command = sweep_command(result);
  std::string text = findings_text(report.findings, "", screen);
  const Verdict verdict = report.verdict();
  if (!command.empty()) {
    text += fmt::format("the smallest {}setting:\n  {}\n", report.failed > 0 ? "failing " : "", command);
  }
  const std::string checked = plural(report.passed + report.failed, "setting");
  const auto open = std::ranges::find_if(result.request.ranges, &Range::is_open);
  const bool is_open = open != result.request.ranges.end();
  const std::string runtime = runtime_text(result.checks.runtime, result.request.input.releases);
  if (verdict == Verdict::undecided) {
    if (report.passed > 0)
      return text + fmt::format("undecided: no faults in the {} tried ({})\n", checked, runtime);
    return text + fmt::format("undecided: the framework refuses all {}{}\n",
                              plural(report.refused, "setting"), is_open ? " that were tried" : "");
  }
  if (is_open && verdict == Verdict::ok) {
    text += fmt::format(
        "{} no faults{} with any number of microbatches from {} up that the framework takes",
        styled("ok:", "1;32", screen),
        report.proved + report.never_taken > 1 ? " in " + plural(report.proved, "setting") : "", open->first);
    if (report.never_taken > 0) text += fmt::format("; skipped {} where it takes none", report.never_taken);
    return text + fmt::format(" ({})\npipevet verified {}, which all others repeat.\n", runtime,
                              plural(report.passed, "program"));
  }
  text += verdict == Verdict::ok ? fmt::format("{} no faults in {}", styled("ok:", "1;32", screen), checked)
                                 : fmt::format("faults in {} of {}", report.failed, checked);
  if (report.warned > 0) text += fmt::format("; warnings in {}", report.warned);
  if (report.refused > 0) text += fmt::format("; skipped {} that the framework refuses", report.refused);
  return text + fmt::format(" ({})\n", runtime);
}

}  // namespace pipevet::report
