#pragma once

#include "schedules/formats/files.h"
#include "traces/hangs/explain.h"

namespace pipevet::app {

struct DiagnoseResult {
  hangs::Explanation explanation;
  Id ranks = 0;  ///< The ranks that the job is known to have.
  Id dumps = 0;
  Id logs = 0;  ///< The logs that have lines of a watchdog.

  Verdict verdict() const { return explanation.findings.verdict(); }
};

/// Names the cause of a hang. Each path is a dump, a log, a folder of those, or the job or its schedule.
DiagnoseResult diagnose(const std::vector<std::string>& paths, Files& files);

}  // namespace pipevet::app
