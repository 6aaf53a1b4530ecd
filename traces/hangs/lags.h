#pragma once

#include <optional>

#include "traces/hangs/observation.h"

namespace pipevet::hangs {

/// One rank has completed a collective that another member has not issued.
struct Lag {
  Id ahead;
  Id call;  ///< The collective, on the rank that is ahead.
  Id behind;
};

/// Finds a lag. A root can run ahead of a broadcast. But a lag in a collective that needs every member, which
/// is all that `only_impossible` looks for, shows that the dumps were taken at different times.
std::optional<Lag> find_lag(const Observation& observation, bool only_impossible);

}  // namespace pipevet::hangs
