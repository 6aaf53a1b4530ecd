#pragma once

#include "tools/cli/command_line.h"

/// `check` of several files, each on its own.
namespace pipevet::cli {

/// Whether the words after the file are further files to check. Otherwise they belong to the first file's
/// job.
bool names_several(const CommandLine& line);

/// Reports on every file, whatever becomes of the others, and returns the gravest verdict.
Verdict check_several(const CommandLine& line);

}  // namespace pipevet::cli
