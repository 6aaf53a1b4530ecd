#include <fmt/core.h>

#include "schedules/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"
#include "traces/chrome_trace.h"

namespace pipevet::cli {

void save_trace(const Analysis& analysis, const std::string& path, const JobCosts* costs) {
  Output trace(path);
  write_chrome_trace(analysis, trace, costs);
  trace.commit();
  note(fmt::format("wrote {}; open it at https://ui.perfetto.dev\n", path));
}

Verdict sim(const Options& options) {
  options.check_trace();
  const Checks checks = options.checks();
  Subject subject = options.load();
  if (subject.job && subject.job->gpu.has_value() == !options.costs.empty()) {
    throw InvalidInput(
        fmt::format("to time a job, give either --gpu ({}) or --cost", enumerate(gpu_names(), "or")));
  }
  if (subject.job && subject.job->gpu) return forecast_job(options, subject, true);
  const Report report = options.verify_and_time(subject.schedule, checks);
  const std::optional<Summary> summary = summary_of(report);
  if (report.analysis && !options.trace.empty()) save_trace(*report.analysis, options.trace);

  const Screen screen = screen_of(stdout);
  print(options.json ? report_json(subject, report, summary)
                     : run_text(report, summary, screen) + report_text(subject, report, checks, screen));
  if (!report.analysis && !options.trace.empty()) {
    note("no trace was written, because there is no program to run\n");
  }
  return report.verdict();
}

}  // namespace pipevet::cli
