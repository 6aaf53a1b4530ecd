#pragma once

#include "sim/analysis.h"
#include "sim/steady/extension.h"

namespace pipevet::steady {

/// Compares the steps of a program with those that come one stretch later. The analysis must outlive it.
class StepComparer {
 public:
  explicit StepComparer(const Analysis& analysis);

  /// Whether each of these steps of a rank comes again one stretch later, for later microbatches: with the
  /// same op and stream, and with its buffers, its waits and its partners on other ranks as far away.
  bool repeat(Id rank, Ids steps, const Extension& extension) const;

 private:
  class Pair;

  const Analysis& analysis_;
  Table<Id> first_uses_;  ///< For each buffer, the first step that names it.
};

}  // namespace pipevet::steady
