#include "sim/summary.h"

#include <algorithm>

namespace pipevet {
namespace {

/// One stream's work is already in order, and ties must keep the order of issue.
template <class Events, class Time>
void sort_by_time(Events& events, Time time) {
  if (!std::ranges::is_sorted(events, {}, time)) std::ranges::stable_sort(events, {}, time);
}

double busy_time(const Analysis& analysis, Id rank, std::vector<Span>& spans) {
  spans.clear();
  for (const Id step : analysis.program.ranks[rank].steps) {
    if (is_work(analysis.program.steps[step].op)) spans.push_back(analysis.timeline.spans[step]);
  }
  sort_by_time(spans, &Span::start);
  double busy = 0;
  double covered = 0;
  for (const Span& span : spans) {
    busy += std::max(0.0, span.end - std::max(span.start, covered));
    covered = std::max(covered, span.end);
  }
  return busy;
}

}  // namespace

void memory_events(const Analysis& analysis, Id rank, std::vector<MemoryEvent>& events) {
  const Program& program = analysis.program;
  events.clear();
  for (const Id step : program.ranks[rank].steps) {
    if (!is_pass(program.steps[step].op) || !analysis.timeline.spans[step].ended()) continue;
    const Span span = analysis.timeline.spans[step];
    if (program.forward_of(step) != none) events.push_back({span.start, +1});
    const Id backward = program.backward_of(step);
    if (backward == none ? program.forward_only : program.passes[backward].kind != Op::I)
      events.push_back({span.end, -1});
  }
  sort_by_time(events, &MemoryEvent::time);
}

std::vector<Id> critical_path(const Analysis& analysis) {
  const Timeline& timeline = analysis.timeline;
  std::vector<Id> path;
  for (Id node = timeline.last; node != none; node = timeline.causes[node]) {
    const bool launch = analysis.graph.is_step(node) && is_launch(analysis.program.steps[node].op);
    if (!launch && timeline.spans[node].length() > 0) path.push_back(node);
  }
  std::ranges::reverse(path);
  return path;
}

Summary summarize(const Analysis& analysis) {
  Summary summary{.makespan = analysis.timeline.makespan, .critical_path = critical_path(analysis)};
  const auto idle = [&](double busy) {
    return summary.makespan > 0 ? std::max(0.0, 1 - (busy / summary.makespan)) : 0;
  };
  std::vector<Span> spans;
  std::vector<MemoryEvent> events;
  double busy = 0;
  for (const Id rank : ids(count(analysis.program.ranks))) {
    RankSummary& figures = summary.ranks.emplace_back();
    figures.busy = busy_time(analysis, rank, spans);
    figures.bubble = idle(figures.busy);
    busy += figures.busy;
    memory_events(analysis, rank, events);
    int held = 0;
    for (const MemoryEvent& event : events) {
      held += event.change;
      figures.peak_activations = std::max(figures.peak_activations, held);
    }
  }
  summary.bubble = idle(busy / static_cast<double>(summary.ranks.size()));
  return summary;
}

}  // namespace pipevet
