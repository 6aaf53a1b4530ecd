#pragma once

#include "tools/cli/options.h"

/// Each prints its answer and returns the verdict, or throws InvalidInput.
namespace pipevet::cli {

Verdict check(const Options& options);
Verdict sim(const Options& options);
Verdict export_schedule(const Options& options);
Verdict run(const Options& options);
Verdict search_order(const Options& options);
Verdict compare(const Options& options);
Verdict plan_job(const Options& options);
Verdict list(const Options& options);

/// `compare` of jobs, and of traces.
Verdict compare_jobs(const Options& options, const std::vector<Source>& sources);
Verdict compare_traces(const Options& options, const std::vector<Source>& sources);

}  // namespace pipevet::cli
