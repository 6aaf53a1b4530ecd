#pragma once

#include <map>
#include <vector>

#include "sim/engine/timeline.h"

namespace pipevet {

/// How a short program and its timeline stand for a longer one: a stretch of them, which leaves everything as
/// it found it, is put in again some times. With no `copies`, they stand for themselves.
struct Extension {
  /// The part of one rank's steps that is copied.
  struct Stretch {
    Id first = 0;  ///< Its first step.
    Id steps = 0;
    /// The waits for its sends that stand at the rank's end, of which each copy adds as many.
    Id late_waits = 0;
    Id first_late_wait = none;
  };

  Id copies = 0;
  Span window{0, 0};                 ///< The stretch of time that is copied.
  Id microbatches = 0;               ///< The microbatches that each copy adds.
  Id feeds = 1;                      ///< As in Period.
  Id feed_size = none;               ///< The microbatches of one feed in the short program.
  std::vector<Stretch> stretches{};  ///< By rank.
  /// For each node of the graph that runs as the window opens, the one in its place as the window closes.
  std::map<Id, Id> counterparts{};

  /// How much longer than the short timeline the long one is.
  double added_time() const { return copies * window.length(); }
  /// The time at which the short timeline shows what the long one does at this time.
  double folded(double time) const;

  // A part of the short program stands in the long one behind all copies, or before them all, or within
  // them. `passed` is how many it has behind it.

  /// The number that the long program has for a microbatch of the short one.
  Id microbatch(Id mb, Id passed) const {
    return mb + ((passed + (copies * (mb / feed_size))) * (microbatches / feeds));
  }
  /// How many more steps of its rank come before a step in the long program than in the short one.
  Id steps_added_before(Id rank, Id step, Id passed) const;
};

}  // namespace pipevet
