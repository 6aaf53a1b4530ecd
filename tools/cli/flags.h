#pragma once

#include <CLI/CLI.hpp>
#include <span>

#include "tools/cli/options.h"

namespace pipevet::cli {

struct Command {
  const char* name;
  const char* purpose;
  const char* example;
  void (*add_flags)(CLI::App&, Options&);
  Verdict (*carry_out)(const Options&);
};

std::span<const Command> all_commands();

}  // namespace pipevet::cli
