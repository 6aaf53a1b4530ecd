#include "sim/search/torch_clock.h"

#include <algorithm>
#include <utility>

namespace pipevet::search {

TorchClock::TorchClock(const Shop& shop, bool eager)
    : shop_(shop),
      eager_(eager),
      ranks_(shop.pp),
      pauses_(shop.pp, std::vector<std::uint8_t>(shop.passes() / shop.pp)),
      done_(shop.tracks.size()),
      arrivals_(shop.passes()),
      queues_(shop.pp) {}

/// As schedules/lowering/bookkeeping.cpp, which keeps a row's next three stages unsharded.
/// Returns the turns before the first pass.
Id TorchClock::count_pauses(const std::vector<Id>& row, std::vector<std::uint8_t>& pauses) {
  std::array<Id, 3> window{none, none, none};
  std::ranges::fill(pauses, 0);
  Id stages = 0;
  for (const Id i : std::views::reverse(ids(count(row)))) {
    const Id stage = row[i] / Shop::kinds;
    if (stage == window[0]) continue;
    const bool is_last = std::exchange(done_[stage * Shop::kinds], 1) == 0;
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
  Reading reading{0, 0};
  for (bool moved = true; moved; reading.turns += shop_.pp) {
    moved = false;
    for (Rank& rank : ranks_) moved = take_turn(rank) || moved;
  }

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

double TorchClock::transfer(Id from, Id to) {
  // Peers are neighbours, or the two ends of the pipeline, so a pair is known by one of its ranks.
  const auto [low, high] = std::minmax(from, to);
  const Id pair = low + 1 == high ? low : high;
  double& ours = queues_[eager_ ? from : pair];
  double& theirs = queues_[eager_ ? to : pair];
  return ours = theirs = std::max({ranks_[from].clock, ranks_[to].clock, ours, theirs}) + shop_.latency;
}

}  // namespace pipevet::search
