#include "sim/cost/cost_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "schedules/text.h"

namespace pipevet {
namespace {

using Given = std::map<Op, double>;

/// Keeps the sum of a whole program's costs far inside a double's range.
constexpr double largest_cost = 1e15;

struct Entry {
  Op op;
  Id stage;  ///< `none` for all.
  double cost;
};

[[noreturn]] void refuse(std::string_view entry, std::string_view cause) {
  throw InvalidInput(fmt::format("--cost {}: {}", quote(entry), cause));
}

Entry parse_entry(std::string_view entry, Id stages) {
  const auto sides = split(entry, '=');
  const auto key = split(sides.front(), '@');
  if (sides.size() != 2 || key.size() > 2)
    refuse(entry, "expected NAME=TIME or NAME@STAGE=TIME, as in F=1,B=2,B@last=3");
  const auto op = op_named(key.front());
  if (!op || *op > Op::kernel) {
    refuse(entry, "the names are F, B, I, W, FB, p2p, collective, kernel, reduce_grad, unshard and reshard");
  }
  const auto cost = parse_number<double>(sides.back());
  const bool sensible = cost && *cost >= 0 && *cost <= largest_cost;
  if (!sensible) refuse(entry, "a time is a number from 0 to 1e15");
  if (key.size() == 1) return {*op, none, *cost};

  if (is_launch(*op) || op == Op::kernel) refuse(entry, "this cost belongs to no stage");
  const auto stage = key.back() == "last" ? stages - 1 : parse_number<Id>(key.back());
  if (!stage || *stage >= stages)
    refuse(entry, fmt::format("the schedule has {}, counted from 0", plural(stages, "stage")));
  return {*op, *stage, *cost};
}

void fill_defaults(Given& given) {
  const bool only_b = given.contains(Op::B) && !given.contains(Op::I) && !given.contains(Op::W);
  const double half = only_b ? given[Op::B] / 2 : 1;
  given.insert({{Op::F, 1}, {Op::I, half}, {Op::W, half}, {Op::FB, -1}});
  given.emplace(Op::B, given[Op::I] + given[Op::W]);
}

}  // namespace

CostTable::CostTable(std::string_view text, Id stages) {
  std::map<Id, Given> given;
  for (const std::string_view piece : split(text, ',')) {
    if (piece.empty()) continue;
    const Entry entry = parse_entry(piece, stages);
    given[entry.stage][entry.op] = entry.cost;
  }
  const Given for_all = given[none];
  const auto resolve = [&](Given costs) {
    costs.insert(for_all.begin(), for_all.end());
    fill_defaults(costs);
    Prices prices{};
    for (const auto& [op, cost] : costs) prices.at(static_cast<std::size_t>(op)) = cost;
    return prices;
  };
  general_ = resolve({});
  by_stage_.assign(stages, general_);
  for (const auto& [stage, costs] : given) {
    if (stage != none) by_stage_[stage] = resolve(costs);
  }
}

double CostTable::step(const Program& program, Id step) const {
  const auto [op, stream, arg] = program.steps[step];
  if (op == Op::kernel) return price(general_, op);
  if (!is_pass(op)) return price(by_stage_[arg], op);
  // In time order the next pass of this rank is far off, so its row would have left the cache.
  if (arg + 4 < program.passes.size()) __builtin_prefetch(&program.passes[arg + 4]);
  if (op == Op::FB) {
    const double fused = price(by_stage_[program.passes[program.forward_of(step)].stage], op);
    if (fused >= 0) return fused;
  }
  double sum = 0;
  for (const Id pass : program.passes_of(step))
    sum += price(by_stage_[program.passes[pass].stage], program.passes[pass].kind);
  return sum;
}

double CostTable::transfer(const Program& program, const Transfer& transfer) const {
  const bool handed_over = program.ideal && program.rank_of(transfer.from) == program.rank_of(transfer.to);
  return handed_over ? 0 : price(general_, Op::p2p);
}

double CostTable::collective(const Program& /*program*/, const Meeting& /*meeting*/) const {
  return price(general_, Op::collective);
}

}  // namespace pipevet
