#pragma once

#include <optional>

#include "traces/hangs/observation.h"

namespace pipevet::hangs {

/// One small change that a rank made to the calls of its earlier steps.
struct Departure {
  enum Change : std::uint8_t { left_out, added, reordered, replaced };

  Change change;
  Ids made;      ///< The calls that it made here, which may be none.
  Ids expected;  ///< The calls that it made in their place one step earlier, which may be none.
  /// Whether this may be only the end of a loop within a step. A ring that has wrapped may hold less than one
  /// step, and a very short period is a microbatch's. Then only a return to the earlier calls shows a slip.
  bool is_doubtful = false;
};

/// What a rank's calls show by repeating themselves. A step is the period of their longest repeat.
struct History {
  Id period = 0;  ///< The calls in a step, or 0 if fewer than two whole steps explain the calls.
  Id steps = 0;   ///< The whole steps before the departure, or before the end.
  std::optional<Departure> departure{};

  /// Whether the rank has kept to its earlier steps, as far as it has got.
  bool is_regular() const { return period > 0 && !departure; }
};

History history_of(const Window& window);

}  // namespace pipevet::hangs
