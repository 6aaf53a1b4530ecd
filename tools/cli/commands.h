#pragma once

#include "sim/verify/verify.h"
#include "tools/cli/options.h"

/// Each prints its answer and returns the verdict, or throws InvalidInput.
namespace pipevet::cli {

Verdict check(const Options& options);
Verdict sim(const Options& options);
Verdict export_schedule(const Options& options);
Verdict run(const Options& options);

/// For `sim` and `run`.
void save_trace(const Analysis& analysis, const std::string& path);

}  // namespace pipevet::cli
