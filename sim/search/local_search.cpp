#include "sim/search/local_search.h"

#include <algorithm>
#include <span>

namespace pipevet::search {

template <class Choose>
void LocalSearch::simulate(Choose choose) {
  std::ranges::fill(done_, 0);
  for (const Id id : ids(problem_.pp)) {
    ranks_[id] = {std::move(ranks_[id].row)};
    enqueue(id);
  }
  makespan_ = 0;
  while (!events_.empty()) {
    const Id id = events_.first();
    choose(id);
    Rank& rank = ranks_[id];
    QueuedPass& pass = rank.row[rank.next++];
    const Chain& chain = problem_.chains[pass.chain];
    rank.clock = std::max(rank.clock, arrival(pass.chain)) + problem_.cost(pass.chain, done_[pass.chain]);
    rank.held += chain.memory;
    const Id k = done_[pass.chain]++;
    ends_[problem_.pass(pass.chain, k)] = rank.clock;
    pass = {pass.chain, problem_.microbatches - 1 - k, rank.clock};
    makespan_ = std::max(makespan_, rank.clock);
    enqueue(id);
    if (chain.remote_consumer != none && ranks_[problem_.chains[chain.remote_consumer].rank].blocked) {
      enqueue(problem_.chains[chain.remote_consumer].rank);
    }
  }
  for (Rank& rank : ranks_) std::ranges::reverse(rank.row);
  std::swap(ends_, tails_);
  std::swap(problem_, reversed_);
  backwards_ = !backwards_;
}

LocalSearch::LocalSearch(const PlacedProblem& problem, const Rows& rows)
    : problem_(problem),
      reversed_(problem.reversed()),
      ranks_(problem.pp),
      done_(problem.chains.size()),
      ends_(problem.passes()),
      tails_(problem.passes()),
      events_(problem.pp) {
  for (const Id id : ids(problem.pp)) {
    ranks_[id].row.reserve(rows[id].size());
    for (const Id chain : rows[id]) ranks_[id].row.push_back({chain});
  }
  simulate([](Id /*rank*/) {});
}

void LocalSearch::scan(double temperature, double ceiling, Random& random) {
  const Id chains = PlacedProblem::kinds * problem_.vp;
  simulate([&](Id id) {
    Rank& rank = ranks_[id];
    const Id first = rank.row[rank.next].chain;
    const double end = events_.time();
    Id offset = random.below(chains);
    for (Id left = chains; left > 0; --left) {
      offset = offset + 1 == chains ? 0 : offset + 1;
      const Id chain = (id * chains) + offset;
      // A pass that could not start before the first one ends has nothing to gain.
      if (chain == first || !can_start(rank, chain) || arrival(chain) > end) continue;
      if (try_jump(rank, chain, temperature, ceiling, random)) return;
    }
  });
}

Rows LocalSearch::rows() const {
  Rows rows(ranks_.size());
  for (const Id id : ids(count(rows))) {
    rows[id].reserve(ranks_[id].row.size());
    for (const QueuedPass& pass : ranks_[id].row) rows[id].push_back(pass.chain);
    if (backwards_) std::ranges::reverse(rows[id]);
  }
  return rows;
}

void LocalSearch::enqueue(Id rank) {
  Rank& own = ranks_[rank];
  const Id chain = own.next == own.row.size() ? none : own.row[own.next].chain;
  const double end =
      chain == none ? never : std::max(own.clock, arrival(chain)) + problem_.cost(chain, done_[chain]);
  if (end != never || !own.blocked) events_.set(rank, end);
  own.blocked = end == never;
}

double LocalSearch::arrival(Id chain) const {
  const Id producer = problem_.chains[chain].remote_producer;
  if (producer == none) return 0;
  return done_[producer] > done_[chain] ? ends_[problem_.pass(producer, done_[chain])] + problem_.latency
                                        : never;
}

double LocalSearch::remote_tail(const QueuedPass& pass) const {
  const Id consumer = problem_.chains[pass.chain].remote_consumer;
  return consumer == none
             ? 0
             : problem_.latency + tails_[problem_.pass(consumer, problem_.microbatches - 1 - pass.k)];
}

bool LocalSearch::can_start(const Rank& rank, Id chain) const {
  const Chain& own = problem_.chains[chain];
  const auto is_met = [&](Id producer) { return producer == none || done_[producer] > done_[chain]; };
  return done_[chain] < problem_.microbatches && is_met(own.local_producers[0]) &&
         is_met(own.local_producers[1]) && rank.held + own.memory <= static_cast<int>(problem_.limit);
}

bool LocalSearch::try_jump(Rank& rank, Id chain, double temperature, double ceiling, Random& random) {
  const std::span<QueuedPass> queue = std::span(rank.row).subspan(rank.next);
  const double start = std::max(rank.clock, arrival(chain));
  if (start + queue[0].tail > ceiling) return false;

  Id distance = 0;
  for (int held = rank.held + problem_.chains[chain].memory; queue[distance].chain != chain; ++distance) {
    held += problem_.chains[queue[distance].chain].memory;
    if (std::cmp_greater(held, problem_.limit) || distance == longest_jump) return false;
  }
  double tail = distance + 1 < queue.size() ? queue[distance + 1].tail : 0;
  for (const Id i : std::views::reverse(ids(distance))) {
    shortened_[i] = tail = problem_.cost(queue[i].chain, queue[i].k) + std::max(tail, remote_tail(queue[i]));
  }

  const double end = start + problem_.cost(chain, done_[chain]);
  const double first_start = std::max(rank.clock, arrival(queue[0].chain));
  const double before = std::max(first_start + queue[0].tail, start + queue[distance].tail);
  const double after = std::max(end + remote_tail(queue[distance]), std::max(end, first_start) + tail);
  if (after > ceiling) return false;
  // Most jumps change nothing. Those must be neither all taken nor all refused, or the order stands still.
  const double draw = random.unit();
  if (after > before + (temperature * draw * draw * draw) ||
      (draw < 0.2 && after > before - (temperature / 1000))) {
    return false;
  }

  for (const Id i : ids(distance)) {
    queue[i].tail = tails_[problem_.pass(queue[i].chain, problem_.microbatches - 1 - queue[i].k)] =
        shortened_[i];
  }
  std::rotate(queue.begin(), queue.begin() + distance, queue.begin() + distance + 1);
  return true;
}

}  // namespace pipevet::search
