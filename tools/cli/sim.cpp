#include <fmt/core.h>

#include "schedules/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"
#include "tools/cli/views.h"

namespace pipevet::cli {

Verdict sim(const Options& options) {
  const Checks checks = options.checks();
  Subject subject = options.load();
  if (subject.job && subject.job->gpu.has_value() == !options.costs.empty()) {
    throw InvalidInput(
        fmt::format("to time a job, give either --gpu ({}) or --cost", enumerate(gpu_names(), "or")));
  }
  if (subject.job && subject.job->gpu) return forecast_job(options, subject, true);
  const Report report = options.verify_and_time(subject.schedule, checks);
  const std::optional<Summary> summary = summary_of(report);
  save_views(options, subject, report);

  const Screen screen = screen_of(stdout);
  print(options.json ? report_json(subject, report, summary)
                     : run_text(report, summary, screen) + report_text(subject, report, checks, screen));

  return report.verdict();
}

}  // namespace pipevet::cli
