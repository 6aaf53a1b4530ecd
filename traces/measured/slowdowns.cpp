// Finds where a measured training step is slower than its usual costs would make it.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "schedules/base/text.h"
#include "sim/cost/cost_table.h"
#include "sim/describe.h"
#include "traces/measured/resimulation.h"

namespace pipevet::measured {
namespace {

constexpr double slow_link_factor = 2;
constexpr double slow_pass_factor = 1.5;

/// Milliseconds that are lost in several places, of which the worst is remembered.
struct LostTime {
  double total = 0;
  Id times = 0;
  double worst = 0;
  Id where = none;

  void add(double time, Id place) {
    if (time <= 0) return;
    total += time;
    ++times;
    if (time > worst) std::tie(worst, where) = std::tie(time, place);
  }
};

class SlowdownFinder {
 public:
  SlowdownFinder(const MeasuredIteration& measured, const Checks& checks)
      : measured_(measured), program_(measured.program()), checks_(checks) {}

  Findings run() && {
    for (Finding& finding : find_imbalance(measured_, checks_.runtime)) findings_.add(std::move(finding));
    if (measured_.replicas.size() == 1) find_slow_ranks();
    find_slow_links();
    find_late_messages();
    find_slow_passes();
    return std::move(findings_);
  }

 private:
  bool matters(double time) const { return time > noise_share * measured_.makespan; }
  Id number(Id rank) const { return measured_.recorded_ranks[rank]; }
  const TimedStep& step(Id row) const { return measured_.steps[row]; }

  const Pass& first_pass(Id row) const { return program_.passes[program_.steps[step(row).step].arg]; }

  Finding warning(Rule rule, const TimedStep& at, std::string message, std::string hint) const {
    return {.rule = rule,
            .severity = Severity::warning,
            .message = std::move(message),
            .hint = std::move(hint),
            .rank = at.rank,
            .step = program_.index_of(at.step)};
  }

  void report(Rule rule, const MeasuredTransfer& transfer, Id row, std::string message, std::string hint) {
    Finding finding = warning(rule, step(row), std::move(message), std::move(hint));
    finding.arrows = {arrow_between(program_, step(transfer.from).step, step(transfer.to).step,
                                    program_.passes[transfer.reader].kind == Op::F)};
    findings_.add(std::move(finding));
  }

  double makespan_with(Id rank, double scale) const {
    return Analysis(program_, checks_.runtime, CostTable(costs_of(measured_, rank, scale), program_.stages))
        .timeline.makespan;
  }

  double usual_length(const std::vector<Id>& rows, double share = 0.5) const {
    std::vector<double> lengths;
    lengths.reserve(rows.size());
    for (const Id row : rows) lengths.push_back(step(row).span.length());
    return quantile(std::move(lengths), share);
  }

  /// How many times as long each rank's passes take as the usual ones of their kinds, going by the quantile
  /// `share` of their lengths.
  std::vector<double> paces(double share) const {
    const auto groups = measured_.rows_by_kind();
    const auto op_of = [&](const std::vector<Id>& rows) {
      return program_.steps[step(rows.front()).step].op;
    };
    std::map<Op, std::map<Id, std::vector<double>>> lengths;
    for (const std::vector<Id>& rows : groups) {
      lengths[op_of(rows)][step(rows.front()).rank].push_back(usual_length(rows, share));
    }
    const auto mean = [](const std::vector<double>& all) {
      return std::reduce(all.begin(), all.end()) / count(all);
    };
    std::map<Op, double> usual;
    for (const auto& [kind, by_rank] : lengths) {
      const auto means = by_rank | std::views::values | std::views::transform(mean);
      usual[kind] = median({means.begin(), means.end()});
    }
    std::vector<double> own(measured_.recorded_ranks.size());
    std::vector<double> expected(own.size());
    for (const std::vector<Id>& rows : groups) {
      const Id rank = step(rows.front()).rank;
      const Op kind = op_of(rows);
      own[rank] += mean(lengths[kind][rank]) * count(rows);
      expected[rank] += usual[kind] * count(rows);
    }
    for (const Id rank : ids(count(own))) own[rank] = expected[rank] > 0 ? own[rank] / expected[rank] : 1;
    return own;
  }

  Finding slow_rank(Id rank, std::string message, std::string hint) const {
    return warning(Rule::slow_rank, *std::ranges::find(measured_.steps, rank, &TimedStep::rank),
                   std::move(message), std::move(hint));
  }

  void find_slow_ranks() {
    const std::vector<double> pace = paces(0.5);
    // A slow rank's quickest passes are slow too, which tells it from one that was disturbed.
    const std::vector<double> best_pace = paces(0.25);
    std::vector<Id> slow;
    std::ranges::copy_if(ids(count(pace)), std::back_inserter(slow),
                         [&](Id rank) { return std::min(pace[rank], best_pace[rank]) > slow_rank_factor; });
    std::ranges::stable_sort(slow, std::greater(), [&](Id rank) { return pace[rank]; });
    for (const Id rank : std::views::take(slow, 4)) {
      const double gain = 1 - (makespan_with(rank, 1 / pace[rank]) / makespan_with(none, 1));
      findings_.add(
          slow_rank(rank,
                    fmt::format("rank {} is slow: its passes take {:.2f} times as long as a usual rank's",
                                number(rank), pace[rank]),
                    fmt::format("at the usual pace the simulated step is {:.0f}% shorter; give it fewer "
                                "layers, or look at its device",
                                100 * gain)));
    }
    const auto quickest = static_cast<Id>(std::ranges::min_element(pace) - pace.begin());
    if (!slow.empty() || pace[quickest] <= 0 || slow_pass_factor * pace[quickest] > 1) return;
    findings_.add(
        slow_rank(quickest,
                  fmt::format("most ranks are slow beside rank {}: their passes take {:.2f} times as long",
                              number(quickest), 1 / pace[quickest]),
                  "move layers to it, or look at the others' devices"));
  }

  void find_slow_links() {
    std::map<std::pair<Id, Id>, std::vector<const MeasuredTransfer*>> links;
    for (const MeasuredTransfer& transfer : measured_.transfers) {
      if (transfer.transit) links[{step(transfer.from).rank, step(transfer.to).rank}].push_back(&transfer);
    }
    const auto transit_of = [](const MeasuredTransfer* transfer) { return transfer->transit.value_or(0); };
    std::vector<double> transits;
    for (const auto& [ranks, transfers] : links) {
      const auto times = std::views::transform(transfers, transit_of);
      // A reader may be late for other reasons, but never early.
      transits.push_back(quantile({times.begin(), times.end()}, 0.25));
    }
    const double usual = median(transits);
    auto transit = transits.begin();
    for (const auto& [ranks, transfers] : links) {
      const double own = *transit++;
      if (own <= slow_link_factor * usual ||
          !matters((own - usual) * static_cast<double>(transfers.size()))) {
        continue;
      }
      const MeasuredTransfer& worst = *std::ranges::max(transfers, {}, transit_of);
      report(Rule::slow_link, worst, worst.to,
             fmt::format("the link from rank {} to rank {} is slow: a message takes {:.3g} ms, and {:.3g} on "
                         "a usual link",
                         number(ranks.first), number(ranks.second), own, usual),
             "see whether it leaves the node, or shares its NIC");
    }
  }

  /// A late message costs only the time for which its reader then stands idle.
  void find_late_messages() {
    std::vector<double> delays;
    delays.reserve(measured_.transfers.size());
    for (const MeasuredTransfer& transfer : measured_.transfers) delays.push_back(transfer.send_delay);
    const double usual_delay = std::max(median(delays), 0.0);
    std::vector<LostTime> receives(measured_.recorded_ranks.size());
    std::vector<LostTime> sends(measured_.recorded_ranks.size());
    for (const Id i : ids(count(measured_.transfers))) {
      const MeasuredTransfer& transfer = measured_.transfers[i];
      const TimedStep& reader = step(transfer.to);
      const double idle = transfer.idle;
      receives[reader.rank].add(
          std::min({transfer.posted - transfer.sent, idle, transfer.transit ? never : 0}), i);
      sends[step(transfer.from).rank].add(std::min(delays[i] - (2 * usual_delay), idle), i);
    }
    for (const Id rank : ids(count(receives))) {
      report_late(Rule::late_receive, receives[rank], rank);
      report_late(Rule::late_send, sends[rank], rank);
    }
  }

  void report_late(Rule rule, const LostTime& loss, Id rank) {
    if (!matters(loss.total)) return;
    const MeasuredTransfer& worst = measured_.transfers[loss.where];
    const bool receives = rule == Rule::late_receive;
    report(rule, worst, receives ? worst.to : worst.from,
           fmt::format(
               "rank {} posts {} late, which leaves {} idle for {:.3g} ms in all; the worst is the input of "
               "{}, by {:.3g} ms",
               number(rank), plural(loss.times, receives ? "receive" : "send"), receives ? "it" : "others",
               loss.total, describe::pass(program_.passes[worst.reader]), loss.worst),
           receives
               ? "post a receive before the pass that comes ahead of its reader, as overlap_p2p_comm does"
               : "look at what the host does between the pass and its send");
  }

  void find_slow_passes() {
    std::vector<LostTime> losses(measured_.recorded_ranks.size());
    std::vector<double> factors = microbatch_factors(measured_);
    factors.resize(program_.microbatches, 1);
    for (const std::vector<Id>& rows : measured_.rows_by_kind()) {
      const double of_kind = usual_length(rows);
      for (const Id row : rows) {
        const double usual = of_kind * std::max(factors[first_pass(row).mb], 1.0);
        if (step(row).span.length() > slow_pass_factor * usual) {
          losses[step(row).rank].add(step(row).span.length() - usual, row);
        }
      }
    }
    for (const LostTime& loss : losses) {
      if (!matters(loss.total)) continue;
      const TimedStep& worst = step(loss.where);
      findings_.add(warning(
          Rule::slow_pass, worst,
          fmt::format(
              "on rank {}, {} far longer than usual, by {:.3g} ms in all; the worst is {}, by {:.3g} ms",
              number(worst.rank), plural(loss.times, "pass") + (loss.times == 1 ? " takes" : " take"),
              loss.total, describe::pass(first_pass(loss.where)), loss.worst),
          "look for a garbage collection, an allocation or the data loader"));
    }
  }

  const MeasuredIteration& measured_;
  const Program& program_;
  const Checks& checks_;
  Findings findings_;
};

}  // namespace

Findings find_slowdowns(const MeasuredIteration& measured, const Checks& checks) {
  return SlowdownFinder(measured, checks).run();
}

}  // namespace pipevet::measured
