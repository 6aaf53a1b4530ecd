#pragma once

#include <span>

#include "sim/verify/findings.h"

namespace pipevet::cli {

/// Reads the command line, and carries out its command or prints its help. Throws InvalidInput.
Verdict dispatch(std::span<char*> arguments);

}  // namespace pipevet::cli
