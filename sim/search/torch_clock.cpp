#include "sim/search/torch_clock.h"

#include <algorithm>
#include <utility>

namespace pipevet::search {

TorchClock::TorchClock(const Shop& shop, const Runtime& runtime)
    : shop_(shop),
      runtime_(runtime),
      ranks_(shop.pp),
      pauses_(shop.pp, std::vector<std::uint8_t>(shop.passes() / shop.pp)),
      done_(shop.tracks.size()),
      arrivals_(shop.passes()),
      queues_(std::size_t{2} * shop.pp) {}

/// As schedules/lowering/bookkeeping.cpp, which keeps a row's next three stages unsharded.
/// Returns the turns before the first pass.
Id TorchClock::count_pauses(const std::vector<Id>& row, std::vector<std::uint8_t>& pauses) {
  std::array<Id, 3> window{none, none, none};
  std::ranges::fill(pauses, 0);
  Id stages = 0;
  for (const Id i : std::views::reverse(ids(count(row)))) {
    const Id stage = row[i] / Shop::kinds;
    if (stage == window[0]) continue;
    const bool is_last = std::exchange(done_[stage], 1) == 0;
    const bool is_new = stage != window[1] && stage != window[2];
    pauses[i] = static_cast<std::uint8_t>((is_last ? 1 : 0) + (is_new ? 1 : 0) +
                                          (is_new && window[2] != none ? 1 : 0));
    window = {stage, window[0], stage == window[1] ? window[2] : window[1]};
    stages += is_last ? 1 : 0;
    if (stages == shop_.vp && stages <= window.size()) break;
  }
  return std::min(shop_.vp, count(window));
}

TorchClock::Reading TorchClock::read(const Rows& rows) {
  std::ranges::fill(done_, 0);
  for (const Id id : ids(shop_.pp)) {
    const std::vector<Id>& row = rows[id];
    ranks_[id] = {row.data(), row.data() + row.size(), pauses_[id].data(), count_pauses(row, pauses_[id])};
  }
  std::ranges::fill(done_, 0);
  std::ranges::fill(queues_, 0);
  std::uint64_t turns = 0;
  for (bool moved = true; moved; turns += shop_.pp) {
    moved = false;
    for (Rank& rank : ranks_) moved = take_turn(rank) || moved;
  }

  Reading reading{0, 0, static_cast<double>(turns)};
  for (const Rank& rank : ranks_) {
    if (rank.next != rank.end) return {.turns = reading.turns};
    reading.makespan = std::max(reading.makespan, rank.clock);
    reading.mean_end += rank.clock / shop_.pp;
  }
  return reading;
}

bool TorchClock::take_turn(Rank& rank) {
  if (rank.pause > 0) {
    --rank.pause;
    return true;
  }
  if (rank.next == rank.end) return false;
  const Id id = *rank.next;
  const Track& track = shop_.tracks[id];
  const Id k = done_[id];
  const Id need = track.remote_need == none ? track.local_needs[0] : track.remote_need;
  if (need != none && done_[need] <= k) return false;

  if (track.remote_need != none) rank.clock = std::max(rank.clock, arrivals_[shop_.pass(need, k)]);
  rank.clock += track.cost;
  if (track.remote_user != none) {
    arrivals_[shop_.pass(id, k)] = transfer(track.rank, shop_.tracks[track.remote_user].rank);
  }
  ++done_[id];
  ++rank.next;
  rank.pause = *rank.pauses++;
  return true;
}

/// A rank's peers are the two beside it on a ring.
double& TorchClock::queue(Id rank, Id peer) {
  const bool is_next = peer == (rank + 1 == shop_.pp ? 0 : rank + 1);
  return queues_[(std::size_t{2} * rank) + (is_next && !runtime_.eager ? 1 : 0)];
}

double TorchClock::transfer(Id from, Id to) {
  const double sent = std::max(ranks_[from].clock, queue(from, to));
  const double posted = std::max(ranks_[to].clock, queue(to, from));
  const double end = std::max(sent, posted) + shop_.latency;
  queue(from, to) = runtime_.buffered ? sent : end;
  queue(to, from) = end;
  if (runtime_.blocking || runtime_.ordered_launch) {
    ranks_[from].clock = runtime_.blocking ? queue(from, to) : sent;
    ranks_[to].clock = runtime_.blocking ? end : posted;
  }
  return end;
}

}  // namespace pipevet::search
