#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"

namespace pipevet::cli {

Verdict check(const Options& options) {
  const Checks checks = options.checks();
  if (const Sweep sweep = options.sweep(); !sweep.ranges.empty()) {
    const SweepReport report = verify(sweep, checks);
    const std::string command = report.example ? options.command_for(*report.example) : "";
    print(options.json ? sweep_json(report, command)
                       : sweep_text(report, command, checks, screen_of(stdout)));
    return report.verdict();
  }
  const Schedule schedule = options.load();
  const Report report = verify(schedule, checks);
  print(options.json ? report_json(schedule, report)
                     : report_text(schedule, report, checks, screen_of(stdout)));
  return report.verdict();
}

}  // namespace pipevet::cli
