#pragma once

#include <span>
#include <string>
#include <string_view>

namespace pipevet::fuzz {

/// A parser, and what is done with all that it accepts. It may throw InvalidInput, and nothing else.
struct Target {
  std::string_view name;
  void (*run)(const std::string& text);
};

std::span<const Target> targets();

}  // namespace pipevet::fuzz
