#pragma once

#include <optional>
#include <tuple>

#include "traces/hangs/observation.h"

namespace pipevet::hangs {

/// One rank's part in a collective or a transfer.
struct Party {
  enum Standing : std::uint8_t {
    past,  ///< It has made its call, and the call is not pending.
    pending,
    absent,  ///< It has not made its call.
    unknown,
  };

  Id rank;
  Standing standing;
  Id call = none;  ///< The index of the rank's call, if its window has it.
};

/// The calls that must meet for one of them to end.
struct Rendezvous {
  std::vector<Party> parties;  ///< A group's members in its order, or a message and then its partner.
  Id group = 0;
  bool is_transfer = false;
  /// Whether the calls are sure to belong together. If the two rings do not reach back to a common point, the
  /// oldest pending send is merely taken to meet the oldest pending receive.
  bool is_exact = true;
};

/// Finds the calls of other ranks that a call meets. Collectives meet by their number, and the k-th send from
/// one rank to another meets the k-th receive.
class Pairing {
 public:
  explicit Pairing(const Observation& observation);

  Rendezvous of(Id rank, Id call) const;

 private:
  /// A rank's collectives in a group, or its sends to one peer, or its receives from one: the group, the
  /// peer, the kind, and whether they have a communicator of their own.
  using Lane = std::tuple<Id, Id, Kind, bool>;
  /// How much a receive's position in its lane is above that of its send.
  struct Shift {
    std::int64_t by = 0;
    bool is_exact = true;
  };

  Lane lane_of(const Call& call) const;
  const std::vector<Id>& calls_in(Id rank, const Lane& lane) const;
  Id collective(Id rank, Id group, Id sequence) const;
  Party party(Id rank, Id call) const;
  Party member(Id rank, const Call& call) const;
  Rendezvous transfer(Id rank, Id call) const;
  Shift shift_of(Id sender, const std::vector<Id>& sends, Id receiver, const std::vector<Id>& receives) const;
  /// The last collective that two ranks have both completed, as its index on each.
  std::optional<std::pair<Id, Id>> common_point(Id a, Id b) const;

  const Observation& observation_;
  std::vector<std::map<Lane, std::vector<Id>>> lanes_;  ///< For each rank and lane, the indices of its calls.
  mutable std::map<std::pair<Id, Lane>, Shift> shifts_;  ///< By the sender and its lane.
};

/// Decides the state of each untracked call that can be decided. One whose partner is absent or differs from
/// it cannot have ended. Any other collective has ended, since only gloo leaves those untracked, and it
/// retires them when they end.
void settle_untracked(Observation& observation);

}  // namespace pipevet::hangs
