#pragma once

#include "sim/verify/findings.h"
#include "traces/hangs/observation.h"

namespace pipevet::hangs {

/// A rank that is stuck, and the next rank on its shortest way to a cause.
struct Wait {
  Id rank;
  Id on;
  std::string call;  ///< The launch in which it waits, in words.
};

/// Why a job hangs.
struct Explanation {
  Findings findings{};
  std::vector<Id> culprits{};  ///< The ranks at fault, rising.
  bool is_guess = false;       ///< Whether any of them is only the most likely.
  std::vector<Id> involved{};  ///< The ranks that the causes name, at which all waits end.
  /// One for each rank that is stuck and no culprit, the nearest to a cause first. The ranks of a cycle have
  /// one whether they are culprits or not.
  std::vector<Wait> waits{};
};

/// Finds the cause of a hang, or finds that nothing is stuck.
Explanation explain_hang(Observation observation);

}  // namespace pipevet::hangs
