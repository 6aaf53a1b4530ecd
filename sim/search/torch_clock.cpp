#include "sim/search/torch_clock.h"

#include <algorithm>
#include <utility>

namespace pipevet::search {

TorchClock::TorchClock(const PlacedProblem& problem, const Runtime& runtime, const Releases& releases)
    : problem_(problem),
      // Batches of one message all go to their communicator's queue.
      runtime_(runtime.with(&Runtime::eager, runtime.eager || releases.batches_p2p())),
      reduce_turns_(releases.has_explicit_waits() ? 2 : 1),
      ranks_(problem.pp),
      pauses_(problem.pp, std::vector<std::uint8_t>(problem.passes() / problem.pp)),
      done_(problem.chains.size()),
      arrivals_(problem.passes()),
      queues_(std::size_t{4} * problem.pp) {}

/// This follows schedules/lowering/bookkeeping.cpp, which keeps a row's next three stages unsharded.
Id TorchClock::count_pauses(const std::vector<Id>& row, std::vector<std::uint8_t>& pauses) {
  std::array<Id, 3> window{none, none, none};
  std::ranges::fill(pauses, 0);
  Id stages = 0;
  for (const Id i : std::views::reverse(ids(count(row)))) {
    const Id stage = row[i] / PlacedProblem::kinds;
    if (stage == window[0]) continue;
    const bool is_last = std::exchange(done_[stage], 1) == 0;
    const bool is_new = stage != window[1] && stage != window[2];
    pauses[i] = static_cast<std::uint8_t>((is_last ? reduce_turns_ : 0) + (is_new ? 1 : 0) +
                                          (is_new && window[2] != none ? 1 : 0));
    window = {stage, window[0], stage == window[1] ? window[2] : window[1]};
    stages += is_last ? 1 : 0;
    if (stages == problem_.vp && stages <= window.size()) break;
  }
  return std::min(problem_.vp, count(window));
}

TorchClock::Timing TorchClock::time_of(const Rows& rows) {
  std::ranges::fill(done_, 0);
  for (const Id id : ids(problem_.pp)) {
    const std::vector<Id>& row = rows[id];
    ranks_[id] = {row.data(), row.data() + row.size(), pauses_[id].data(), count_pauses(row, pauses_[id])};
  }
  std::ranges::fill(done_, 0);
  std::ranges::fill(queues_, 0);
  std::uint64_t turns = 0;
  for (bool moved = true; moved; turns += problem_.pp) {
    moved = false;
    for (Rank& rank : ranks_) moved = take_turn(rank) || moved;
  }

  Timing timing{0, 0, static_cast<double>(turns)};
  for (const Rank& rank : ranks_) {
    if (rank.next != rank.end) return {.turns = timing.turns};
    timing.makespan = std::max(timing.makespan, rank.clock);
    timing.mean_end += rank.clock / problem_.pp;
  }
  return timing;
}

bool TorchClock::take_turn(Rank& rank) {
  if (rank.pause > 0) {
    --rank.pause;
    return true;
  }
  if (rank.next == rank.end) return false;
  const Id id = *rank.next;
  const Chain& chain = problem_.chains[id];
  const Id k = done_[id];
  const Id producer = chain.remote_producer == none ? chain.local_producers[0] : chain.remote_producer;
  if (producer != none && done_[producer] <= k) return false;

  if (chain.remote_producer != none) rank.clock = std::max(rank.clock, arrivals_[problem_.pass(producer, k)]);
  rank.clock += problem_.cost(id, k);
  if (chain.remote_consumer != none) {
    arrivals_[problem_.pass(id, k)] = transfer(chain.rank, problem_.chains[chain.remote_consumer].rank,
                                               PlacedProblem::kind_of(id) == PlacedProblem::F);
  }
  ++done_[id];
  ++rank.next;
  rank.pause = *rank.pauses++;
  return true;
}

/// A rank's peers are the two beside it on a ring.
double& TorchClock::queue(Id rank, Id peer, bool sends, bool is_activation) {
  const bool is_next = peer == (rank + 1 == problem_.pp ? 0 : rank + 1);
  std::size_t index = is_next && !runtime_.eager ? 1 : 0;
  if (runtime_.p2p_groups == P2pGroups::per_direction) index = is_activation ? 1 : 0;
  if (runtime_.p2p_groups == P2pGroups::per_edge) index = (is_next ? 2U : 0U) + (sends ? 1U : 0U);
  return queues_[(std::size_t{4} * rank) + index];
}

double TorchClock::transfer(Id from, Id to, bool is_activation) {
  double& sending = queue(from, to, true, is_activation);
  double& receiving = queue(to, from, false, is_activation);
  const double sent = std::max(ranks_[from].clock, sending);
  const double posted = std::max(ranks_[to].clock, receiving);
  const double end = std::max(sent, posted) + problem_.latency;
  sending = runtime_.buffered ? sent : end;
  receiving = end;
  if (runtime_.blocking || runtime_.ordered_launch) {
    ranks_[from].clock = runtime_.blocking ? sending : sent;
    ranks_[to].clock = runtime_.blocking ? end : posted;
  }
  return end;
}

}  // namespace pipevet::search
