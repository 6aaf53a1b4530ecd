#include "tools/api/search.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/lowering/lowering.h"

namespace pipevet::app {

SearchResult find_order(const SearchRequest& request) {
  const SearchOptions& options = request.options;
  const bool sensible = options.effort >= 0.01 && options.effort <= 1000;
  if (!sensible) throw InvalidInput("--effort takes a number from 0.01 to 1000");
  if (request.pp == 0 || request.vp == 0 || request.microbatches == 0) {
    throw InvalidInput("--pp, --vp and --microbatches take whole numbers from 1 up");
  }
  const Request sizes{.pp = request.pp, .vp = request.vp, .microbatches = request.microbatches};
  search::check_size(sizes);
  const CostTable costs(request.costs, sizes.pp * sizes.vp);
  const search::Problem problem = search::problem_of(sizes, costs, options.max_activations);

  const auto input = std::make_shared<Input>(Input{
      {.pp = request.pp, .vp = request.vp, .microbatches = request.microbatches, .releases = {request.torch}},
      InputKind::schedule});
  std::vector<Finding>& findings = input->built.findings;
  // A bad assertion is refused here, before the long work.
  const Runtime runtime = checks_for(request.checks, *input, findings).runtime;
  std::optional<search::Result> found;
  if (const std::optional<Finding> refusal = search::limit_refusal(problem)) {
    findings.push_back(*refusal);
  } else {
    found = search::find_order(problem, {.placement = options.placement,
                                         .lowering = request.lowering,
                                         .runtime = runtime,
                                         .releases = {request.torch},
                                         .effort = options.effort,
                                         .seed = options.seed,
                                         .on_progress = request.on_progress});
    input->built = lower(found->order, request.lowering, TorchOptions::of(request.torch));
    std::ranges::move(search::ignored_cost_warnings(costs, found->order.stages, request.lowering),
                      std::back_inserter(findings));
  }
  std::string fed_costs = request.costs;
  for (Id place = 0; found && place < found->feed.size(); ++place) {
    fed_costs += fmt::format(",mb@{}={}", place, costs.factor_of(found->feed[place]));
  }
  return {simulate({input, request.checks, fed_costs}), std::move(found)};
}

}  // namespace pipevet::app
