#include "exec/launch/measured.h"

#include <fmt/core.h>

#include <cmath>

#include "sim/describe.h"

namespace pipevet::exec {
namespace {

Span overlap_of(const Timeline& timeline, std::span<const Id> steps) {
  Span shared{0, never};
  for (const Id step : steps) {
    if (step == none) return {};
    shared = {std::max(shared.start, timeline.spans[step].start),
              std::min(shared.end, timeline.spans[step].end)};
  }
  // NCCL may end a small send before its receive starts.
  return {shared.start, std::max(shared.start, shared.end)};
}

Finding hang(const Outcome& outcome) {
  Finding finding{.rule = Rule::run, .message = "the run hangs: " + outcome.why};
  if (!outcome.silent.empty()) {
    finding.details.push_back(
        fmt::format("Rank {} does not answer, so its process may be stopped.", outcome.silent.front()));
  }
  return finding;
}

}  // namespace

Timeline measured_timeline(const Analysis& analysis, const Outcome& outcome) {
  Timeline timeline{.spans = Table<Span>(analysis.graph.size()),
                    .causes = Table<Id>(analysis.graph.size(), none),
                    .complete = outcome.cause == Termination::finished};
  double origin = never;
  for (const Span& span : std::views::join(outcome.spans)) origin = std::min(origin, span.start);
  const auto since_origin = [&](double time) {
    if (time == never) return never;
    timeline.makespan = std::max(timeline.makespan, (time - origin) * 1000);
    return (time - origin) * 1000;
  };
  for (const Id rank : ids(count(outcome.spans))) {
    Id step = *analysis.program.ranks[rank].steps.begin();
    for (const Span& span : outcome.spans[rank]) {
      timeline.spans[step++] = {since_origin(span.start), since_origin(span.end)};
    }
  }
  for (const Id id : ids(count(analysis.matching.transfers))) {
    const Transfer& transfer = analysis.matching.transfers[id];
    timeline.spans[analysis.graph.transfer_node(id)] =
        overlap_of(timeline, std::array{transfer.from, transfer.to});
  }
  for (const Id id : ids(count(analysis.matching.meetings))) {
    timeline.spans[analysis.graph.meeting_node(id)] =
        overlap_of(timeline, analysis.matching.meetings[id].steps);
  }
  return timeline;
}

std::vector<StuckStep> stuck_steps(const LaneMap& lane_map, const Outcome& outcome) {
  std::vector<StuckStep> stuck;
  for (const Id rank : ids(count(outcome.spans))) {
    std::set<Id> lanes;
    for (const Id index : ids(count(outcome.spans[rank]))) {
      const Id step = lane_map.program().ranks[rank].steps[index];
      if (outcome.spans[rank][index].ended() || !lanes.insert(lane_map.lane_of(step)).second) continue;
      const Step& row = lane_map.program().steps[step];
      const bool awaits_launch = row.op == Op::wait && is_launch(lane_map.program().steps[row.arg].op);
      const std::string name = describe::step(lane_map.analysis(), awaits_launch ? row.arg : step);
      stuck.push_back({rank, index, lane_map.lane_name(step), awaits_launch ? "the wait for " + name : name});
    }
  }
  return stuck;
}

std::optional<Finding> finding_of(const Outcome& outcome, Dtype dtype) {
  if (outcome.cause == Termination::hung) return hang(outcome);
  if (outcome.cause != Termination::finished) {
    const bool started = std::ranges::any_of(std::views::join(outcome.spans), &Span::started);
    return Finding{
        .rule = Rule::undecided,
        .severity = Severity::warning,
        .message = (started ? "the run did not finish: " : "the run did not start: ") + outcome.why};
  }
  if (!outcome.comparison || outcome.comparison->error <= tolerance(dtype)) return std::nullopt;
  const auto& [loss, error, where] = *outcome.comparison;
  Finding wrong{.rule = Rule::run};
  if (std::isfinite(error)) {
    wrong.message = fmt::format("{} is off by {:.2g} of the serial run's, where rounding explains {:g}",
                                where, error, tolerance(dtype));
  } else {
    wrong.message = where + " has no finite value";
    wrong.details = {"Memory holds NaN until it is written, and after it is freed."};
  }
  return wrong;
}

std::optional<double> median_step_seconds(const Outcome& outcome) {
  std::vector<double> times = outcome.step_seconds;
  if (times.empty()) return std::nullopt;
  std::ranges::sort(times);
  return (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
}

}  // namespace pipevet::exec
