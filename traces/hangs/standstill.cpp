#include "traces/hangs/standstill.h"

#include <algorithm>
#include <set>

namespace pipevet::hangs {

Standstill::Standstill(const Observation& of_observation)
    : observation(of_observation), pairing(of_observation) {
  for (const Id rank : ids(count(observation.ranks))) find_fronts(rank);
  std::map<std::pair<Id, Id>, Id> collectives;  // By group and number.
  for (Front& front : fronts) {
    for (const Id index : front.calls) {
      const Call& call = observation.call(front.rank, index);
      const Id number = observation.groups[call.group].counts_messages ? 0 : call.sequence;
      const Id next = count(rendezvous);
      const Id row =
          call.is_message() ? next : collectives.try_emplace({call.group, number}, next).first->second;
      if (row == next) rendezvous.push_back(pairing.of(front.rank, index));
      front.rendezvous.push_back(row);
    }
  }
}

Standstill::Queue Standstill::queue_of(const Call& call) const {
  return {call.group, call.batched || observation.queues == Queues::by_group ? none : call.peer};
}

void Standstill::find_fronts(Id rank) {
  const Window& window = observation.ranks[rank];
  std::set<Queue> busy;
  Id last_moved = 0;
  bool is_opaque = false;
  for (const Id index : ids(count(window.calls))) {
    const Call& call = window.calls[index];
    if (call.state == State::completed || call.state == State::started) last_moved = index + 1;
    if (!call.is_pending()) is_opaque = call.state == State::untracked;
    if (call.is_pending() && !call.joins && busy.insert(queue_of(call)).second) {
      fronts.push_back({rank, window.launch_of(index)});
    }
  }
  first_front_.push_back(count(fronts));
  last_moved_.push_back(last_moved);
  is_opaque_.push_back(is_opaque || window.is_overrun);
}

std::vector<Hold> Standstill::holds(const Party& party) const {
  std::vector<Hold> found;
  if (party.standing == Party::past || party.standing == Party::unknown) return found;
  const Call* call = party.call == none ? nullptr : &observation.call(party.rank, party.call);
  for (const Id row : fronts_of(party.rank)) {
    const Ids calls = fronts[row].calls;
    if (calls.front() > party.call) break;
    if (call != nullptr && calls.back() >= party.call) {
      // NCCL runs a batch in rounds, with one send and one receive for each peer.
      const auto is_alike = [&](Id other) {
        const Call& earlier = observation.call(party.rank, other);
        return earlier.peer == call->peer && earlier.kind == call->kind;
      };
      const bool is_connecting = call->state == State::issuing && calls.size() > 1;
      if (is_connecting || std::ranges::any_of(ids(calls.front(), party.call), is_alike))
        found.push_back({row, Hold::round});
    } else if (call != nullptr && queue_of(first_call(fronts[row])) == queue_of(*call)) {
      found.push_back({row, Hold::queue});
    } else if (call == nullptr || call->state != State::started) {
      found.push_back({row, calls.back() + 1 < last_moved_[party.rank] ? Hold::overtaken : Hold::order});
    }
  }
  return found;
}

bool Standstill::is_idle(Id rank) const {
  const Window& window = observation.ranks[rank];
  return (window.is_current() || window.is_drained) && fronts_of(rank).empty() && !is_opaque(rank);
}

}  // namespace pipevet::hangs
