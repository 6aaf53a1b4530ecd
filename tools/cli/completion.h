#pragma once

#include <string>

namespace pipevet::cli {

/// A script that makes bash complete the commands, their flags and the names that some flags take.
std::string bash_completion();

}  // namespace pipevet::cli
