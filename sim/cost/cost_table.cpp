#include "sim/cost/cost_table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "schedules/base/text.h"

namespace pipevet {
namespace {

using Given = CostEntries::Given;

constexpr double derived = -1;

/// Where B is given, fills in the I or the W that is not: what is left of B, or half of it for each.
/// `spell` gives a direction's name in `--cost`.
template <class Spell>
void split_backward(Given& given, Spell spell) {
  const bool has_input = given.contains(Op::I);
  const bool has_weight = given.contains(Op::W);
  if (!given.contains(Op::B) || (has_input && has_weight)) return;
  if (!has_input && !has_weight) return given.insert({{Op::I, given[Op::B] / 2}, {Op::W, given[Op::B] / 2}});
  const Op known = has_input ? Op::I : Op::W;
  if (given[known] > given[Op::B]) {
    throw InvalidInput(fmt::format("--cost: {} is {:g}, and so cannot be a part of {}, which is {:g}",
                                   spell(known), given[known], spell(Op::B), given[Op::B]));
  }
  given[has_input ? Op::W : Op::I] = given[Op::B] - given[known];
}

/// Any two of B, I and W give the third.
void complete_backward(Given& given, Id stage) {
  split_backward(given, [&](Op op) { return to_string(CostKey{std::string(name(op)), stage}); });
  if (given.contains(Op::I) && given.contains(Op::W)) given.emplace(Op::B, given[Op::I] + given[Op::W]);
}

template <class Prices>
Prices prices_of(const Given& given, double fallback) {
  Prices prices{};
  prices.fill(fallback);
  for (const auto& [op, cost] : given) prices.at(static_cast<std::size_t>(op)) = cost;
  return prices;
}

}  // namespace

CostTable::CostTable(std::string_view text, Id stages, std::string_view probed) : text_(text) {
  CostEntries entries(text, stages, probed);
  const Given for_all = entries.by_stage[none];
  const auto resolve = [&](Given given, Id stage) {
    // Two of a stage's own B, I and W outweigh the third of all stages.
    if (given.count(Op::B) + given.count(Op::I) + given.count(Op::W) > 1) complete_backward(given, stage);
    given.insert(for_all.begin(), for_all.end());
    complete_backward(given, stage);
    given.insert({{Op::F, 1}, {Op::I, 1}, {Op::W, 1}, {Op::FB, derived}});
    complete_backward(given, stage);
    return prices_of<Prices>(given, 0);
  };
  general_ = resolve({}, none);
  by_stage_.assign(stages, general_);
  for (const auto& [stage, given] : entries.by_stage) {
    if (stage != none) by_stage_[stage] = resolve(given, stage);
  }

  factors_ = std::move(entries.by_microbatch);
  has_collective_ = for_all.contains(Op::collective);
  has_nodes_ = std::ranges::any_of(entries.by_node,
                                   [](const auto& entry) { return entry.first != LayerNode::shapes; });
  has_stages_ = entries.by_stage.size() > 1;
  counts_stages_ = entries.counts_stages;
  for (auto& [kind, given] : entries.by_node) {
    const bool computes = LayerNode{kind}.computes();
    if (computes)
      split_backward(given, [node = name(kind)](Op op) { return fmt::format("{}.{}", node, name(op)); });
    if (!entries.undirected.contains(kind)) continue;
    for (const Op direction : {Op::F, computes ? Op::I : Op::B, Op::W}) {
      given.emplace(direction, entries.undirected[kind]);
    }
  }
  Given& dense = entries.by_node[LayerNode::dense];
  const bool has_half = dense.contains(Op::I) || dense.contains(Op::W);
  for (const auto& [direction, cost] : entries.by_node[LayerNode::mlp]) {
    if (direction != Op::B || !has_half) dense.emplace(direction, cost);
  }
  entries.by_node[LayerNode::etp].merge(Given(entries.by_node[LayerNode::tp]));
  by_node_.fill(prices_of<Prices>({}, derived));
  for (const auto& [kind, given] : entries.by_node) by_node_.at(kind) = prices_of<Prices>(given, derived);
}

void CostTable::scale_stages(double share) {
  const auto scale = [&](Prices& prices) {
    for (const Op op : {Op::F, Op::B, Op::I, Op::W, Op::FB, Op::reduce_grad, Op::unshard, Op::reshard}) {
      if (price(prices, op) != derived) prices.at(static_cast<std::size_t>(op)) *= share;
    }
  };
  scale(general_);
  std::ranges::for_each(by_stage_, scale);
}

std::string CostTable::describe(const std::vector<const Program*>& programs) const {
  const auto any = [&](auto test) { return std::ranges::any_of(programs, test); };
  std::vector<std::string> parts;
  for (const Op op : {Op::F, Op::B, Op::I, Op::W, Op::FB, Op::p2p, Op::collective}) {
    const auto uses = [&](const Program* p) {
      return p->has(op) || (op == Op::p2p && p->ideal) || (op == Op::B && p->has(Op::FB));
    };
    if (!any(uses) || (op == Op::collective && !has_collective_ && any(&Program::has_layers))) continue;
    const double cost = price(general_, op);
    const auto is_general = [&](const Prices& prices) { return price(prices, op) == cost; };
    if (!by_stage_.empty() && std::ranges::none_of(by_stage_, is_general)) continue;
    parts.push_back(fmt::format("{} = {}", name(op), cost == derived ? "F + B" : fmt::format("{:g}", cost)));
  }
  for (const std::string_view entry : split(text_, ',')) {
    const auto op = op_named(split(entry, '=').front());
    if (!entry.empty() && !entry.starts_with("stages") && !entry.starts_with("mb@") &&
        (!op || *op > Op::collective)) {
      parts.emplace_back(entry);
    }
  }
  if (!factors_.empty()) {
    const auto [least, most] = std::ranges::minmax(std::views::values(factors_));
    parts.push_back(fmt::format("{} at {:g}{} times those", plural(factors_.size(), "microbatch"), least,
                                most > least ? fmt::format(" to {:g}", most) : ""));
  }
  if (any(&Program::has_layers)) parts.emplace_back("and other nodes at their defaults");
  return fmt::to_string(fmt::join(parts, ", "));
}

/// By default a stage of average length shares its pass's cost equally among its attention and MLP nodes,
/// and an all-to-all takes as long as one of those does in a forward.
double CostTable::usual_node_price(const Program& program, LayerNode node) const {
  const Prices& given = by_node_.at(node.kind);
  const Prices& whole = node.pass == none ? general_ : by_stage_[program.passes[node.pass].stage];
  const double share = program.layers == 0 ? 0 : program.stages / (2.0 * program.layers);
  const bool of_layer =
      node.kind == LayerNode::attn || node.kind == LayerNode::mlp || node.kind == LayerNode::dense;
  const auto or_else = [&](Op direction, double fallback) {
    return price(given, direction) == derived ? fallback : price(given, direction);
  };
  const auto compute = [&](Op direction) {
    return or_else(direction, of_layer ? share * price(whole, direction) : 0);
  };

  if (node.computes()) {
    const bool by_halves =
        node.direction == Op::B && (price(given, Op::I) != derived || price(given, Op::W) != derived);
    return by_halves ? or_else(Op::B, compute(Op::I) + compute(Op::W)) : compute(node.direction);
  }
  const bool of_experts = node.kind == LayerNode::dispatch || node.kind == LayerNode::combine;
  double fallback =
      of_experts && !has_collective_ ? share * price(general_, Op::F) : price(general_, Op::collective);
  if (node.kind == LayerNode::shapes) fallback = 0;
  return or_else(node.direction == Op::F ? Op::F : Op::B, fallback);
}

double CostTable::node_price(const Program& program, LayerNode node) const {
  const bool is_uneven = !factors_.empty() && node.pass != none;
  return usual_node_price(program, node) * (is_uneven ? factor_of(program.passes[node.pass].mb) : 1);
}

double CostTable::step(const Program& program, Id step) const {
  const Op op = program.steps[step].op;
  const Id arg = program.steps[step].arg;
  if (op == Op::kernel) {
    const LayerNode node = program.node_of(step);
    if (node.kind == LayerNode::shapes) return 0;
    return node.kind == LayerNode::other ? price(general_, op) : node_price(program, node);
  }
  if (!is_pass(op)) return price(by_stage_[arg], op);
  if (program.is_expanded(arg)) return 0;
  // In time order the next pass of this rank is far off, so its row would have left the cache.
  if (arg + 4 < program.passes.size()) __builtin_prefetch(&program.passes[arg + 4]);
  double usual = 0;
  double own = 0;
  for (const Id pass : program.passes_of(step)) {
    const double cost = price(by_stage_[program.passes[pass].stage], program.passes[pass].kind);
    usual += cost;
    own += cost * factor_of(program.passes[pass].mb);
  }
  if (op != Op::FB) return own;
  const double fused = price(by_stage_[program.passes[program.forward_of(step)].stage], op);
  if (fused == derived) return own;
  return factors_.empty() || usual == 0 ? fused : fused * own / usual;
}

double CostTable::transfer(const Program& program, const Transfer& transfer) const {
  if (program.ideal && program.rank_of(transfer.from) == program.rank_of(transfer.to)) return 0;
  const LayerNode node = program.node_of(transfer.from);
  return node.kind == LayerNode::shapes ? node_price(program, node) : price(general_, Op::p2p);
}

double CostTable::collective(const Program& program, const Meeting& meeting) const {
  return node_price(program, program.node_of(meeting.steps.front()));
}

}  // namespace pipevet
