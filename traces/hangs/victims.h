#pragma once

#include "traces/hangs/standstill.h"

namespace pipevet::hangs {

/// Follows the waits of a standstill backwards, from the ranks of a cause to all that wait for them.
class Victims {
 public:
  /// A rank waits at one of its fronts for another rank.
  struct Step {
    Id rank;
    Id on;
    Id front;
  };

  explicit Victims(const Standstill& standstill);

  /// One step for each rank that waits for the roots, through any number of others, the nearest first. A root
  /// has one if it waits for another.
  std::vector<Step> of(const std::vector<Id>& roots) const;

 private:
  struct Part {
    Id rendezvous;
    bool is_ready;  ///< Whether the rank has done all that it can for it.
  };

  const Standstill& standstill_;
  std::vector<std::vector<Part>> parts_;  ///< For each rank, the rendezvous that it is not past.
  std::vector<std::vector<Id>> waiters_;  ///< For each rendezvous, the fronts that wait for it.
};

}  // namespace pipevet::hangs
