#pragma once

#include "tools/cli/command_line.h"

/// Each command makes its request, prints the result and returns the verdict, or throws InvalidInput.
namespace pipevet::cli {

Verdict check(const CommandLine& line);
Verdict sim(const CommandLine& line);
Verdict export_input(const CommandLine& line);
Verdict compare(const CommandLine& line);
Verdict search_order(const CommandLine& line);
Verdict plan_job(const CommandLine& line);
Verdict run(const CommandLine& line);
Verdict diagnose(const CommandLine& line);
Verdict list(const CommandLine& line);
Verdict completion(const CommandLine& line);

/// Refuses a line with a range, for every use but the `check` command.
void refuse_ranges(const CommandLine& line);

}  // namespace pipevet::cli
