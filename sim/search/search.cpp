#include "sim/search/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "sim/parallel.h"
#include "sim/search/bound.h"
#include "sim/search/feed.h"

namespace pipevet::search {
namespace {

/// The least feasible limit: a rank holds all its chunks of a microbatch before it can free any.
Id least_limit(const Problem& problem) { return problem.vp; }

std::vector<PlacementCase> placement_cases(const Problem& problem, const Settings& settings) {
  std::vector<PlacementCase> cases;
  for (const Placement placement : {Placement::looped, Placement::v}) {
    const bool repeats = placement == Placement::v && (problem.vp == 1 || problem.pp == 1);
    if (settings.placement ? placement == settings.placement : !repeats) {
      cases.push_back({{problem, placement}});
    }
  }
  for_each_in_parallel(count(cases), settings.threads,
                       [&](Id i) { cases[i].bound = lower_bound(cases[i].problem); });
  return cases;
}

/// The least limit at which the lower bound is still `bound`, as it is at the problem's own limit.
Id least_sufficient_limit(Problem problem, const Settings& settings, double bound) {
  const Id given = problem.limit;
  const auto is_slower = [&](Id limit) {
    problem.limit = limit;
    return !meets_bound(bound_of(placement_cases(problem, settings)), bound);
  };
  if (given == least_limit(problem) || is_slower(given - 1)) return given;
  return *std::ranges::partition_point(ids(least_limit(problem), given), is_slower);
}

}  // namespace

void check_size(const Request& sizes) {
  const std::uint64_t stages = std::uint64_t{sizes.pp} * sizes.vp;
  limits::pipeline_ranks.check(sizes.pp);
  limits::search_chunks.check(sizes.vp);
  limits::search_forwards.check(stages * sizes.microbatches);
  limits::check_pipeline(stages, sizes.microbatches);
}

Problem problem_of(const Request& sizes, const CostTable& costs, Id limit) {
  Problem problem{sizes.pp, sizes.vp, sizes.microbatches, limit, costs.latency()};
  for (const Id stage : ids(sizes.pp * sizes.vp)) {
    problem.stages.push_back(
        {costs.of_stage(Op::F, stage), costs.of_stage(Op::I, stage), costs.of_stage(Op::W, stage)});
  }
  for (const Id mb : ids(sizes.microbatches)) problem.factors.push_back(costs.factor_of(mb));
  if (std::ranges::count(problem.factors, 1.0) == std::ssize(problem.factors)) problem.factors.clear();
  return problem;
}

std::vector<Finding> ignored_cost_warnings(const CostTable& costs, Id stages, Lowering lowering) {
  bool fuses = false;
  bool has_bookkeeping = false;
  for (const Id stage : ids(stages)) {
    const auto cost = [&](Op op) { return costs.of_stage(op, stage); };
    fuses = fuses || cost(Op::FB) >= 0 || !meets_bound(cost(Op::I) + cost(Op::W), cost(Op::B));
    has_bookkeeping = has_bookkeeping || cost(Op::reduce_grad) + cost(Op::unshard) + cost(Op::reshard) > 0;
  }
  std::vector<Finding> warnings;
  if (fuses) {
    warnings.push_back({.rule = Rule::ignored_input,
                        .severity = Severity::warning,
                        .message = "the search and its bound are for F, I and W apart, so a schedule with a "
                                   "cheaper B or FB may be faster",
                        .hint = "`pipevet compare` sets the order beside the built-in schedules"});
  }
  if (has_bookkeeping && lowering != Lowering::ideal) {
    warnings.push_back({Rule::ignored_input, Severity::warning,
                        "reduce_grad, unshard and reshard are timed, but do not steer the search"});
  }
  return warnings;
}

std::optional<Finding> limit_refusal(const Problem& problem) {
  const Id least = least_limit(problem);
  if (problem.limit >= least) return std::nullopt;
  return Finding{
      .message = fmt::format("no order stays within {}: the least feasible limit is {}, one for each "
                             "stage of a rank",
                             plural(problem.limit, "activation"), least),
      .hint = fmt::format("it works with `--max-activations {}`", least)};
}

Result find_order(Problem problem, const Settings& settings) {
  problem.limit = std::min(problem.limit, problem.vp * problem.microbatches);
  const std::vector<PlacementCase> cases = placement_cases(problem, settings);
  if (!problem.factors.empty()) return search_with_feed(cases, settings);
  const double bound = bound_of(cases);

  // Memory that would buy no time is left free, if a short search can do without it.
  constexpr double short_search = 0.2;
  const Id limit = std::exchange(problem.limit, least_sufficient_limit(problem, settings, bound));
  if (problem.limit == limit) return search_population(cases, settings, 0, 1);
  Result best = search_population(placement_cases(problem, settings), settings, 0, short_search);
  if (!meets_bound(best.makespan, bound)) {
    Result at_given_limit = search_population(cases, settings, short_search, 1);
    if (!meets_bound(best.makespan, at_given_limit.makespan)) best = std::move(at_given_limit);
  }
  best.bound = bound;
  return best;
}

}  // namespace pipevet::search
