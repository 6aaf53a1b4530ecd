#include "sim/search/greedy.h"

#include <algorithm>

#include "sim/search/agenda.h"

namespace pipevet::search {
namespace {

/// How a rank chooses its next pass: the ready one of the oldest microbatch, with these corrections.
/// Every policy gives a complete order within the limit.
struct Policy {
  double lead = 0;      ///< At 1, a pass counts as young as the microbatch that enters when it is due.
  double backward = 0;  ///< An I or a W counts this many microbatches older,
  double weight = 0;    ///< and a W the cube of this many younger again.
  double patience = 0;  ///< How long a rank idles for a more urgent pass, in mean passes.
  double share = 0;     ///< A stage holds at most this many times its fair share of the limit,
  double spare = 0;     ///< and this many activations more.
  double pace = 0;      ///< The least time between microbatches, over what work and memory demand.
};

struct Knob {
  double Policy::* value;
  double low;
  double high;
};

/// Patience and pace are off below 0.
constexpr std::array knobs{Knob{&Policy::lead, -0.5, 2},   Knob{&Policy::backward, -3, 3},
                           Knob{&Policy::weight, 0, 4},    Knob{&Policy::patience, -1, 1},
                           Knob{&Policy::share, 0.6, 1.3}, Knob{&Policy::spare, 0, 2},
                           Knob{&Policy::pace, -1, 1.2}};

Policy any_policy(Random& random) {
  Policy policy;
  for (const Knob& knob : knobs) policy.*knob.value = random.between(knob.low, knob.high);
  return policy;
}

Policy near(Policy policy, Random& random) {
  const double distance = random.unit();
  for (const Knob& knob : knobs) {
    if (random.below(3) != 0) continue;
    const double step = distance * distance * random.between(-0.5, 0.5) * (knob.high - knob.low);
    policy.*knob.value = std::clamp((policy.*knob.value) + step, knob.low, knob.high);
  }
  return policy;
}

class Dispatcher {
 public:
  Dispatcher(const Shop& shop, const Policy& policy)
      : shop_(shop),
        patience_(std::max(0.0, policy.patience) * shop.mean_cost()),
        queues_(shop.tracks.size()),
        ranks_(shop.pp, {.reserved = shop.vp}),
        ends_(shop.passes()),
        agenda_(shop.pp) {
    const std::vector<double> due = shop.earliest_starts(1);
    const auto lifetime = [&](Id f) { return due[f + Shop::W] + shop.tracks[f + Shop::W].cost - due[f]; };
    double most_held = std::numeric_limits<double>::min();  // A microbatch's lifetimes on the fullest rank.
    for (const Id rank : ids(shop.pp)) {
      double held = 0;
      for (const Id chunk : ids(shop.vp)) held += lifetime(shop.track(rank, chunk, Shop::F));
      most_held = std::max(most_held, held);
      interval_ = std::max({interval_, shop.work_of(rank), held / shop.limit});
    }
    interval_ *= std::max(0.0, policy.pace);

    const Id in_flight = std::min(shop.limit, 2 * shop.pp * shop.vp);
    for (const Id id : ids(count(queues_))) {
      Queue& queue = queues_[id];
      queue.youth = policy.lead * in_flight * (due[id] / most_held);
      if (Shop::kind_of(id) == Shop::F) {
        queue.most = static_cast<Id>((policy.share * shop.limit * (lifetime(id) / most_held)) + policy.spare);
      } else {
        queue.youth -= policy.backward;
      }
      if (Shop::kind_of(id) == Shop::W) queue.youth += policy.weight * policy.weight * policy.weight;
    }
  }

  Timed run() && {
    Timed result{Rows(shop_.pp)};
    for (std::vector<Id>& row : result.rows) row.reserve(shop_.passes() / shop_.pp);
    for (choose(0); !agenda_.empty();) {
      const Id rank = agenda_.first();
      const Id id = ranks_[rank].choice;
      take(id);
      result.rows[rank].push_back(id);
      result.makespan = std::max(result.makespan, ranks_[rank].clock);
      choose(rank);
      const Id user = shop_.tracks[id].remote_user;
      if (user != none && queues_[user].done + 1 == queues_[id].done) choose(shop_.tracks[user].rank);
    }
    return result;
  }

 private:
  struct Queue {
    Id done = 0;
    Id most = 0;  ///< Of forwards whose W is not done.
    double youth = 0;
    double start = never;  ///< Of its next pass.
  };
  struct Rank {
    double clock = 0;
    /// The activations held, and one for each chunk that holds none. So the oldest microbatch always fits.
    Id reserved = 0;
    Id choice = none;
  };

  Id held(Id forward) const { return queues_[forward].done - queues_[forward + Shop::W].done; }

  double start_of(Id id) const {
    const Track& track = shop_.tracks[id];
    const Rank& rank = ranks_[track.rank];
    const Id k = queues_[id].done;
    const auto lacks = [&](Id need) { return need != none && queues_[need].done <= k; };
    if (k == shop_.microbatches || lacks(track.remote_need) || lacks(track.local_needs[0])) return never;
    if (track.memory > 0 && held(id) > 0 && (held(id) >= queues_[id].most || rank.reserved == shop_.limit)) {
      return never;
    }
    return std::max({rank.clock, arrival(id), id == 0 ? k * interval_ : 0});
  }

  double arrival(Id id) const {
    const Id need = shop_.tracks[id].remote_need;
    return need == none ? 0 : ends_[shop_.pass(need, queues_[id].done)] + shop_.latency;
  }

  void choose(Id rank) {
    double deadline = never;
    for (const Id id : shop_.tracks_of(rank)) {
      queues_[id].start = start_of(id);
      deadline = std::min(deadline, queues_[id].start + patience_);
    }
    double oldest = never;
    for (const Id id : shop_.tracks_of(rank)) {
      const Queue& queue = queues_[id];
      if (queue.start > deadline || queue.done + queue.youth >= oldest) continue;
      oldest = queue.done + queue.youth;
      ranks_[rank].choice = id;
    }
    agenda_.set(rank, deadline);
  }

  /// The pace only steers the choices. A pass runs as early as it can.
  void take(Id id) {
    Rank& rank = ranks_[shop_.tracks[id].rank];
    rank.clock = std::max(rank.clock, arrival(id)) + shop_.tracks[id].cost;
    const Id forward = id - Shop::kind_of(id);
    rank.reserved -= std::max<Id>(1, held(forward));
    ends_[shop_.pass(id, queues_[id].done++)] = rank.clock;
    rank.reserved += std::max<Id>(1, held(forward));
  }

  const Shop& shop_;
  double patience_;
  double interval_ = 0;
  std::vector<Queue> queues_;
  std::vector<Rank> ranks_;
  std::vector<double> ends_;
  Agenda agenda_;
};

}  // namespace

Timed best_greedy(const Shop& shop, Allowance allowance, Random& random) {
  Policy chosen = any_policy(random);
  Timed best = Dispatcher(shop, chosen).run();
  for (Id tried = 1; tried < allowance.sweeps && best.makespan > allowance.goal; ++tried) {
    const Policy policy = tried < allowance.sweeps / 2 ? any_policy(random) : near(chosen, random);
    Timed order = Dispatcher(shop, policy).run();
    if (order.makespan > best.makespan) continue;
    best = std::move(order);
    chosen = policy;
  }
  return best;
}

}  // namespace pipevet::search
