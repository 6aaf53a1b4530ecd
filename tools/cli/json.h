#pragma once

#include <optional>
#include <string>

#include "sim/comparison.h"
#include "sim/search/search.h"
#include "sim/summary.h"
#include "tools/cli/jobs.h"

/// The answers of `--json`, each one object on one line. Its keys are a promise: see docs/commands.md.
namespace pipevet::cli {

struct Execution;

std::string report_json(const Subject& subject, const Report& report,
                        const std::optional<Summary>& summary = {},
                        const std::optional<std::string>& output = {}, const Execution* execution = nullptr);
std::string search_json(const Subject& subject, const Report& report, const std::optional<Summary>& summary,
                        const search::Result& result, const std::optional<std::string>& output);
std::string comparison_json(const Comparison& comparison);
std::string forecast_json(const Subject& subject, const Forecast& forecast,
                          const std::optional<Summary>& summary);
std::string job_comparison_json(const JobComparison& comparison);
std::string plans_json(const Planning& planning);
std::string families_json();
std::string sweep_json(const SweepReport& report, const std::string& command);
std::string invalid_json(const InvalidInput& error);

}  // namespace pipevet::cli
