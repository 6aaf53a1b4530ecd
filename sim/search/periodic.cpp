#include "sim/search/periodic.h"

#include <algorithm>

#include "sim/search/slider.h"

namespace pipevet::search {
namespace {

/// The first microbatch, on a grid where every pass takes one slot. No two passes of a rank are a multiple
/// of the period apart, so it can be repeated.
class Pattern {
 public:
  /// A random one. The longer its strides from rank to rank, the more slack it has, and the more it holds.
  Pattern(const Shop& shop, Id period, Random& random)
      : shop_(shop), period_(period), slots_(shop.tracks.size(), none) {
    const Id longest = 1 + random.below(5);
    const std::array strides{1 + random.below(longest), 1 + random.below(longest)};
    const Id slow_ranks = random.below(2) == 0 ? 0 : random.below(shop.pp);
    const Id stages = shop.pp * shop.vp;
    place(shop.flow[0], 0);
    for (const Id i : ids(1, 2 * stages)) {
      const Id from = shop.tracks[shop.flow[i - 1]].rank;
      const Id to = shop.tracks[shop.flow[i]].rank;
      const Id down = from < slow_ranks ? strides[0] + 1 : strides[0];
      const Id stride = from < to ? down : strides[1];
      const Id gap = i % shop.pp == 0 ? 1 + random.below(Shop::kinds * shop.vp) : stride;
      place(shop.flow[i], slots_[shop.flow[i - 1]] + gap);
    }
    for (const Id i : ids(stages, 2 * stages)) place(shop.flow[i] + 1, slots_[shop.flow[i]] + 1);
  }

  /// Whether it stays within the limit however often it is repeated.
  bool fits() const {
    return std::ranges::all_of(ids(shop_.pp), [&](Id rank) {
      // At the start of a period, each track has done as many passes fewer as it starts periods late.
      int held = 0;
      for (const Id id : shop_.tracks_of(rank))
        held -= shop_.tracks[id].memory * static_cast<int>(slots_[id] / period_);
      return shop_.fits(one_period(rank), held);
    });
  }

  Rows repeated() const {
    const Id periods = (std::ranges::max(slots_) / period_) + shop_.microbatches;
    Rows rows(shop_.pp);
    for (const Id rank : ids(shop_.pp)) {
      const std::vector<Id> tracks = one_period(rank);
      for (const Id now : ids(periods)) {
        for (const Id id : tracks) {
          const Id late = slots_[id] / period_;
          if (now >= late && now - late < shop_.microbatches) rows[rank].push_back(id);
        }
      }
    }
    return rows;
  }

 private:
  void place(Id track, Id slot) {
    const auto collides = [&](Id other) {
      return slots_[other] != none && slots_[other] % period_ == slot % period_;
    };
    while (std::ranges::any_of(shop_.tracks_of(shop_.tracks[track].rank), collides)) ++slot;
    slots_[track] = slot;
  }

  std::vector<Id> one_period(Id rank) const {
    std::vector<Id> tracks(shop_.tracks_of(rank).begin(), shop_.tracks_of(rank).end());
    std::ranges::sort(tracks, {}, [&](Id id) { return slots_[id] % period_; });
    return tracks;
  }

  const Shop& shop_;
  Id period_;
  std::vector<Id> slots_;  ///< By track.
};

/// The shortest in which rank 0 can do its passes, and hold a microbatch for the shortest round trips.
Id least_period(const Shop& shop) {
  Id lifetimes = 0;
  for (const Id chunk : ids(shop.vp)) {
    lifetimes += (2 * ((shop.pp * shop.vp) - stage_at(shop.placement, shop.pp, 0, chunk))) + 1;
  }
  return std::max(Shop::kinds * shop.vp, (lifetimes + shop.limit - 1) / shop.limit);
}

}  // namespace

Timed best_periodic(const Shop& shop, Allowance allowance, Random& random) {
  const Id least = least_period(shop);
  Timed best{{}, never};
  for (double spent = 0; spent < allowance.sweeps && best.makespan > allowance.goal;) {
    const Pattern pattern(shop, least + (random.below(4) == 0 ? random.below(2 + (least / 4)) : 0), random);
    spent += 0.25 * shop.vp / shop.microbatches;
    if (!pattern.fits()) continue;
    Rows rows = pattern.repeated();
    const double makespan = Slider(shop, rows).makespan();
    if (makespan < best.makespan) best = {std::move(rows), makespan};
    spent += 0.7;
  }
  return best;
}

}  // namespace pipevet::search
