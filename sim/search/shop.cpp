#include "sim/search/shop.h"

#include <algorithm>

namespace pipevet::search {
namespace {

void connect(std::vector<Track>& tracks, Id from, Id to) {
  if (tracks[from].rank == tracks[to].rank) {
    *std::ranges::find(tracks[to].local_needs, none) = from;
  } else {
    tracks[to].remote_need = from;
    tracks[from].remote_user = to;
  }
}

}  // namespace

Shop::Shop(const Problem& problem, Placement stages_at)
    : placement(stages_at),
      pp(problem.pp),
      vp(problem.vp),
      microbatches(problem.microbatches),
      limit(problem.limit),
      latency(problem.latency),
      flow(std::size_t{kinds} * pp * vp) {
  const Id stages = pp * vp;
  for (const Id rank : ids(pp)) {
    for (const Id chunk : ids(vp)) {
      const Id stage = stage_at(placement, pp, rank, chunk);
      const StageCosts& costs = problem.stages[stage];
      tracks.insert(tracks.end(),
                    {{rank, costs.forward, +1}, {rank, costs.input, 0}, {rank, costs.weight, -1}});
      flow[stage] = track(rank, chunk, F);
      flow[(2 * stages) - 1 - stage] = track(rank, chunk, I);
      flow[(2 * stages) + stage] = track(rank, chunk, W);
    }
  }
  for (const Id i : ids(1, 2 * stages)) connect(tracks, flow[i - 1], flow[i]);
  for (const Id stage : ids(stages)) connect(tracks, flow[stage] + I, flow[stage] + W);
}

Shop Shop::reversed() const {
  Shop mirror = *this;
  for (Track& each : mirror.tracks) each = {each.rank, each.cost, -each.memory};
  for (const Id id : ids(count(tracks))) {
    for (const Id need : {tracks[id].remote_need, tracks[id].local_needs[0], tracks[id].local_needs[1]}) {
      if (need != none) connect(mirror.tracks, id, need);
    }
  }
  std::ranges::reverse(mirror.flow);
  return mirror;
}

double Shop::work_of(Id rank) const {
  double sum = 0;
  for (const Id id : tracks_of(rank)) sum += tracks[id].cost;
  return sum;
}

double Shop::mean_cost() const {
  double sum = 0;
  for (const Id rank : ids(pp)) sum += work_of(rank);
  return sum / count(tracks);
}

std::vector<double> Shop::earliest_starts(Id first) const {
  std::vector<double> starts(pass(0, first));
  for (const Id k : ids(first)) {
    for (const Id id : flow) {
      double& start = starts[pass(id, k)];
      const auto after = [&](Id need, Id mb, double delay) {
        if (need != none) start = std::max(start, starts[pass(need, mb)] + tracks[need].cost + delay);
      };
      after(tracks[id].remote_need, k, latency);
      for (const Id need : tracks[id].local_needs) after(need, k, 0);
      if (k > 0) after(id, k - 1, 0);
      if (tracks[id].memory > 0 && k >= limit) after(kind_of(id) == F ? id + W : id - W, k - limit, 0);
    }
  }
  return starts;
}

bool Shop::fits(const std::vector<Id>& row, int held) const {
  return std::ranges::all_of(row,
                             [&](Id id) { return (held += tracks[id].memory) <= static_cast<int>(limit); });
}

Order Shop::order_of(const Rows& rows) const {
  constexpr std::array actions{Action::F, Action::I, Action::W};
  Order order{.stages = pp * vp, .microbatches = microbatches};
  std::vector<Id> done(tracks.size());
  for (const std::vector<Id>& row : rows) {
    Row& cells = order.rows.emplace_back();
    cells.reserve(row.size());
    for (const Id id : row) cells.push_back(Action::of(actions.at(kind_of(id)), stage_of(id), done[id]++));
  }
  return order;
}

std::optional<Rows> Shop::rows_of(const Order& order) const {
  Rows rows(pp);
  for (const Id rank : ids(pp)) {
    for (const Action& action : order.rows[rank]) {
      const Id forward = flow[action.stage];
      if (tracks[forward].rank != rank) return std::nullopt;
      if (action.kind == Action::F) rows[rank].push_back(forward);
      if (action.is_backward()) rows[rank].push_back(forward + I);
      if (action.kind == Action::B || action.kind == Action::W) rows[rank].push_back(forward + W);
    }
    if (!fits(rows[rank])) return std::nullopt;
  }
  return rows;
}

}  // namespace pipevet::search
