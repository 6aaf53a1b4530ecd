#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "schedules/families/request.h"
#include "schedules/ir/built_program.h"
#include "sim/cost/cost_table.h"
#include "sim/graph/runtime.h"
#include "sim/search/problem.h"

/// Finds a fast order of F, I and W within a memory limit. docs/search.md gives the method.
namespace pipevet::search {

/// How far a search has got. Times are in the unit of the costs.
struct Progress {
  double done = 0;      ///< The fraction of the effort that is spent.
  double makespan = 0;  ///< The makespan of the best order of the latest round.
  double bound = 0;     ///< The lower bound on the makespan.
};

struct Settings {
  std::optional<Placement> placement{};  ///< The only placement to try. By default both are tried.
  Lowering lowering = Lowering::torch;
  Runtime runtime{};
  Releases releases{};  ///< Its release of PyTorch decides how an order is lowered.
  double effort = 1;    ///< How long to search, as a multiple of the default.
  std::uint64_t seed = 0;
  /// The number of threads, or 0 for every core. The result is the same for any number.
  unsigned threads = 0;
  /// Called after each round of the search.
  std::function<void(const Progress&)> on_progress = [](const Progress& /*progress*/) {};
};

/// The best order that a search found. Times are in the unit of the costs.
struct Result {
  Order order;
  Placement placement = Placement::looped;
  /// The order's makespan by the search's own count, in which only passes and transfers take time.
  double makespan = 0;
  double bound = 0;  ///< A makespan that no order on the placements tried can beat.
  /// For unequal microbatches, which of them is to be the order's first, its second, and so on.
  std::vector<Id> feed{};
};

/// Throws InvalidInput if the request's sizes are past the limits.
void check_size(const Request& sizes);
/// The problem for a request's sizes and these costs, where a rank may hold `limit` activations.
Problem problem_of(const Request& sizes, const CostTable& costs, Id limit);
/// Warnings about the costs that a Problem leaves out, and that therefore do not steer the search.
std::vector<Finding> ignored_cost_warnings(const CostTable& costs, Id stages, Lowering lowering);
/// The finding for a problem whose memory limit no order can meet. Absent if some order can.
std::optional<Finding> limit_refusal(const Problem& problem);

/// Whether a makespan is no more than a bound, but for rounding.
inline bool meets_bound(double makespan, double bound) { return makespan <= bound * (1 + rounding); }

/// Searches for the order with the shortest makespan. The problem must have no refusal.
Result find_order(Problem problem, const Settings& settings);

}  // namespace pipevet::search
