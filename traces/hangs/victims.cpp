#include "traces/hangs/victims.h"

namespace pipevet::hangs {

Victims::Victims(const Standstill& standstill)
    : standstill_(standstill),
      parts_(standstill.observation.ranks.size()),
      waiters_(standstill.rendezvous.size()) {
  for (const Id row : ids(count(standstill.rendezvous))) {
    for (const Party& party : standstill.rendezvous[row].parties) {
      if (party.standing == Party::past) continue;
      parts_[party.rank].push_back({row, party.standing == Party::pending && standstill.is_free(party)});
    }
  }
  for (const Id front : ids(count(standstill.fronts))) {
    for (const Id row : standstill.fronts[front].rendezvous) waiters_[row].push_back(front);
  }
}

std::vector<Victims::Step> Victims::of(const std::vector<Id>& roots) const {
  std::vector<Step> steps;
  std::vector<bool> has_step(parts_.size());
  std::vector<Id> visits(waiters_.size());
  const auto spread = [&](Id rank, bool is_root) {
    for (const auto& [row, is_ready] : parts_[rank]) {
      // The second visit finds the wait of the rank that made the first.
      if ((is_ready && !is_root) || visits[row]++ >= 2) continue;
      for (const Id front : waiters_[row]) {
        const Id waiter = standstill_.fronts[front].rank;
        if (waiter == rank || has_step[waiter]) continue;
        has_step[waiter] = true;
        steps.push_back({waiter, rank, front});
      }
    }
  };
  for (const Id root : roots) spread(root, true);
  for (std::size_t next = 0; next < steps.size();) spread(steps[next++].rank, false);
  return steps;
}

}  // namespace pipevet::hangs
