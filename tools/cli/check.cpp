#include "schedules/catalog.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"
#include "tools/cli/views.h"

namespace pipevet::cli {

namespace {

/// A sweep is drawn by its smallest failing case, or failing that by its first.
void draw_example(Options options, const SweepReport& sweep, const Checks& checks) {
  const Request request = sweep.example.value_or(options.sweep().base);
  Subject subject{build_schedule(request, options.chosen_lowering())};
  options.file = request.flags();  // The page's title.
  save_views(options, subject, options.verify_and_time(subject.schedule, checks));
}

}  // namespace

Verdict check(const Options& options) {
  const Checks checks = options.checks();
  if (options.has_range()) {
    const SweepReport report = verify(options.sweep(), checks);
    const std::string command = report.example ? options.command_for(*report.example) : "";
    if (options.draws()) draw_example(options, report, checks);
    print(options.json ? sweep_json(report, command)
                       : sweep_text(report, command, checks, screen_of(stdout)));
    return report.verdict();
  }
  Subject subject = options.load(true);
  if (subject.job && subject.job->gpu) return forecast_job(options, subject, false);
  // A picture needs its steps to take time.
  const Report report =
      options.draws() ? options.verify_and_time(subject.schedule, checks) : verify(subject.schedule, checks);
  save_views(options, subject, report);
  print(options.json ? report_json(subject, report)
                     : report_text(subject, report, checks, screen_of(stdout)));
  return report.verdict();
}

}  // namespace pipevet::cli
