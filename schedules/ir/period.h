#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "schedules/base/table.h"

namespace pipevet {

struct BuiltProgram;

/// What a family of schedules declares of its phases: each rank has a warm-up, then one stretch of steps over
/// and over, and then a cool-down. More microbatches only add turns of that stretch, and waits for their
/// sends at the end. docs/steady.md says what rests on this.
struct Period {
  Id length = 1;     ///< The microbatches that one turn adds.
  Id warm_up = 0;    ///< The microbatches of each feed that enter before the first turn.
  Id cool_down = 0;  ///< The microbatches of each feed that enter after the last turn.
  Id settling = 0;   ///< The microbatches that times usually need beyond those, before they repeat.
  /// The streams of microbatches that enter side by side, each with an equal share of the numbers.
  Id feeds = 1;
  /// Below this count, the declaration is only about multiples of `length`. From here on, the framework takes
  /// a count exactly if it takes the one that is `length` less.
  Id regular_from = 0;

  /// A turn of one microbatch. Its times may repeat only after one for each rank.
  static Period of_single_microbatches(Id pp) {
    return {.length = 1, .warm_up = pp, .cool_down = 1, .settling = (3 * pp) + 3};
  }
  /// A turn in which a group of microbatches goes through each of a rank's chunks.
  static Period of_groups(Id group) { return {.length = group, .warm_up = group, .cool_down = group}; }

  bool covers(Id microbatches) const { return microbatches >= regular_from || microbatches % length == 0; }
  /// The fewest microbatches with which the state can be seen to repeat.
  std::uint64_t least() const {
    return (feeds * (std::uint64_t{warm_up} + cool_down)) + settling + (std::uint64_t{2} * length);
  }
};

/// What a program that was built with fewer microbatches than were asked for stands for.
struct Shortening {
  using Build = std::function<BuiltProgram(Id microbatches)>;

  Id microbatches = 0;  ///< As many as were asked for.
  Period period{};
  Build build{};
  Id findings = 0;  ///< How many of the program's findings came from `build`, and not from its caller.
};

/// Builds a schedule with few microbatches in place of many, if it has a period and that saves enough.
/// Only `verify` and its like can make use of such a program.
BuiltProgram shortened(Id microbatches, const std::optional<Period>& period, Shortening::Build build);

}  // namespace pipevet
