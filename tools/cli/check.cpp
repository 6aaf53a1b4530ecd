#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"

namespace pipevet::cli {

Verdict check(const Options& options) {
  const Checks checks = options.checks();
  if (options.has_range()) {
    const SweepReport report = verify(options.sweep(), checks);
    const std::string command = report.example ? options.command_for(*report.example) : "";
    print(options.json ? sweep_json(report, command)
                       : sweep_text(report, command, checks, screen_of(stdout)));
    return report.verdict();
  }
  const Subject subject = options.load(true);
  if (subject.job && subject.job->gpu) return forecast_job(options, subject, false);
  const Report report = verify(subject.schedule, checks);
  print(options.json ? report_json(subject, report)
                     : report_text(subject, report, checks, screen_of(stdout)));
  return report.verdict();
}

}  // namespace pipevet::cli
