#include "sim/search/bound.h"

#include <algorithm>
#include <numeric>
#include <queue>

#include "sim/engine/timeline.h"

namespace pipevet::search {
namespace {

class Bounds {
 public:
  explicit Bounds(const PlacedProblem& problem)
      : problem_(problem),
        heads_(problem.earliest_starts(problem.microbatches)),
        tails_(problem.reversed().earliest_starts(problem.microbatches)) {}

  double of_rank(Id rank) const { return std::max({by_interruption(rank), by_ramps(rank), by_memory(rank)}); }

 private:
  /// The least time from the start of the training step to the start of a chain's k-th pass.
  double head(Id chain, Id k) const { return heads_[problem_.pass(chain, k)]; }
  /// The least time from the end of a chain's k-th pass to the end of the training step.
  double tail(Id chain, Id k) const { return tails_[problem_.pass(chain, problem_.microbatches - 1 - k)]; }
  double cost(Id rank, Id chunk, PlacedProblem::Kind kind) const {
    return problem_.chains[problem_.chain(rank, chunk, kind)].cost;
  }

  /// The bound from Jackson's rule, which is optimal for a rank alone that may interrupt a pass: always run
  /// the pass with the longest tail.
  double by_interruption(Id rank) const {
    struct PendingPass {
      double tail;
      double head;
      double left;
      bool operator<(const PendingPass& other) const { return tail < other.tail; }
    };
    std::vector<PendingPass> passes;
    for (const Id id : problem_.chains_of(rank)) {
      for (const Id k : ids(problem_.microbatches)) {
        passes.push_back({tail(id, k), head(id, k), problem_.chains[id].cost});
      }
    }
    std::ranges::sort(passes, {}, &PendingPass::head);
    passes.push_back({0, never, 0});

    std::priority_queue<PendingPass> ready;
    double now = 0;
    double end = 0;
    for (const PendingPass& arrival : passes) {
      while (!ready.empty() && now < arrival.head) {
        PendingPass pass = ready.top();
        ready.pop();
        const double done = now + pass.left;
        now = std::min(done, arrival.head);
        pass.left = done - now;
        end = std::max(end, now + pass.tail);
        if (pass.left > 0) ready.push(pass);
      }
      now = arrival.head;
      ready.push(arrival);
    }
    return end;
  }

  /// A stretch at one end of the training step, and the most work that a rank can put into it.
  struct Ramp {
    double length = 0;
    double work = 0;

    double idle() const { return length - work; }
  };

  /// The bound from the warm-up and the cool-down. Before chunk c's first I, and after its last F, the limit
  /// leaves a rank little to do. In the first stretch chunks up to c free nothing, so a microbatch that gets
  /// to chunk j holds j + 1 activations, and one that passes c holds c + 1 for all its work in later chunks.
  /// The second stretch is much the same.
  double by_ramps(Id rank) const {
    double later = problem_.work_of(rank);  // The work of one microbatch in the chunks after the current one.
    double most_weight = 0;
    for (const Id c : ids(problem_.vp)) most_weight = std::max(most_weight, cost(rank, c, PlacedProblem::W));
    const double total = later * problem_.microbatches;

    std::vector<Ramp> ups{{head(problem_.chain(rank, 0, PlacedProblem::F), 0)}};
    std::vector<Ramp> downs;
    // The work of one microbatch in the chunks so far, and the most that one activation can stand for.
    double forwards = 0;
    double backwards = 0;
    double best_forward = 0;
    double best_backward = most_weight;
    for (const Id c : ids(problem_.vp)) {
      const double backward = cost(rank, c, PlacedProblem::I) + cost(rank, c, PlacedProblem::W);
      forwards += cost(rank, c, PlacedProblem::F);
      backwards += backward;
      later -= cost(rank, c, PlacedProblem::F) + backward;
      best_forward = std::max(best_forward, forwards / (c + 1));
      best_backward = std::max(best_backward, backward);
      ups.push_back({head(problem_.chain(rank, c, PlacedProblem::I), 0),
                     problem_.limit * std::max(best_forward, (forwards + later) / (c + 1))});
      downs.push_back({tail(problem_.chain(rank, c, PlacedProblem::F), problem_.microbatches - 1),
                       problem_.limit * std::max(best_backward, (backwards + later) / (c + 1))});
    }
    double idle = 0;
    for (const Ramp& up : ups) {
      for (const Ramp& down : downs) {
        // If some work fits into neither stretch, it lies between the two, and their idle times add up.
        const bool apart = (up.work + down.work) * (1 + rounding) < total;
        idle = std::max({idle, up.idle(), down.idle(), apart ? up.idle() + down.idle() : 0});
      }
    }
    return total + idle;
  }

  /// The bound from memory over time. Each activation lives for at least a round trip, and the rank takes and
  /// releases them one by one.
  double by_memory(Id rank) const {
    double lifetimes = 0;
    double forward = never;
    double weight = never;
    for (const Id c : ids(problem_.vp)) {
      lifetimes += head(problem_.chain(rank, c, PlacedProblem::W), 0) + cost(rank, c, PlacedProblem::W) -
                   head(problem_.chain(rank, c, PlacedProblem::F), 0);
      forward = std::min(forward, cost(rank, c, PlacedProblem::F));
      weight = std::min(weight, cost(rank, c, PlacedProblem::W));
    }
    double least = never;
    for (const Id in_flight : ids(1, problem_.limit + 1)) {
      least = std::min(least, (lifetimes * problem_.microbatches / in_flight) +
                                  ((in_flight - 1) * (forward + weight) / 2));
    }
    return head(problem_.chain(rank, 0, PlacedProblem::F), 0) + least;
  }

  const PlacedProblem& problem_;
  std::vector<double> heads_;
  std::vector<double> tails_;
};

/// The problem with every microbatch at this factor.
PlacedProblem all_alike(PlacedProblem problem, double factor) {
  for (Chain& chain : problem.chains) chain.cost *= factor;
  std::ranges::fill(problem.factors, 1);
  return problem;
}

}  // namespace

/// Unequal microbatches, in whatever order, take no less than if all were the lightest, or than the heaviest
/// alone. And a rank has all their work to do, once the first has reached it.
double lower_bound(const PlacedProblem& problem) {
  const auto [least, most] = std::ranges::minmax(problem.factors);
  const PlacedProblem lightest = all_alike(problem, least);
  const Bounds bounds(lightest);
  double bound = 0;
  for (const Id rank : ids(problem.pp)) bound = std::max(bound, bounds.of_rank(rank));
  if (least == most) return bound;

  const PlacedProblem heaviest = all_alike(problem, most);
  const std::vector<double> alone = heaviest.earliest_starts(1);
  for (const Id chain : ids(count(alone))) bound = std::max(bound, alone[chain] + heaviest.cost(chain, 0));
  const std::vector<double> first = lightest.earliest_starts(1);
  const double all = std::reduce(problem.factors.begin(), problem.factors.end());
  for (const Id rank : ids(problem.pp)) {
    bound = std::max(bound, first[problem.chain(rank, 0, PlacedProblem::F)] + (all * problem.work_of(rank)));
  }
  return bound;
}

}  // namespace pipevet::search
