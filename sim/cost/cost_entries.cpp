#include "sim/cost/cost_entries.h"

#include <fmt/core.h>

#include <limits>
#include <vector>

#include "schedules/base/error.h"
#include "schedules/base/limits.h"
#include "schedules/base/text.h"

namespace pipevet {
namespace {

/// Keeps the sum of a whole program's costs far inside a double's range.
constexpr double largest_cost = 1e15;
constexpr double largest_factor = 1e6;

}  // namespace

std::string to_string(const CostKey& key) {
  return key.stage == none ? key.name : fmt::format("{}@{}", key.name, key.stage);
}

CostEntries::CostEntries(std::string_view text, Id stages, std::string_view probed) : stages_(stages) {
  for (const std::string_view entry : split(text, ',')) {
    entry_ = entry;
    if (!entry.empty()) read(probed);
  }
}

void CostEntries::read(std::string_view probed) {
  const auto sides = split(entry_, '=');
  const auto key = split(sides.front(), '@');
  if (sides.size() != 2 || key.size() > 2) {
    refuse("expected NAME=TIME or NAME@STAGE=TIME, as in F=1,B=2,B@last=3, or a file of those");
  }
  if (sides.front() == "stages") {
    counts_stages = true;
    if (parse_number<Id>(sides.back()) == stages_) return;
    refuse(fmt::format("these costs are for another schedule than this one, which has {}",
                       plural(stages_, "stage")));
  }
  auto cost = parse_number<double>(sides.back());
  const bool sensible = cost && *cost >= 0 && *cost <= largest_cost;
  if (!sensible) refuse("a time is a number from 0 to 1e15");
  if (key.front() == "mb") return read_microbatch(key.size() == 2 ? key.back() : "", *cost);
  if (!probed.empty() && sides.front().substr(0, key.front().size() + 1) == probed)
    cost = std::numeric_limits<double>::quiet_NaN();

  const auto op = op_named(key.front());
  const bool of_step = op && *op <= Op::kernel;
  if (of_step) by_stage[key.size() == 1 ? none : stage(key.back())][*op] = *cost;
  if (!of_step) read_node(key.front(), *cost);
  if (key.size() == 2 && (!of_step || is_launch(*op) || op == Op::kernel)) {
    refuse("this cost belongs to no stage");
  }
  all[{std::string(key.front()), key.size() == 1 ? none : stage(key.back())}] = *cost;
}

void CostEntries::read_microbatch(std::string_view number, double factor) {
  const auto mb = parse_number<Id>(number);
  if (!mb || *mb >= limits::job_size.most || factor > largest_factor) {
    refuse("expected mb@K=FACTOR, as in mb@3=1.5, with K counted from 0 and a factor up to 1e6");
  }
  by_microbatch[*mb] = factor;
}

void CostEntries::read_node(std::string_view key, double cost) {
  const auto parts = split(key, '.');
  const auto kind = node_kind_named(parts.front());
  const auto direction = op_named(parts.back());
  if (!kind || *kind < LayerNode::embedding ||
      (parts.size() > 1 && (parts.size() > 2 || !direction || *direction > Op::W))) {
    std::vector<std::string> steps;
    std::vector<std::string> nodes;
    for (const Id op : ids(static_cast<Id>(Op::kernel) + 1)) steps.emplace_back(name(static_cast<Op>(op)));
    for (const Id node : ids(LayerNode::embedding, LayerNode::shapes + 1)) {
      nodes.emplace_back(name(static_cast<LayerNode::Kind>(node)));
    }
    const std::string guess = kind ? "" : did_you_mean(parts.front(), steps);
    refuse(fmt::format("the names are {}; and for layers {}, with .F, .B, .I or .W{}",
                       enumerate(steps, "and"), enumerate(nodes, "and"),
                       guess.empty() && !kind ? did_you_mean(parts.front(), nodes) : guess));
  }
  Given& given = by_node[*kind];
  const bool computes = LayerNode{*kind}.computes();
  if (!direction) undirected[*kind] = cost;
  if (direction && !computes && direction != Op::F && direction != Op::B) {
    refuse("communication has only .F and .B");
  }
  if (direction) given[*direction] = cost;
}

Id CostEntries::stage(std::string_view text) const {
  const auto number = text == "last" ? stages_ - 1 : parse_number<Id>(text);
  if (!number || *number >= stages_) {
    refuse(fmt::format("the schedule has {}, counted from 0", plural(stages_, "stage")));
  }
  return *number;
}

void CostEntries::refuse(std::string_view cause) const {
  throw InvalidInput(fmt::format("--cost {}: {}", quote(entry_), cause));
}

}  // namespace pipevet
