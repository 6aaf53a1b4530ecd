#pragma once

#include "schedules/base/finding.h"
#include "traces/hangs/history.h"
#include "traces/hangs/standstill.h"

namespace pipevet::hangs {

/// One cause of a hang.
struct Cause {
  Finding finding;
  std::vector<Id> involved;    ///< The ranks at which the waits of all others end.
  std::vector<Id> culprits{};  ///< Those of them that are at fault.
  bool is_guess = false;       ///< Whether the culprits are only the most likely ones.
};

using Causes = std::vector<Cause>;

/// The standstill, with each rank's history worked out once it is asked for.
class Evidence : public Standstill {
 public:
  using Standstill::Standstill;

  const History& history(Id rank);
  /// The only one of some ranks that departs from its earlier steps while another keeps to its own, or
  /// `none`. Where several depart, the job has moved on to something new, such as an evaluation. Where none
  /// keeps to them, the repeats are no steps. Of very many ranks, the first are looked at. A doubtful
  /// departure counts only where `one_has_slipped` is known from other evidence.
  Id sole_deviant(const std::vector<Id>& ranks, bool one_has_slipped = false);

 private:
  std::map<Id, History> histories_;
};

std::vector<Id> ranks_with(const Rendezvous& rendezvous, Party::Standing standing);
/// The first pending party, of which the rendezvous of a front always has one.
const Party& first_waiter(const Rendezvous& rendezvous);
/// As in "ranks 0 and 1 wait in all_reduce 3 of tp".
std::string who_waits_in(const Observation& observation, const Rendezvous& awaited);

/// Blames a rank for its departure, and says what that was.
void blame_deviant(Evidence& evidence, Id rank, Cause& cause);
/// Marks a cause as a guess, for a reason that can follow "since".
void hedge(std::string_view reason, Cause& cause);
/// Blames the first two of some ranks, and says that this is a guess.
void guess(std::vector<Id> suspects, Cause& cause);

// Each of these looks for one kind of cause. explain.cpp says in which order.

/// Calls that meet and differ.
Causes find_mismatch(Evidence& evidence);
/// Ranks that have nothing pending while others wait for them, and ranks that are stuck in a call that their
/// partners have left.
Causes find_stopped_ranks(Evidence& evidence);
/// A cycle that follows from the order of queues alone.
Causes find_certain_cycle(Evidence& evidence);
/// Calls that have all their partners and nothing before them, and yet do not end.
Causes find_stalled_call(Evidence& evidence);
/// Ranks that others wait for, and of which nothing is known.
Causes find_missing_ranks(Evidence& evidence);
/// A cycle in which streams or hosts are taken to wait for earlier calls.
Causes find_likely_cycle(Evidence& evidence);
/// The cause for a send and a receive that are both ready and do not fit, if they are such a pair.
std::optional<Cause> misfit(Evidence& evidence, const Rendezvous& transfer);
/// The cause for a rank whose host has not made the call of a rendezvous.
Cause stopped_host(Evidence& evidence, Id rank, const Rendezvous& awaited);

}  // namespace pipevet::hangs
