#include "sim/search/population.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "schedules/families/catalog.h"
#include "sim/parallel.h"
#include "sim/search/greedy.h"
#include "sim/search/local_search.h"
#include "sim/search/periodic.h"

namespace pipevet::search {
namespace {

struct Member {
  TimedOrder order{{}, never};
  const PlacementCase* placement_case = nullptr;
};

class Population {
 public:
  Population(const std::vector<PlacementCase>& cases, const Settings& settings, double from, double to)
      : cases_(cases), settings_(settings), bound_(bound_of(cases)), done_(from), share_(to - from) {
    const PlacedProblem& problem = cases.front().problem;
    provisional_ = settings.lowering != Lowering::ideal &&
                   !TorchClock::is_ideal(problem, settings.runtime, settings.releases);
    // About four seconds of one core, but no more than a small problem can use, and no less than a large one
    // needs.
    const double affordable = 1.7e8 / ((4.0 + problem.vp) * problem.passes());
    scans_ = std::clamp(affordable, 100.0, 60'000.0) * settings.effort * share_;
    // Even a large problem has a member for each core of a laptop. Fewer and deeper ones do no better.
    size_ = 2 * static_cast<Id>(std::clamp(scans_ / 1500, 4.0, 16 * std::max(1.0, settings.effort)));
  }

  Result run() && {
    const std::vector<Member> known = built_in_orders();
    members_ = known;
    select();
    add_new_orders(0.2, 1);
    add_new_orders(0.2, cases_.size());
    if (provisional_) {
      improve(0.1, 1, anneal);
      members_.insert(members_.begin(), known.begin(), known.end());
      retime();
      improve(0.15, 2, with_clock(anneal_by_clock));
      improve(0.35, 3, with_clock(polish));
    } else {
      improve(0.6, 4, anneal);
    }
    const auto& [order, placement_case] = members_.front();
    return {placement_case->problem.order_of(order.rows), placement_case->problem.placement, order.makespan,
            bound_};
  }

 private:
  using Method = std::function<TimedOrder(const PlacedProblem&, TimedOrder, Budget, Random&)>;

  TorchClock clock_for(const PlacedProblem& problem) const {
    return {problem, settings_.runtime, settings_.releases};
  }

  Method with_clock(TimedOrder (*method)(const PlacedProblem&, TorchClock, TimedOrder, Budget,
                                         Random&)) const {
    return [=, this](const PlacedProblem& problem, TimedOrder start, Budget budget, Random& random) {
      return method(problem, clock_for(problem), std::move(start), budget, random);
    };
  }

  bool best_meets_bound() const {
    return !members_.empty() && meets_bound(members_.front().order.makespan, bound_);
  }

  /// The makespan of the best member, under the lowering that was asked for.
  double best_time() const {
    if (members_.empty()) return never;
    const auto& [best, placement_case] = members_.front();
    return provisional_ ? clock_for(placement_case->problem).time_of(best.rows).makespan : best.makespan;
  }

  /// The built-in orders that fit, with each B as an I and a W. The search's result is never slower than
  /// these.
  std::vector<Member> built_in_orders() const {
    const PlacedProblem& sizes = cases_.front().problem;
    std::vector<Member> found(all_families().size());
    for_each_in_parallel(count(found), settings_.threads, [&](Id i) {
      const Request request{std::string(all_families()[i].name), sizes.pp, sizes.vp, sizes.microbatches};
      if (is_refused(request)) return;
      const Order order = order_of(request);
      for (const PlacementCase& placement_case : cases_) {
        if (const std::optional<Rows> rows = placement_case.problem.rows_of(order)) {
          found[i] = {{*rows, LocalSearch(placement_case.problem, *rows).makespan()}, &placement_case};
        }
      }
    });
    std::erase_if(found, [](const Member& member) { return member.placement_case == nullptr; });
    return found;
  }

  /// Adds `size` members, each from `make(i, budget, random)`, and spends this share of the effort on them.
  template <class Make>
  void add_members(Id size, double share, Make make) {
    const Budget budget{static_cast<Id>(std::ceil(scans_ * share / size)), bound_ * (1 + rounding)};
    std::vector<std::uint64_t> seeds(size);
    for (std::uint64_t& seed : seeds) seed = random_.bits();
    const std::size_t first = members_.size();
    members_.resize(first + size);
    for_each_in_parallel(size, settings_.threads, [&](Id i) {
      Random random(seeds[i]);
      members_[first + i] = make(i, budget, random);
    });
    select();
    done_ += share * share_;
    settings_.on_progress({done_, best_time(), bound_});
  }

  /// Adds new orders on up to `most` placements, the most promising of those that could still win. A new
  /// order shows its worth only once its warm-up and cool-down are filled, so it is annealed before it
  /// competes.
  void add_new_orders(double share, std::size_t most) {
    std::vector<const PlacementCase*> open;
    const double best = best_time();
    for (const PlacementCase& placement_case : cases_) {
      if (!meets_bound(best, placement_case.bound)) open.push_back(&placement_case);
    }
    if (open.empty()) return;
    std::ranges::stable_sort(open, {}, &PlacementCase::bound);
    open.resize(std::min(open.size(), most));
    add_members(std::max(2 * count(open), size_), share, [&](Id i, Budget budget, Random& random) {
      const PlacementCase& placement_case = *open[i / 2 % open.size()];
      const Budget half{(budget.scans + 1) / 2, budget.goal};
      TimedOrder order =
          i % 2 == 0 ? best_periodic(placement_case.problem, half, random) : TimedOrder{{}, never};
      if (order.makespan == never) order = best_greedy(placement_case.problem, half, random);
      return Member{anneal(placement_case.problem, std::move(order), half, random), &placement_case};
    });
  }

  void improve(double share, Id rounds, const Method& method) {
    for (Id round = 0; round < rounds && !best_meets_bound(); ++round) {
      const std::vector<Member> parents = std::exchange(members_, {});
      add_members(size_, share / rounds, [&](Id i, Budget budget, Random& random) {
        const auto& [order, placement_case] = parents[i % parents.size()];
        return Member{method(placement_case->problem, order, budget, random), placement_case};
      });
    }
  }

  void retime() {
    for_each_in_parallel(count(members_), settings_.threads, [&](Id i) {
      auto& [order, placement_case] = members_[i];
      order.makespan = clock_for(placement_case->problem).time_of(order.rows).makespan;
    });
    provisional_ = false;
    select();
  }

  /// Keeps the faster half, fastest first, and the best of any other placement that could still win.
  void select() {
    std::ranges::stable_sort(members_, {}, [](const Member& member) { return member.order.makespan; });
    std::vector<Member> kept;
    for (Member& member : members_) {
      const bool hopeless = !provisional_ && !kept.empty() &&
                            meets_bound(kept.front().order.makespan, member.placement_case->bound);
      const bool is_first =
          std::ranges::find(kept, member.placement_case, &Member::placement_case) == kept.end();
      if (!hopeless && (is_first || kept.size() < size_ / 2)) kept.push_back(std::move(member));
    }
    members_ = std::move(kept);
  }

  const std::vector<PlacementCase>& cases_;
  const Settings& settings_;
  Random random_{settings_.seed};
  double bound_;
  double done_;       ///< The fraction of the whole search's effort that is spent.
  double share_;      ///< The fraction of the whole search's effort that this population gets.
  double scans_ = 0;  ///< The effort for the whole population, in scans.
  Id size_ = 0;       ///< The number of members that each round makes.
  /// Whether the makespans are still ideal ones, which TorchClock has yet to replace.
  bool provisional_ = false;
  std::vector<Member> members_;
};

}  // namespace

double bound_of(const std::vector<PlacementCase>& cases) {
  return std::ranges::min_element(cases, {}, &PlacementCase::bound)->bound;
}

Result search_population(const std::vector<PlacementCase>& cases, const Settings& settings, double from,
                         double to) {
  return Population(cases, settings, from, to).run();
}

}  // namespace pipevet::search
