#pragma once

#include "tools/api/compare.h"
#include "tools/api/diagnose.h"
#include "tools/api/plan.h"
#include "tools/api/run.h"
#include "tools/api/search.h"

namespace pipevet::report {

// Each result as `--json` prints it: one object on one line. The keys are a promise; see docs/commands.md.
// `output` is an exported text that has no file to go to.
std::string json_of(const app::CheckResult& result, const std::optional<std::string>& output = {});
std::string json_of(const app::SimResult& result);
std::string json_of(const app::SweepResult& result);
std::string json_of(const app::SearchResult& result, const std::optional<std::string>& output = {});
std::string json_of(const app::RunResult& result);
std::string json_of(const app::ScheduleComparison& result);
std::string json_of(const app::JobComparison& comparison);
std::string json_of(const app::TraceComparison& result);
std::string json_of(const app::PlanResult& planning);
std::string json_of(const app::DiagnoseResult& result);
std::string json_of(const InvalidInput& error);

/// What `check` says of one of several files.
struct FileAnswer {
  std::string file;
  Verdict verdict = Verdict::ok;
  std::string json;  ///< As it would be for that file alone.
};
std::string json_of(Verdict verdict, std::span<const FileAnswer> answers);

/// What `list --json` prints.
std::string families_json();

}  // namespace pipevet::report
