// Which of the costs that `--cost` gives reach a step of a program.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "schedules/base/text.h"
#include "sim/cost/cost_table.h"

namespace pipevet {
namespace {

/// The B, I and W of one stage, of all stages or of one kind of node, where all three are given.
struct BackwardCosts {
  std::array<CostKey, 3> keys;
  bool adds_up = false;  ///< B is I + W.

  std::size_t among(const std::set<CostKey>& some) const {
    return some.count(keys[0]) + some.count(keys[1]) + some.count(keys[2]);
  }
};

std::vector<BackwardCosts> backward_costs(const CostEntries& entries) {
  std::vector<BackwardCosts> found;
  for (const auto& [key, whole] : entries.all) {
    if (key.name != "B" && !key.name.ends_with(".B")) continue;
    const std::string node = key.name.substr(0, key.name.size() - 1);
    const auto input = entries.all.find({node + "I", key.stage});
    const auto weight = entries.all.find({node + "W", key.stage});
    if (input == entries.all.end() || weight == entries.all.end()) continue;
    found.push_back({{key, input->first, weight->first},
                     std::abs(input->second + weight->second - whole) <= 1e-9 * whole});
  }
  return found;
}

/// The stage whose costs a step goes by, or `none`. An FB has its forward's F and FB, and its backward's
/// rest.
Id paying_stage(const Program& program, Id step, std::string_view cost) {
  const Op op = program.steps[step].op;
  if (op >= Op::reduce_grad && op <= Op::reshard) return program.steps[step].arg;
  Id pass = is_pass(op) ? program.steps[step].arg : program.node_of(step).pass;
  if (op == Op::FB) pass = cost.starts_with('F') ? program.forward_of(step) : program.backward_of(step);
  return pass == none ? none : program.passes[pass].stage;
}

std::string why_unused(const CostKey& key, bool has_layers) {
  if (key.name == "FB" && has_layers) return "the overlap of the layers decides it";
  const bool of_layers = !op_named(key.name) && !key.name.starts_with("shapes");
  return of_layers && !has_layers ? "passes are whole; give --layers" : "no step has that cost";
}

Finding ignored_cost(std::string message) {
  return {Rule::ignored_input, Severity::warning, std::move(message)};
}

}  // namespace

/// For a table that was made with `probed`: takes from `keys` those of that name that reach a step.
void CostTable::strike_used(const Program& program, std::string_view probed, std::set<CostKey>& keys) const {
  const bool by_stage = probed.ends_with('@');
  const std::string name(probed.substr(0, probed.find('@')));
  if (program.ideal && program.ranks.size() > program.width && std::isnan(latency())) keys.erase({name});
  auto left = std::ranges::count_if(
      keys, [&](const CostKey& key) { return key.name == name && (key.stage != none) == by_stage; });
  std::vector<bool> struck(by_stage_.size());
  for (Id id = 0; id < program.steps.size() && left > 0; ++id) {
    const Op op = program.steps[id].op;
    double cost = is_work(op) ? step(program, id) : 0;
    if (op == Op::p2p) cost = transfer(program, {.from = id, .to = id});
    if (op == Op::collective) cost = node_price(program, program.node_of(id));
    if (!std::isnan(cost)) continue;
    const Id stage = by_stage ? paying_stage(program, id, name) : none;
    if (by_stage && (stage == none || struck[stage])) continue;
    if (by_stage) struck[stage] = true;
    left -= static_cast<std::ptrdiff_t>(keys.erase({name, stage}));
  }
}

std::set<CostKey> CostTable::unused_keys(const std::vector<const Program*>& programs) const {
  const CostEntries entries(text_, count(by_stage_));
  std::set<CostKey> keys;
  std::set<std::string> names;
  for (const CostKey& key : std::views::keys(entries.all)) {
    keys.insert(key);
    names.insert(key.stage == none ? key.name : key.name + "@");
  }
  for (const std::string& probed : names) {
    const CostTable probe(text_, count(by_stage_), probed);
    for (const Program* program : programs) probe.strike_used(*program, probed, keys);
  }
  // A cost that only repeats what the other two say is not ignored.
  for (const BackwardCosts& backward : backward_costs(entries)) {
    if (!backward.adds_up || backward.among(keys) == backward.keys.size()) continue;
    for (const CostKey& key : backward.keys) keys.erase(key);
  }
  return keys;
}

std::vector<Finding> CostTable::unused(const std::vector<const Program*>& programs) const {
  if (text_.empty() || programs.empty()) return {};
  const bool has_layers = std::ranges::any_of(programs, &Program::has_layers);
  const std::set<CostKey> keys = unused_keys(programs);
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const CostKey& key : keys) by_reason[why_unused(key, has_layers)].push_back(to_string(key));
  const Id microbatches = std::ranges::max(programs, {}, &Program::microbatches)->microbatches;
  for (auto beyond = factors_.lower_bound(microbatches); beyond != factors_.end(); ++beyond) {
    by_reason[fmt::format("the last microbatch is {}", microbatches - 1)].push_back(
        to_string(CostKey{"mb", beyond->first}));
  }

  std::vector<Finding> warnings;
  for (auto& [reason, names] : by_reason) {
    constexpr std::size_t most_named = 6;
    if (const std::size_t all = names.size(); all > most_named) {
      names.resize(most_named - 1);
      names.push_back(plural(all - names.size(), "other"));
    }
    warnings.push_back(ignored_cost(fmt::format("--cost {} {} ignored, because {}", enumerate(names, "and"),
                                                names.size() == 1 ? "is" : "are", reason)));
  }
  if (has_layers && has_stages_ && has_nodes_) {
    warnings.push_back(ignored_cost("the cost of a stage counts only for nodes that have none of their own"));
  }

  // A B other than I + W is a fair model of one schedule, but gives different schedules different work.
  std::vector<BackwardCosts> uneven = backward_costs(CostEntries(text_, count(by_stage_)));
  std::erase_if(uneven, [&](const BackwardCosts& costs) { return costs.adds_up || costs.among(keys) > 0; });
  if (uneven.empty() || programs.size() == 1) return warnings;
  for (const Program* program : programs) {
    const std::set<CostKey> own = unused_keys({program});
    const auto found =
        std::ranges::find_if(uneven, [&](const BackwardCosts& costs) { return costs.among(own) > 0; });
    if (found == uneven.end()) continue;
    warnings.push_back(ignored_cost(
        fmt::format("{} is not {} + {}, and some of these schedules ignore one side, so the makespans are of "
                    "unequal work",
                    to_string(found->keys[0]), to_string(found->keys[1]), to_string(found->keys[2]))));
    break;
  }
  return warnings;
}

}  // namespace pipevet
