// Takes turns: it finds an order of passes for a feed, and then a better feed for that order.

#include "sim/search/feed.h"

#include <algorithm>

#include "sim/search/local_search.h"
#include "sim/search/torch_clock.h"

namespace pipevet::search {
namespace {

using Feed = std::vector<Id>;

PlacedProblem fed(PlacedProblem problem, const Feed& feed) {
  const std::vector<double> given = problem.factors;
  std::ranges::transform(feed, problem.factors.begin(), [&](Id mb) { return given[mb]; });
  return problem;
}

/// The lightest microbatches fill and drain the pipeline, and neighbours differ as little as they can.
Feed heaviest_in_the_middle(const std::vector<double>& factors) {
  Feed rising(ids(count(factors)).begin(), ids(count(factors)).end());
  std::ranges::stable_sort(rising, {}, [&](Id mb) { return factors[mb]; });
  Feed feed(rising.size());
  for (const Id i : ids(count(rising))) feed[i % 2 == 0 ? i / 2 : count(feed) - 1 - (i / 2)] = rising[i];
  return feed;
}

/// Where the search starts. Taking turns can end where neither the order nor the feed improves alone, so a
/// few microbatches are tried in every feed.
std::vector<Feed> first_feeds(const std::vector<double>& factors) {
  constexpr std::size_t few = 4;
  Feed feed(ids(count(factors)).begin(), ids(count(factors)).end());
  std::vector<Feed> feeds{feed};
  if (factors.size() > few) return {feed, heaviest_in_the_middle(factors)};
  while (std::ranges::next_permutation(feed).found) feeds.push_back(feed);
  return feeds;
}

/// Swaps microbatches in the feed of a result, and keeps each swap that does not lengthen it.
void improve_feed(const PlacedProblem& given, const Settings& settings, Result& result) {
  PlacedProblem problem = fed(given, result.feed);
  const Rows rows = problem.rows_of(result.order).value_or(Rows());
  TorchClock clock(problem, settings.runtime, settings.releases);
  const auto makespan = [&] {
    return settings.lowering == Lowering::ideal ? LocalSearch(problem, rows).makespan()
                                                : clock.time_of(rows).makespan;
  };
  const auto swap = [&](Id a, Id b) {
    std::swap(problem.factors[a], problem.factors[b]);
    std::swap(result.feed[a], result.feed[b]);
  };
  Random random(settings.seed);
  const auto tries = static_cast<Id>(std::clamp(4e6 / problem.passes(), 10.0, 5000.0) * settings.effort);
  for (Id tried = 0; tried < tries && !meets_bound(result.makespan, result.bound); ++tried) {
    const Id a = random.below(problem.microbatches);
    const Id b = random.below(problem.microbatches);
    swap(a, b);
    if (const double time = makespan(); time <= result.makespan) {
      result.makespan = time;
    } else {
      swap(a, b);
    }
  }
}

}  // namespace

Result search_with_feed(const std::vector<PlacementCase>& cases, const Settings& settings) {
  constexpr Id rounds_from_the_best = 2;
  const std::vector<Feed> starts = first_feeds(cases.front().problem.factors);
  const Id rounds = count(starts) + rounds_from_the_best;
  Result best{.order = {}, .makespan = never};
  for (Id round = 0; round < rounds && !meets_bound(best.makespan, best.bound); ++round) {
    const Feed feed = round < starts.size() ? starts.at(round) : best.feed;
    std::vector<PlacementCase> fed_cases = cases;
    for (PlacementCase& each : fed_cases) each.problem = fed(each.problem, feed);
    Settings own = settings;
    own.seed += round;
    Result found = search_population(fed_cases, own, 1.0 * round / rounds, (round + 1.0) / rounds);
    found.feed = feed;
    const auto placed = std::ranges::find(cases, found.placement,
                                          [](const PlacementCase& each) { return each.problem.placement; });
    improve_feed(placed->problem, own, found);
    if (found.makespan < best.makespan) best = std::move(found);
  }
  return best;
}

}  // namespace pipevet::search
