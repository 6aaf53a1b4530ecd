#include "sim/search/problem.h"

#include <algorithm>

namespace pipevet::search {
namespace {

void connect(std::vector<Chain>& chains, Id from, Id to) {
  if (chains[from].rank == chains[to].rank) {
    *std::ranges::find(chains[to].local_producers, none) = from;
  } else {
    chains[to].remote_producer = from;
    chains[from].remote_consumer = to;
  }
}

}  // namespace

PlacedProblem::PlacedProblem(const Problem& problem, Placement chosen)
    : placement(chosen),
      pp(problem.pp),
      vp(problem.vp),
      microbatches(problem.microbatches),
      limit(problem.limit),
      latency(problem.latency),
      factors(problem.factors),
      flow(std::size_t{kinds} * pp * vp) {
  factors.resize(microbatches, 1);
  const Id stages = pp * vp;
  for (const Id rank : ids(pp)) {
    for (const Id chunk : ids(vp)) {
      const Id stage = stage_at(placement, pp, rank, chunk);
      const StageCosts& costs = problem.stages[stage];
      chains.insert(chains.end(),
                    {{rank, costs.forward, +1}, {rank, costs.input, 0}, {rank, costs.weight, -1}});
      flow[stage] = chain(rank, chunk, F);
      flow[(2 * stages) - 1 - stage] = chain(rank, chunk, I);
      flow[(2 * stages) + stage] = chain(rank, chunk, W);
    }
  }
  for (const Id i : ids(1, 2 * stages)) connect(chains, flow[i - 1], flow[i]);
  for (const Id stage : ids(stages)) connect(chains, flow[stage] + I, flow[stage] + W);
}

PlacedProblem PlacedProblem::reversed() const {
  PlacedProblem mirror = *this;
  for (Chain& each : mirror.chains) each = {each.rank, each.cost, -each.memory};
  for (const Id id : ids(count(chains))) {
    for (const Id producer :
         {chains[id].remote_producer, chains[id].local_producers[0], chains[id].local_producers[1]}) {
      if (producer != none) connect(mirror.chains, id, producer);
    }
  }
  std::ranges::reverse(mirror.flow);
  std::ranges::reverse(mirror.factors);
  return mirror;
}

double PlacedProblem::work_of(Id rank) const {
  double sum = 0;
  for (const Id id : chains_of(rank)) sum += chains[id].cost;
  return sum;
}

double PlacedProblem::mean_cost() const {
  double sum = 0;
  for (const Id rank : ids(pp)) sum += work_of(rank);
  return sum / count(chains);
}

std::vector<double> PlacedProblem::earliest_starts(Id first) const {
  std::vector<double> starts(pass(0, first));
  for (const Id k : ids(first)) {
    for (const Id id : flow) {
      double& start = starts[pass(id, k)];
      const auto after = [&](Id producer, Id mb, double delay) {
        if (producer != none)
          start = std::max(start, starts[pass(producer, mb)] + cost(producer, mb) + delay);
      };
      after(chains[id].remote_producer, k, latency);
      for (const Id producer : chains[id].local_producers) after(producer, k, 0);
      if (k > 0) after(id, k - 1, 0);
      if (chains[id].memory > 0 && k >= limit) after(kind_of(id) == F ? id + W : id - W, k - limit, 0);
    }
  }
  return starts;
}

bool PlacedProblem::fits(const std::vector<Id>& row, int held) const {
  return std::ranges::all_of(row,
                             [&](Id id) { return std::cmp_less_equal(held += chains[id].memory, limit); });
}

Order PlacedProblem::order_of(const Rows& rows) const {
  constexpr std::array actions{Action::F, Action::I, Action::W};
  Order order{.stages = pp * vp, .microbatches = microbatches};
  std::vector<Id> done(chains.size());
  for (const std::vector<Id>& row : rows) {
    Row& cells = order.rows.emplace_back();
    cells.reserve(row.size());
    for (const Id id : row) cells.push_back(Action::of(actions.at(kind_of(id)), stage_of(id), done[id]++));
  }
  return order;
}

std::optional<Rows> PlacedProblem::rows_of(const Order& order) const {
  Rows rows(pp);
  for (const Id rank : ids(pp)) {
    for (const Action& action : order.rows[rank]) {
      const Id forward = flow[action.stage];
      if (chains[forward].rank != rank) return std::nullopt;
      if (action.kind == Action::F) rows[rank].push_back(forward);
      if (action.is_backward()) rows[rank].push_back(forward + I);
      if (action.kind == Action::B || action.kind == Action::W) rows[rank].push_back(forward + W);
    }
    if (!fits(rows[rank])) return std::nullopt;
  }
  return rows;
}

}  // namespace pipevet::search
