#pragma once

#include "traces/hangs/pairing.h"

namespace pipevet::hangs {

/// The oldest pending launch of one queue of one rank. Whatever else is pending lies behind one of these.
struct Front {
  Id rank;
  Ids calls;
  std::vector<Id>
      rendezvous{};  ///< Rows of Standstill::rendezvous: one for a collective, or one for each message.
};

/// A reason for which a rank may not have got to its part in a rendezvous.
struct Hold {
  /// From the surest to the least sure. A dump shows no streams and no waits, so only the first two are
  /// facts.
  enum Reason : std::uint8_t {
    queue,      ///< The call is queued behind the front.
    round,      ///< The call is in a later round of the front's own batch, or that batch is still connecting.
    order,      ///< The front was issued first, and a stream or the host may wait for it.
    overtaken,  ///< The same, but a later call has ended or started, so not everything waits for the front.
  };

  Id front;
  Reason reason;
};

/// Where each rank of a hung job stands, and what it needs of the others.
class Standstill {
 public:
  /// The observation must outlive this.
  explicit Standstill(const Observation& of_observation);

  /// The rows of `fronts` that are on one rank, the oldest first.
  Ids fronts_of(Id rank) const { return ids(first_front_[rank], first_front_[rank + 1]); }
  const Call& first_call(const Front& front) const {
    return observation.call(front.rank, front.calls.front());
  }

  /// The fronts of its own rank that may keep a party from its call. A party that is past has none.
  std::vector<Hold> holds(const Party& party) const;
  /// Whether a pending party is known to have nothing before it that could hold it up.
  bool is_free(const Party& party) const { return !is_opaque(party.rank) && holds(party).empty(); }
  /// Whether a rank is known to have nothing pending.
  bool is_idle(Id rank) const;
  /// Whether a rank may stand at a call that is lost, or whose end is not recorded.
  bool is_opaque(Id rank) const { return is_opaque_[rank]; }

  const Observation& observation;
  Pairing pairing;
  std::vector<Front> fronts;
  std::vector<Rendezvous> rendezvous;

 private:
  /// A queue of a rank: the group, and the peer if the queue may be the pair's own.
  using Queue = std::pair<Id, Id>;

  Queue queue_of(const Call& call) const;
  void find_fronts(Id rank);

  std::vector<Id> first_front_{0};
  std::vector<Id> last_moved_;  ///< For each rank, one past its last call that has ended or started.
  std::vector<bool> is_opaque_;
};

}  // namespace pipevet::hangs
