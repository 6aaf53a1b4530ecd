#pragma once

#include "tools/api/compare.h"
#include "tools/api/diagnose.h"
#include "tools/api/plan.h"
#include "tools/api/run.h"
#include "tools/api/search.h"
#include "tools/report/terminal.h"

namespace pipevet::report {

// Each result as people read it.
std::string text_of(const app::CheckResult& result, const Screen& screen);
std::string text_of(const app::SimResult& result, const Screen& screen);
std::string text_of(const app::SweepResult& result, const Screen& screen);
std::string text_of(const app::SearchResult& result, const Screen& screen);
std::string text_of(const app::RunResult& result, const Screen& screen);
std::string text_of(const app::ScheduleComparison& result, const Screen& screen);
std::string text_of(const app::JobComparison& comparison, const Screen& screen);
std::string text_of(const app::TraceComparison& result, const Screen& screen);
std::string text_of(const app::PlanResult& planning, const Screen& screen);
std::string text_of(const app::DiagnoseResult& result, const Screen& screen);
std::string text_of(const InvalidInput& error, const Screen& screen);

/// The findings, each with its place and evidence. `file` is the one that they point into by default.
std::string findings_text(const Findings& findings, const std::string& file, const Screen& screen);

/// The `check` command that repeats a sweep's smallest failing case, quoted for a shell. Empty if it has
/// none.
std::string sweep_command(const app::SweepResult& result);

/// The measured costs of traces, as the text of a file for `--cost`.
std::string cost_file(const app::TraceComparison& result);
/// The `search` command for a better order under the costs that were saved at `path`. Empty if a search
/// cannot stand for the measured order.
std::string search_command(const app::TraceComparison& result, const std::string& path);

}  // namespace pipevet::report
