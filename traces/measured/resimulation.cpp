#include "traces/measured/resimulation.h"

#include <fmt/core.h>

#include <algorithm>

#include "sim/cost/cost_table.h"

namespace pipevet::measured {
namespace {

double usual_transit(const MeasuredIteration& measured) {
  std::vector<double> transits;
  for (const MeasuredTransfer& transfer : measured.transfers) {
    if (transfer.transit) transits.push_back(*transfer.transit);
  }
  return median(std::move(transits));
}

/// A message that nobody saw arrive takes the usual time.
class OwnCosts final : public Costs {
 public:
  OwnCosts(const MeasuredIteration& measured, const std::vector<double>& lengths)
      : usual_(usual_transit(measured)), steps_(measured.program().steps.size()) {
    const Program& program = measured.program();
    for (const Id row : ids(count(lengths))) {
      steps_[measured.steps[row].step] = lengths[row] + measured.steps[row].overhead;
    }
    for (const MeasuredTransfer& transfer : measured.transfers) {
      const Pass& reader = program.passes[transfer.reader];
      transits_[program.ideal ? reader.step : reader.in] = transfer.transit.value_or(usual_);
    }
  }

  double step(const Program& /*program*/, Id step) const override { return steps_[step]; }
  double transfer(const Program& program, const Transfer& transfer) const override {
    const auto found =
        transits_.find(program.ideal ? transfer.to : program.messages[transfer.receive].buffer);
    return found == transits_.end() ? 0 : found->second;
  }

 private:
  double usual_;
  std::vector<double> steps_;
  std::map<Id, double> transits_;  ///< By the buffer that is received, or in an ideal program by its reader.
};

/// A message that nobody saw arrive is drawn with the usual length.
Timeline observed_timeline(const MeasuredIteration& measured, const Analysis& analysis) {
  const Graph& graph = analysis.graph;
  Timeline timeline{.spans = Table<Span>(graph.size()),
                    .causes = Table<Id>(graph.size(), none),
                    .makespan = measured.makespan,
                    .complete = true};
  for (const TimedStep& timed : measured.steps) timeline.spans[timed.step] = timed.span;
  const double usual = usual_transit(measured);
  for (const MeasuredTransfer& transfer : measured.transfers) {
    const Origin input = analysis.flow.input(transfer.reader);
    if (input.kind != Origin::transfer) continue;
    const double start =
        std::clamp(std::max(transfer.sent, transfer.posted), 0.0, measured.steps[transfer.to].span.start);
    const double end =
        std::min(start + transfer.transit.value_or(usual), measured.steps[transfer.to].span.start);
    timeline.spans[graph.transfer_node(input.row)] = {start, end};
    if (analysis.program.ideal) continue;
    const Transfer& matched = analysis.matching.transfers[input.row];
    timeline.spans[matched.from] = {std::clamp(transfer.sent, 0.0, start), end};
    timeline.spans[matched.to] = {std::clamp(transfer.posted, 0.0, start), end};
  }
  return timeline;
}

}  // namespace

/// A pass is also charged the host's usual time after it, in which its messages are posted.
std::string costs_of(const MeasuredIteration& measured, Id rank, double scale) {
  const Program& program = measured.program();
  std::map<std::pair<Id, Op>, std::vector<double>> lengths;
  std::vector<std::vector<double>> overheads(measured.recorded_ranks.size());
  for (const TimedStep& timed : measured.steps) overheads[timed.rank].push_back(timed.overhead);
  std::vector<double> usual;
  std::ranges::transform(overheads, std::back_inserter(usual), median);
  for (const TimedStep& timed : measured.steps) {
    const Id forward = program.forward_of(timed.step);
    const Id stage = program.passes[forward == none ? program.backward_of(timed.step) : forward].stage;
    lengths[{stage, program.steps[timed.step].op}].push_back(
        (timed.span.length() * (timed.rank == rank ? scale : 1)) + usual[timed.rank]);
  }
  std::string text = fmt::format("stages={},p2p={:.4g}", program.stages, usual_transit(measured));
  for (const auto& [key, times] : lengths) {
    text += fmt::format(",{}@{}={:.5g}", name(key.second), key.first, median(times));
  }
  const std::vector<double> factors = microbatch_factors(measured);
  for (const Id mb : ids(count(factors))) text += fmt::format(",mb@{}={:.4g}", mb, factors[mb]);
  return text;
}

double replay(const MeasuredIteration& measured, const std::vector<double>& lengths, const Runtime& runtime) {
  return Analysis(measured.program(), runtime, OwnCosts(measured, lengths)).timeline.makespan;
}

Resimulation::Resimulation(const MeasuredIteration& measured, const Checks& checks)
    : costs(costs_of(measured)),
      simulated(verify(measured.schedule, checks, CostTable(costs, measured.program().stages))),
      replayed(replay(measured, measured.replicas.front().lengths, checks.runtime)),
      slowdowns(find_slowdowns(measured, checks)) {
  if (!simulated.analysis) return;
  observed = std::make_unique<Analysis>(*simulated.analysis);
  observed->timeline = observed_timeline(measured, *observed);
}

}  // namespace pipevet::measured
