#include <fmt/ranges.h>

#include "sim/cost/cost_table.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"
#include "traces/chrome_trace.h"

namespace pipevet::cli {

namespace {

CostTable costs_for(Schedule& schedule, const Program& program, const Options& options) {
  CostTable costs(fmt::to_string(fmt::join(options.costs, ",")), program.stages);
  if (const std::string unused = costs.unused(program); !unused.empty()) {
    schedule.findings.push_back({Rule::ignored_input, Severity::warning, unused});
  }
  return costs;
}

}  // namespace

Verdict sim(const Options& options) {
  if (options.trace == "-") throw InvalidInput("--trace needs a file; standard output holds the report");
  options.protect_input(options.trace);
  const Checks checks = options.checks();
  Subject subject = options.load();
  Schedule& schedule = subject.schedule;
  const Report report = schedule.program
                            ? verify(schedule, checks, costs_for(schedule, *schedule.program, options))
                            : verify(schedule, checks);

  std::optional<Summary> summary;
  if (report.analysis && report.analysis->timeline.complete) summary = summarize(*report.analysis);
  const bool traced = report.analysis && !options.trace.empty();
  if (traced) {
    Output trace(options.trace);
    write_chrome_trace(*report.analysis, trace);
    trace.commit();
  }

  const Screen screen = screen_of(stdout);
  print(options.json ? report_json(subject, report, summary)
                     : run_text(report, summary, screen) + report_text(subject, report, checks, screen));
  if (traced) note(fmt::format("wrote {}; open it at https://ui.perfetto.dev\n", options.trace));
  if (!traced && !options.trace.empty()) note("no trace was written, because there is no program to run\n");
  return report.verdict();
}

}  // namespace pipevet::cli
