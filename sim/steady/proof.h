#pragma once

#include <functional>

#include "sim/verify/verify.h"

namespace pipevet::steady {

/// A schedule at any number of microbatches.
struct AnyCount {
  std::optional<Period> period;
  std::function<bool(Id microbatches)> is_refused;
  Shortening::Build build;
};

/// How far a schedule is known to be sound.
struct Proof {
  enum Outcome : std::uint8_t {
    holds,      ///< For every count that the framework takes.
    fails,      ///< At `count`, and at none before it.
    undecided,  ///< It holds up to `count`, and nothing is known beyond.
  };

  /// What an undecided proof foundered on.
  enum Obstacle : std::uint8_t {
    state,      ///< It was not seen to repeat.
    assertion,  ///< The state repeats, but an assertion tells the periods apart.
    size,       ///< The programs grew too long.
  };

  Outcome outcome = holds;
  Id count = 0;
  Obstacle obstacle = state;
};

/// Sees the report of each count that is tried, or null for one that is refused.
using Observer = std::function<void(Id microbatches, const Report* report)>;

/// Verifies one count after another from `first`, until one fails, or until those that repeat stand for all
/// the rest.
Proof prove(const AnyCount& schedule, Id first, const Checks& checks, const Observer& observe);

}  // namespace pipevet::steady
