#include "schedules/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace pipevet {
namespace {

using namespace std::string_view_literals;

constexpr std::array op_names{"F"sv,      "B"sv,          "I"sv,           "W"sv,       "FB"sv,
                              "p2p"sv,    "collective"sv, "reduce_grad"sv, "unshard"sv, "reshard"sv,
                              "kernel"sv, "record"sv,     "wait"sv,        "sync"sv,    "free"sv};
constexpr std::array collective_names{"all_reduce"sv, "all_gather"sv, "reduce_scatter"sv,
                                      "all_to_all"sv, "broadcast"sv,  "barrier"sv};

template <class Enum>
std::optional<Enum> named(std::span<const std::string_view> names, std::string_view text) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

/// The rank whose share of a table holds `row`.
const Program::Rank& owner(const std::vector<Program::Rank>& ranks, Ids Program::Rank::* table, Id row) {
  return *std::ranges::partition_point(ranks, [&](const auto& rank) { return *(rank.*table).end() <= row; });
}

}  // namespace

std::string_view name(Op op) { return op_names.at(static_cast<std::size_t>(op)); }
std::optional<Op> op_named(std::string_view text) { return named<Op>(op_names, text); }

std::string_view name(CollectiveKind kind) { return collective_names.at(static_cast<std::size_t>(kind)); }
std::optional<CollectiveKind> collective_named(std::string_view text) {
  return named<CollectiveKind>(collective_names, text);
}

Id Program::rank_of(Id step) const {
  return static_cast<Id>(&owner(ranks, &Rank::steps, step) - ranks.data());
}

std::string Program::buffer_name(Id buffer) const {
  if (!buffer_names.empty()) return std::string(buffer_names[buffer]);
  return fmt::format("b{}", buffer - *owner(ranks, &Rank::buffers, buffer).buffers.begin());
}

std::string Program::request_name(Id step) const {
  if (!request_names.empty()) return std::string(request_names[step]);
  if (steps[step].op == Op::record) return fmt::format("e{}", index_of(step));
  return fmt::format("r{}", steps[step].arg - *ranks[rank_of(step)].launches.begin());
}

}  // namespace pipevet
