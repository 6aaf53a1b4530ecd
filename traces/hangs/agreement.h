#pragma once

#include "traces/hangs/pairing.h"

namespace pipevet::hangs {

/// How the calls that meet differ from one another.
struct Disagreement {
  std::string_view what;  ///< "kind", "size", "dtype" and so on.
  /// The parties, in sets that agree among themselves, the largest first.
  std::vector<std::vector<Party>> sides;
};

/// Compares those calls of a rendezvous that are in the windows, in all but their batching.
std::optional<Disagreement> disagreement(const Observation& observation, const Rendezvous& rendezvous);

/// Whether a collective can end on one member only after every member has started it.
bool needs_everyone(const Observation& observation, const Call& call);

}  // namespace pipevet::hangs
