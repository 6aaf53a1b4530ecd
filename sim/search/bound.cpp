#include "sim/search/bound.h"

#include <algorithm>
#include <queue>

#include "sim/engine/timeline.h"

namespace pipevet::search {
namespace {

class Bounds {
 public:
  explicit Bounds(const Shop& shop)
      : shop_(shop),
        heads_(shop.earliest_starts(shop.microbatches)),
        tails_(shop.reversed().earliest_starts(shop.microbatches)) {}

  double of_rank(Id rank) const { return std::max({by_interruption(rank), by_ramps(rank), by_memory(rank)}); }

 private:
  /// The least time before a pass, and after it.
  double head(Id track, Id k) const { return heads_[shop_.pass(track, k)]; }
  double tail(Id track, Id k) const { return tails_[shop_.pass(track, shop_.microbatches - 1 - k)]; }
  double cost(Id rank, Id chunk, Shop::Kind kind) const {
    return shop_.tracks[shop_.track(rank, chunk, kind)].cost;
  }

  /// Jackson's rule, which is best for a rank alone that may interrupt a pass: run the longest tail.
  double by_interruption(Id rank) const {
    struct Job {
      double tail;
      double head;
      double left;
      bool operator<(const Job& other) const { return tail < other.tail; }
    };
    std::vector<Job> jobs;
    for (const Id id : shop_.tracks_of(rank)) {
      for (const Id k : ids(shop_.microbatches)) {
        jobs.push_back({tail(id, k), head(id, k), shop_.tracks[id].cost});
      }
    }
    std::ranges::sort(jobs, {}, &Job::head);
    jobs.push_back({0, never, 0});

    std::priority_queue<Job> ready;
    double now = 0;
    double end = 0;
    for (const Job& arrival : jobs) {
      while (!ready.empty() && now < arrival.head) {
        Job job = ready.top();
        ready.pop();
        const double done = now + job.left;
        now = std::min(done, arrival.head);
        job.left = done - now;
        end = std::max(end, now + job.tail);
        if (job.left > 0) ready.push(job);
      }
      now = arrival.head;
      ready.push(arrival);
    }
    return end;
  }

  /// A stretch at one end of the step, and the most work that a rank can put into it.
  struct Ramp {
    double length = 0;
    double work = 0;

    double idle() const { return length - work; }
  };

  /// Before chunk c's first I, and after its last F, the limit leaves a rank little to do. In the first
  /// stretch chunks up to c free nothing, so a microbatch that gets to chunk j holds j + 1 activations, and
  /// one that passes c holds c + 1 for all its work in later chunks. The second stretch is much the same.
  double by_ramps(Id rank) const {
    double later = shop_.work_of(rank);  // One microbatch in the chunks after the current one.
    double most_weight = 0;
    for (const Id c : ids(shop_.vp)) most_weight = std::max(most_weight, cost(rank, c, Shop::W));
    const double total = later * shop_.microbatches;

    std::vector<Ramp> ups{{head(shop_.track(rank, 0, Shop::F), 0)}};
    std::vector<Ramp> downs;
    // The work of one microbatch in the chunks so far, and the most that one activation can stand for.
    double forwards = 0;
    double backwards = 0;
    double best_forward = 0;
    double best_backward = most_weight;
    for (const Id c : ids(shop_.vp)) {
      const double backward = cost(rank, c, Shop::I) + cost(rank, c, Shop::W);
      forwards += cost(rank, c, Shop::F);
      backwards += backward;
      later -= cost(rank, c, Shop::F) + backward;
      best_forward = std::max(best_forward, forwards / (c + 1));
      best_backward = std::max(best_backward, backward);
      ups.push_back({head(shop_.track(rank, c, Shop::I), 0),
                     shop_.limit * std::max(best_forward, (forwards + later) / (c + 1))});
      downs.push_back({tail(shop_.track(rank, c, Shop::F), shop_.microbatches - 1),
                       shop_.limit * std::max(best_backward, (backwards + later) / (c + 1))});
    }
    double idle = 0;
    for (const Ramp& up : ups) {
      for (const Ramp& down : downs) {
        // If some work fits into neither, it parts the two, and their idle times add up.
        const bool apart = (up.work + down.work) * (1 + rounding) < total;
        idle = std::max({idle, up.idle(), down.idle(), apart ? up.idle() + down.idle() : 0});
      }
    }
    return total + idle;
  }

  /// Each activation lives for at least a round trip. The places for them fill and empty one by one.
  double by_memory(Id rank) const {
    double lifetimes = 0;
    double forward = never;
    double weight = never;
    for (const Id c : ids(shop_.vp)) {
      lifetimes += head(shop_.track(rank, c, Shop::W), 0) + cost(rank, c, Shop::W) -
                   head(shop_.track(rank, c, Shop::F), 0);
      forward = std::min(forward, cost(rank, c, Shop::F));
      weight = std::min(weight, cost(rank, c, Shop::W));
    }
    double least = never;
    for (const Id places : ids(1, shop_.limit + 1)) {
      least = std::min(least,
                       (lifetimes * shop_.microbatches / places) + ((places - 1) * (forward + weight) / 2));
    }
    return head(shop_.track(rank, 0, Shop::F), 0) + least;
  }

  const Shop& shop_;
  std::vector<double> heads_;
  std::vector<double> tails_;
};

}  // namespace

double lower_bound(const Shop& shop) {
  const Bounds bounds(shop);
  double bound = 0;
  for (const Id rank : ids(shop.pp)) bound = std::max(bound, bounds.of_rank(rank));
  return bound;
}

}  // namespace pipevet::search
