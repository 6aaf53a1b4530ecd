#include "traces/hangs/pairing.h"

#include <algorithm>

#include "traces/hangs/agreement.h"

namespace pipevet::hangs {
namespace {

std::int64_t position_in(const std::vector<Id>& lane, Id call) {
  return std::ranges::lower_bound(lane, call) - lane.begin();
}

bool cannot_end(const Observation& observation, const Rendezvous& rendezvous) {
  return rendezvous.is_exact &&
         (std::ranges::count(rendezvous.parties, Party::absent, &Party::standing) > 0 ||
          (!rendezvous.is_transfer && disagreement(observation, rendezvous)));
}

}  // namespace

Pairing::Pairing(const Observation& observation)
    : observation_(observation), lanes_(observation.ranks.size()) {
  for (const Id rank : ids(count(observation.ranks))) {
    for (const Id call : ids(count(observation.ranks[rank].calls))) {
      lanes_[rank][lane_of(observation.call(rank, call))].push_back(call);
    }
  }
}

Pairing::Lane Pairing::lane_of(const Call& call) const {
  return {call.group, call.peer, call.kind,
          observation_.queues == Queues::by_pair && call.is_message() && !call.batched};
}

const std::vector<Id>& Pairing::calls_in(Id rank, const Lane& lane) const {
  static const std::vector<Id> no_calls;
  const auto found = lanes_[rank].find(lane);
  return found == lanes_[rank].end() ? no_calls : found->second;
}

Id Pairing::collective(Id rank, Id group, Id sequence) const {
  const std::vector<Id>& calls = calls_in(rank, {group, none, Kind::collective, false});
  const auto sequence_of = [&](Id call) { return observation_.call(rank, call).sequence; };
  const auto found = std::ranges::lower_bound(calls, sequence, {}, sequence_of);
  return found != calls.end() && sequence_of(*found) == sequence ? *found : none;
}

Party Pairing::party(Id rank, Id call) const {
  return {rank, observation_.call(rank, call).is_pending() ? Party::pending : Party::past, call};
}

Party Pairing::member(Id rank, const Call& call) const {
  const Window& window = observation_.ranks[rank];
  const Party missing{rank, window.is_current() || window.is_drained ? Party::absent : Party::unknown};
  if (observation_.groups[call.group].counts_messages) {
    const std::vector<Id>& calls = calls_in(rank, lane_of(call));
    const auto oldest =
        std::ranges::find_if(calls, [&](Id other) { return window.calls[other].is_pending(); });
    return oldest == calls.end() ? missing : party(rank, *oldest);
  }
  if (const Id found = collective(rank, call.group, call.sequence); found != none) return party(rank, found);
  const auto issued = window.collectives.find(call.group);
  if (issued == window.collectives.end() || issued->second < call.sequence) return missing;
  const bool may_be_lost =
      window.is_overrun || (window.coverage == Coverage::cut_short && !window.is_drained);
  return {rank, may_be_lost ? Party::unknown : Party::past};
}

Rendezvous Pairing::of(Id rank, Id call) const {
  const Call& own = observation_.call(rank, call);
  if (own.is_message()) return transfer(rank, call);
  const Group& group = observation_.groups[own.group];
  Rendezvous rendezvous{.parties = {}, .group = own.group, .is_exact = !group.counts_messages};
  for (const Id other : group.members) {
    rendezvous.parties.push_back(other == rank ? party(rank, call) : member(other, own));
  }
  return rendezvous;
}

Rendezvous Pairing::transfer(Id rank, Id call) const {
  const Call& own = observation_.call(rank, call);
  Rendezvous rendezvous{.parties = {party(rank, call)}, .group = own.group, .is_transfer = true};
  if (own.peer == none) return rendezvous;
  const Window& peer = observation_.ranks[own.peer];
  if (peer.is_overrun || observation_.ranks[rank].is_overrun) {
    rendezvous.parties.push_back({own.peer, Party::unknown});
    return rendezvous;
  }
  const bool is_send = own.kind == Kind::send;
  Call mirrored = own;
  mirrored.peer = rank;
  mirrored.kind = is_send ? Kind::receive : Kind::send;
  const std::vector<Id>& ours = calls_in(rank, lane_of(own));
  const std::vector<Id>& theirs = calls_in(own.peer, lane_of(mirrored));

  const auto [shift, is_new] =
      shifts_.try_emplace(is_send ? std::pair(rank, lane_of(own)) : std::pair(own.peer, lane_of(mirrored)));
  if (is_new)
    shift->second = is_send ? shift_of(rank, ours, own.peer, theirs) : shift_of(own.peer, theirs, rank, ours);
  rendezvous.is_exact = shift->second.is_exact;
  const std::int64_t position = position_in(ours, call) + (is_send ? shift->second.by : -shift->second.by);
  if (position < 0) {
    rendezvous.parties.push_back({own.peer, Party::past});
  } else if (position < std::ssize(theirs)) {
    rendezvous.parties.push_back(party(own.peer, theirs[static_cast<std::size_t>(position)]));
  } else {
    // A receive from any source might take this send.
    mirrored.peer = none;
    const bool is_known =
        (peer.is_current() || peer.is_drained) && calls_in(own.peer, lane_of(mirrored)).empty();
    rendezvous.parties.push_back({own.peer, is_known ? Party::absent : Party::unknown});
  }
  return rendezvous;
}

Pairing::Shift Pairing::shift_of(Id sender, const std::vector<Id>& sends, Id receiver,
                                 const std::vector<Id>& receives) const {
  const Coverage coverage =
      std::min(observation_.ranks[sender].coverage, observation_.ranks[receiver].coverage);
  if (coverage == Coverage::whole) return {};
  const auto ended = [&](Id rank, const std::vector<Id>& lane) {
    return std::ranges::find_if(lane, [&](Id call) { return observation_.call(rank, call).is_pending(); }) -
           lane.begin();
  };
  const std::int64_t sent = ended(sender, sends);
  const std::int64_t received = ended(receiver, receives);
  // Ranks of a pipeline share a collective only between steps, when each send has had its receive.
  if (const auto common = coverage == Coverage::latest ? common_point(sender, receiver) : std::nullopt) {
    const std::int64_t sent_before = position_in(sends, common->first);
    const std::int64_t received_before = position_in(receives, common->second);
    const std::int64_t by = received_before - sent_before;
    if (sent_before <= sent && received_before <= received && received <= std::ssize(sends) + by) return {by};
  }
  return {received - sent, false};
}

std::optional<std::pair<Id, Id>> Pairing::common_point(Id a, Id b) const {
  for (const Id index : std::views::reverse(ids(count(observation_.ranks[a].calls)))) {
    const Call& call = observation_.call(a, index);
    if (call.is_message() || call.is_pending() || observation_.groups[call.group].counts_messages) continue;
    const Id other = collective(b, call.group, call.sequence);
    if (other != none && !observation_.call(b, other).is_pending()) return std::pair(index, other);
  }
  return std::nullopt;
}

void settle_untracked(Observation& observation) {
  const auto has_untracked = [](const Window& window) {
    return std::ranges::count(window.calls, State::untracked, &Call::state) > 0;
  };
  if (std::ranges::none_of(observation.ranks, has_untracked)) return;
  const Pairing pairing(observation);
  std::map<std::pair<Id, Id>, bool> stuck;  // For collectives, by group and number.
  std::vector<std::pair<Call*, State>> settled;
  for (const Id rank : ids(count(observation.ranks))) {
    std::map<Id, bool> has_ended;  // For each group, whether a later collective of this rank has ended.
    for (const Id index : std::views::reverse(ids(count(observation.ranks[rank].calls)))) {
      Call& call = observation.ranks[rank].calls[index];
      if (call.state != State::untracked) continue;
      if (call.is_message()) {
        if (cannot_end(observation, pairing.of(rank, index))) settled.emplace_back(&call, State::scheduled);
        continue;
      }
      bool& ended = has_ended[call.group];
      if (!ended) {
        const auto [known, is_new] = stuck.try_emplace({call.group, call.sequence});
        if (is_new) known->second = cannot_end(observation, pairing.of(rank, index));
        ended = !known->second;
      }
      settled.emplace_back(&call, ended ? State::completed : State::scheduled);
    }
  }
  for (const auto& [call, state] : settled) call->state = state;
}

}  // namespace pipevet::hangs
