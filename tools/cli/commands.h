#pragma once

#include "sim/verify/verify.h"
#include "tools/cli/options.h"

/// Each prints its answer and returns the verdict, or throws InvalidInput.
namespace pipevet::cli {

Verdict check(const Options& options);
Verdict sim(const Options& options);
Verdict export_schedule(const Options& options);

}  // namespace pipevet::cli
