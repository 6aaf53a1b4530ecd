#include "sim/search/greedy.h"

#include <algorithm>

#include "sim/search/event_queue.h"

namespace pipevet::search {
namespace {

/// How a rank chooses its next pass: the ready one of the oldest microbatch, with these corrections.
/// Every policy gives a complete order within the limit.
struct Policy {
  /// How much to favour passes that come early on a microbatch's way. At 1, a pass counts as young as the
  /// microbatch that enters the pipeline when the pass is due.
  double lead = 0;
  double backward = 0;  ///< How many microbatches older an I or a W counts.
  double weight = 0;    ///< The cube root of how many microbatches younger a W counts than its I.
  double patience = 0;  ///< How long a rank may idle for a more urgent pass, in multiples of the mean cost.
  /// The most activations that a stage holds, as a multiple of its fair share of the limit.
  double share = 0;
  double spare = 0;  ///< How many activations a stage may hold beyond that share.
  double pace = 0;   ///< The least time between microbatches, as a multiple of what work and memory demand.
};

/// A field of Policy, and the range from which it is drawn.
struct Parameter {
  double Policy::* value;
  double low;
  double high;
};

/// A patience or a pace below 0 is switched off.
constexpr std::array parameters{Parameter{&Policy::lead, -0.5, 2},   Parameter{&Policy::backward, -3, 3},
                                Parameter{&Policy::weight, 0, 4},    Parameter{&Policy::patience, -1, 1},
                                Parameter{&Policy::share, 0.6, 1.3}, Parameter{&Policy::spare, 0, 2},
                                Parameter{&Policy::pace, -1, 1.2}};

Policy any_policy(Random& random) {
  Policy policy;
  for (const Parameter& parameter : parameters)
    policy.*parameter.value = random.between(parameter.low, parameter.high);
  return policy;
}

Policy near(Policy policy, Random& random) {
  const double distance = random.unit();
  for (const Parameter& parameter : parameters) {
    if (random.below(3) != 0) continue;
    const double step = distance * distance * random.between(-0.5, 0.5) * (parameter.high - parameter.low);
    policy.*parameter.value = std::clamp((policy.*parameter.value) + step, parameter.low, parameter.high);
  }
  return policy;
}

/// Builds one order by running all ranks in the order of time under a policy.
class Dispatcher {
 public:
  Dispatcher(const PlacedProblem& problem, const Policy& policy)
      : problem_(problem),
        patience_(std::max(0.0, policy.patience) * problem.mean_cost()),
        states_(problem.chains.size()),
        ranks_(problem.pp, {.reserved = problem.vp}),
        ends_(problem.passes()),
        events_(problem.pp) {
    const std::vector<double> due = problem.earliest_starts(1);
    const auto lifetime = [&](Id f) {
      return due[f + PlacedProblem::W] + problem.chains[f + PlacedProblem::W].cost - due[f];
    };
    // The sum of the lifetimes of one microbatch's activations, on the fullest rank.
    double most_held = std::numeric_limits<double>::min();
    for (const Id rank : ids(problem.pp)) {
      double held = 0;
      for (const Id chunk : ids(problem.vp)) held += lifetime(problem.chain(rank, chunk, PlacedProblem::F));
      most_held = std::max(most_held, held);
      interval_ = std::max({interval_, problem.work_of(rank), held / problem.limit});
    }
    interval_ *= std::max(0.0, policy.pace);

    const Id in_flight = std::min(problem.limit, 2 * problem.pp * problem.vp);
    for (const Id id : ids(count(states_))) {
      ChainState& state = states_[id];
      state.age_offset = policy.lead * in_flight * (due[id] / most_held);
      if (PlacedProblem::kind_of(id) == PlacedProblem::F) {
        state.most =
            static_cast<Id>((policy.share * problem.limit * (lifetime(id) / most_held)) + policy.spare);
      } else {
        state.age_offset -= policy.backward;
      }
      if (PlacedProblem::kind_of(id) == PlacedProblem::W)
        state.age_offset += policy.weight * policy.weight * policy.weight;
    }
  }

  TimedOrder run() && {
    TimedOrder result{Rows(problem_.pp)};
    for (std::vector<Id>& row : result.rows) row.reserve(problem_.passes() / problem_.pp);
    for (choose(0); !events_.empty();) {
      const Id rank = events_.first();
      const Id id = ranks_[rank].choice;
      take(id);
      result.rows[rank].push_back(id);
      result.makespan = std::max(result.makespan, ranks_[rank].clock);
      choose(rank);
      const Id consumer = problem_.chains[id].remote_consumer;
      if (consumer != none && states_[consumer].done + 1 == states_[id].done)
        choose(problem_.chains[consumer].rank);
    }
    return result;
  }

 private:
  struct ChainState {
    Id done = 0;            ///< How many of the chain's passes have run.
    Id most = 0;            ///< For a chain of F, the most of its activations that the rank may hold.
    double age_offset = 0;  ///< How many microbatches younger the chain's passes count.
    double start = never;   ///< When the chain's next pass could start.
  };
  struct Rank {
    double clock = 0;
    /// The number of activations held, plus one for each chunk that holds none, so that the oldest microbatch
    /// always fits.
    Id reserved = 0;
    Id choice = none;
  };

  Id held(Id forward) const { return states_[forward].done - states_[forward + PlacedProblem::W].done; }

  double start_of(Id id) const {
    const Chain& chain = problem_.chains[id];
    const Rank& rank = ranks_[chain.rank];
    const Id k = states_[id].done;
    const auto lacks = [&](Id producer) { return producer != none && states_[producer].done <= k; };
    if (k == problem_.microbatches || lacks(chain.remote_producer) || lacks(chain.local_producers[0]))
      return never;
    if (chain.memory > 0 && held(id) > 0 &&
        (held(id) >= states_[id].most || rank.reserved == problem_.limit)) {
      return never;
    }
    return std::max({rank.clock, arrival(id), id == 0 ? k * interval_ : 0});
  }

  double arrival(Id id) const {
    const Id producer = problem_.chains[id].remote_producer;
    return producer == none ? 0 : ends_[problem_.pass(producer, states_[id].done)] + problem_.latency;
  }

  void choose(Id rank) {
    double deadline = never;
    for (const Id id : problem_.chains_of(rank)) {
      states_[id].start = start_of(id);
      deadline = std::min(deadline, states_[id].start + patience_);
    }
    double oldest = never;
    for (const Id id : problem_.chains_of(rank)) {
      const ChainState& state = states_[id];
      if (state.start > deadline || state.done + state.age_offset >= oldest) continue;
      oldest = state.done + state.age_offset;
      ranks_[rank].choice = id;
    }
    events_.set(rank, deadline);
  }

  /// Runs the next pass of a chain as early as it can. The pace only steers the choices.
  void take(Id id) {
    Rank& rank = ranks_[problem_.chains[id].rank];
    rank.clock = std::max(rank.clock, arrival(id)) + problem_.cost(id, states_[id].done);
    const Id forward = id - PlacedProblem::kind_of(id);
    rank.reserved -= std::max<Id>(1, held(forward));
    ends_[problem_.pass(id, states_[id].done++)] = rank.clock;
    rank.reserved += std::max<Id>(1, held(forward));
  }

  const PlacedProblem& problem_;
  double patience_;
  double interval_ = 0;
  std::vector<ChainState> states_;
  std::vector<Rank> ranks_;
  std::vector<double> ends_;
  EventQueue events_;
};

}  // namespace

TimedOrder best_greedy(const PlacedProblem& problem, Budget budget, Random& random) {
  Policy chosen = any_policy(random);
  TimedOrder best = Dispatcher(problem, chosen).run();
  for (Id tried = 1; tried < budget.scans && best.makespan > budget.goal; ++tried) {
    const Policy policy = tried < budget.scans / 2 ? any_policy(random) : near(chosen, random);
    TimedOrder order = Dispatcher(problem, policy).run();
    if (order.makespan > best.makespan) continue;
    best = std::move(order);
    chosen = policy;
  }
  return best;
}

}  // namespace pipevet::search
