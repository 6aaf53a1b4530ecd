#pragma once

#include "sim/verify/verify.h"
#include "tools/cli/options.h"

/// Each prints its answer and returns the verdict, or throws InvalidInput.
namespace pipevet::cli {

Verdict check(const Options& options);
Verdict sim(const Options& options);
Verdict export_schedule(const Options& options);
Verdict run(const Options& options);
Verdict search_order(const Options& options);
Verdict compare(const Options& options);
Verdict list(const Options& options);

/// For the commands that take `--trace`.
void save_trace(const Analysis& analysis, const std::string& path);

}  // namespace pipevet::cli
