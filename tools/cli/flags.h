#pragma once

#include "tools/cli/options.h"

/// Each takes the words after the program's name, and throws InvalidInput.
namespace pipevet::cli {

Options read_options(const std::vector<std::string>& words);

/// Carries out the command, or prints its help.
Verdict dispatch(const std::vector<std::string>& words);

}  // namespace pipevet::cli
