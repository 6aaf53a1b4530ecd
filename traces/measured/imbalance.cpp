// Finds the work that a measured step spreads unevenly. Each cause has a pattern of its own: a long
// microbatch is slow on every stage, a heavy stage is slow in every replica, and a slow worker only itself.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "traces/measured/resimulation.h"

namespace pipevet::measured {
namespace {

/// Microbatches are unequal if the longest takes this many times as long as the shortest, on every stage.
constexpr double uneven_factor = 1.25;
constexpr Id most_named = 4;

std::vector<double> lengths_at(const Replica& replica, const std::vector<Id>& rows) {
  const auto own = std::views::transform(rows, [&](Id row) { return replica.lengths[row]; });
  return {own.begin(), own.end()};
}

/// For each microbatch, the time of each of its forwards and backwards over the usual one of that kind.
std::vector<std::vector<double>> ratios_by_microbatch(const MeasuredIteration& measured,
                                                      const Replica& replica) {
  const Program& program = measured.program();
  std::vector<std::vector<double>> ratios(program.microbatches);
  for (const std::vector<Id>& rows : measured.rows_by_kind()) {
    const double usual = median(lengths_at(replica, rows));
    for (const Id row : rows) {
      const Step& step = program.steps[measured.steps[row].step];
      if (usual > 0 && step.op != Op::FB && step.op != Op::W) {
        ratios[program.passes[step.arg].mb].push_back(replica.lengths[row] / usual);
      }
    }
  }
  return ratios;
}

/// How many times as long the longest microbatch takes as the shortest, as far as all their passes agree.
double agreed_spread(const std::vector<std::vector<double>>& ratios) {
  double longest = 1;
  double shortest = 1;
  for (const std::vector<double>& own : ratios) {
    if (own.size() < 2) continue;
    longest = std::max(longest, std::ranges::min(own));
    shortest = std::min(shortest, std::ranges::max(own));
  }
  return shortest > 0 ? longest / shortest : 1;
}

class ImbalanceFinder {
 public:
  ImbalanceFinder(const MeasuredIteration& measured, const Runtime& runtime)
      : measured_(measured),
        replicas_(measured.replicas),
        runtime_(runtime),
        kinds_(measured.rows_by_kind()),
        ranks_(count(measured.recorded_ranks)) {
    for (const Replica& replica : replicas_) {
      spread_ = std::max(spread_, agreed_spread(ratios_by_microbatch(measured, replica)));
    }
    find_paces();
  }

  /// The cause that costs the most comes first.
  std::vector<Finding> run() && {
    if (replicas_.size() == 1 && spread_ < uneven_factor) return {};
    step_ = step_with([&](Id replica, Id row) { return length(replica, row); });
    if (replicas_.size() > 1) {
      find_slow_workers();
      find_heavy_stage();
    }
    if (spread_ >= uneven_factor) find_uneven_microbatches();
    return {std::views::values(found_).begin(), std::views::values(found_).end()};
  }

 private:
  double length(Id replica, Id row) const { return replicas_[replica].lengths[row]; }
  Id rank_of(Id row) const { return measured_.steps[row].rank; }

  /// The step lasts until its slowest replica ends, if each pass takes `length_of(replica, row)`.
  template <class LengthOf>
  double step_with(LengthOf length_of) const {
    double longest = 0;
    std::vector<double> lengths(measured_.steps.size());
    for (const Id replica : ids(count(replicas_))) {
      for (const Id row : ids(count(lengths))) lengths[row] = length_of(replica, row);
      longest = std::max(longest, replay(measured_, lengths, runtime_));
    }
    return longest;
  }

  /// `remedy` begins the hint, as in "at the usual pace".
  void report(Finding finding, double step_without, std::string_view remedy) {
    const double gain = step_ > 0 ? 1 - (step_without / step_) : 0;
    if (gain <= noise_share) return;
    finding.severity = Severity::warning;
    finding.hint = fmt::format("{} the step is {:.0f}% shorter; {}", remedy, 100 * gain, finding.hint);
    found_.emplace(gain, std::move(finding));
  }

  /// A slow worker's quickest passes are slow too. Where microbatches differ, it must also be slower than the
  /// rest of its own pipeline, which has the same data.
  void find_paces() {
    paces_.assign(replicas_.size(), std::vector<double>(ranks_));
    for (const Id replica : ids(count(replicas_))) {
      for (const std::vector<Id>& rows : kinds_) {
        paces_[replica][rank_of(rows.front())] += quantile(lengths_at(replicas_[replica], rows), 0.25);
      }
    }
    for (const Id rank : ids(ranks_)) {
      const auto all = std::views::transform(paces_, [&](const auto& own) { return own[rank]; });
      const double usual = median({all.begin(), all.end()});
      for (std::vector<double>& own : paces_) own[rank] = usual > 0 ? own[rank] / usual : 1;
    }
    for (std::vector<double>& own : paces_) {
      const double of_data = spread_ < uneven_factor ? 1 : std::max(median(own), 1.0);
      for (double& pace : own) pace = pace / of_data > slow_rank_factor ? pace / of_data : 1;
    }
  }

  void find_slow_workers() {
    std::vector<std::pair<Id, Id>> slow;
    for (const Id replica : ids(count(replicas_))) {
      for (const Id rank : ids(ranks_)) {
        if (paces_[replica][rank] > 1) slow.emplace_back(replica, rank);
      }
    }
    if (slow.empty()) return;
    std::ranges::stable_sort(slow, std::greater(),
                             [&](auto worker) { return paces_[worker.first][worker.second]; });
    const double without =
        step_with([&](Id replica, Id row) { return length(replica, row) / paces_[replica][rank_of(row)]; });
    for (const auto& [replica, rank] : std::views::take(slow, most_named)) {
      report({.rule = Rule::slow_rank,
              .message = fmt::format(
                  "rank {} (pipeline rank {} of replica {}) is slow: its passes take {:.2f} times "
                  "as long as in the other replicas",
                  replicas_[replica].recorded_ranks[rank], rank, replicas_[replica].number,
                  paces_[replica][rank]),
              .hint = "look at its device, and at what else runs on its host",
              .rank = replica == 0 ? rank : none},
             without, slow.size() == 1 ? "at the usual pace" : "with every rank at the usual pace");
    }
  }

  /// The mean time of a kind of pass over all replicas, had no worker been slow.
  double usual_length(const std::vector<Id>& rows) const {
    double sum = 0;
    for (const Id replica : ids(count(replicas_))) {
      for (const Id row : rows) sum += length(replica, row) / paces_[replica][rank_of(row)];
    }
    return sum / count(rows) / count(replicas_);
  }

  void find_heavy_stage() {
    std::vector<double> loads(ranks_);
    for (const std::vector<Id>& rows : kinds_)
      loads[rank_of(rows.front())] += usual_length(rows) * count(rows);
    const auto heaviest = static_cast<Id>(std::ranges::max_element(loads) - loads.begin());
    const double all = std::reduce(loads.begin(), loads.end());
    const double others = (all - loads[heaviest]) / std::max<Id>(ranks_ - 1, 1);
    if (std::ranges::min(loads) <= 0 || ranks_ == 1 || loads[heaviest] <= slow_rank_factor * others) return;
    const Program& program = measured_.program();
    const bool has_loss = std::ranges::any_of(program.passes, [&](const Pass& pass) {
      return pass.stage + 1 == program.stages && program.rank_of(pass.step) == heaviest;
    });
    report({.rule = Rule::heavy_stage,
            .message =
                fmt::format("pipeline rank {}{} has more to do: over all {} replicas, its passes take {:.2f} "
                            "times as long as the other ranks'",
                            heaviest, has_loss ? ", which has the last stage," : "", replicas_.size(),
                            loads[heaviest] / others),
            .hint = has_loss ? "give it fewer layers, since it also has the output layer and the loss"
                             : "give it fewer layers",
            .rank = heaviest},
           step_with(
               [&](Id replica, Id row) { return length(replica, row) * all / ranks_ / loads[rank_of(row)]; }),
           "with equal stages");
  }

  void find_uneven_microbatches() {
    std::vector<double> usual(measured_.steps.size());
    for (const std::vector<Id>& rows : kinds_) {
      const double of_kind = usual_length(rows);
      for (const Id row : rows) usual[row] = of_kind;
    }
    report({.rule = Rule::uneven_microbatches,
            .message =
                fmt::format("the microbatches are unequal, as their sequences must be: on every stage, the "
                            "longest takes at least {:.2f} times as long as the shortest",
                            spread_),
            .hint = "attention follows the square of a sequence's length, so even those squares out over the "
                    "microbatches and replicas"},
           step_with([&](Id replica, Id row) { return usual[row] * paces_[replica][rank_of(row)]; }),
           "with equal microbatches");
  }

  const MeasuredIteration& measured_;
  const std::vector<Replica>& replicas_;
  const Runtime& runtime_;
  std::vector<std::vector<Id>> kinds_;
  Id ranks_;
  double spread_ = 1;  ///< The largest `agreed_spread` of any replica.
  /// For each replica and rank, how many times as long as usual a slow worker takes, and 1 for any other.
  std::vector<std::vector<double>> paces_;
  double step_ = 0;
  std::multimap<double, Finding, std::greater<>> found_;  ///< By the share of the step that each costs.
};

}  // namespace

std::vector<double> microbatch_factors(const MeasuredIteration& measured) {
  const auto ratios = ratios_by_microbatch(measured, measured.replicas.front());
  std::vector<double> factors;
  if (agreed_spread(ratios) < uneven_factor) return factors;
  factors.reserve(ratios.size());
  for (const std::vector<double>& own : ratios) factors.push_back(own.empty() ? 1 : median(own));
  return factors;
}

std::vector<Finding> find_imbalance(const MeasuredIteration& measured, const Runtime& runtime) {
  return ImbalanceFinder(measured, runtime).run();
}

}  // namespace pipevet::measured
