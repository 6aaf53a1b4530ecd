#include "sim/summary.h"

#include <algorithm>

#include "sim/verify/verify.h"

namespace pipevet {
namespace {

/// One stream's work is already in order, and ties must keep the order of issue.
template <class Events, class Time>
void sort_by_time(Events& events, Time time) {
  if (!std::ranges::is_sorted(events, {}, time)) std::ranges::stable_sort(events, {}, time);
}

/// Leaves spans that are in order and apart, and cover the same time.
void merge(std::vector<Span>& spans) {
  sort_by_time(spans, &Span::start);
  std::size_t kept = 0;
  for (const Span span : spans) {
    if (kept > 0 && span.start <= spans[kept - 1].end) {
      spans[kept - 1].end = std::max(spans[kept - 1].end, span.end);
    } else {
      spans[kept++] = span;
    }
  }
  spans.resize(kept);
}

double total(const std::vector<Span>& spans) {
  double sum = 0;
  for (const Span& span : spans) sum += span.length();
  return sum;
}

/// The time that two merged lists share within a window.
double overlap(const std::vector<Span>& a, const std::vector<Span>& b, Span window = {0, never}) {
  double sum = 0;
  for (auto i = a.begin(), j = b.begin(); i != a.end() && j != b.end(); ++(i->end < j->end ? i : j)) {
    sum +=
        std::max(0.0, std::min({i->end, j->end, window.end}) - std::max({i->start, j->start, window.start}));
  }
  return sum;
}

void work_spans(const Analysis& analysis, Id rank, std::vector<Span>& spans) {
  spans.clear();
  for (const Id step : analysis.program.ranks[rank].steps) {
    const Span span = analysis.timeline.spans[step];
    if (is_work(analysis.program.steps[step].op) && span.ended()) spans.push_back(span);
  }
  merge(spans);
}

int peak(const std::vector<MemoryEvent>& events) {
  int held = 0;
  int most = 0;
  for (const MemoryEvent& event : events) most = std::max(most, held += event.change);
  return most;
}

}  // namespace

void communication_spans(const Analysis& analysis, Id rank, std::vector<Span>& spans) {
  const Program& program = analysis.program;
  const auto add = [&](Id node) {
    const Span span = analysis.timeline.spans[node];
    if (span.ended() && span.length() > 0) spans.push_back(span);
  };
  spans.clear();
  // With no launches to hold the sender, a transfer is the receiver's alone.
  for (const Id step : program.ideal ? program.ranks[rank].steps : ids(0)) {
    for (const Id pass : program.passes_of(step)) {
      const Origin input = analysis.flow.input(pass);
      if (input.kind == Origin::transfer) add(analysis.graph.transfer_node(input.row));
    }
  }
  for (const Id id : program.ranks[rank].launches) {
    const Launch& launch = program.launches[id];
    for (const Id row : launch.messages()) {
      add(analysis.graph.transfer_node(analysis.matching.transfer_of[row]));
    }
    if (launch.size == 0 && program.steps[launch.step].op == Op::collective) add(analysis.graph.end_of(id));
  }
  merge(spans);
}

void memory_events(const Analysis& analysis, Id rank, std::vector<MemoryEvent>& events) {
  const Program& program = analysis.program;
  const Table<Span>& spans = analysis.timeline.spans;
  const auto add = [&](double time, int change) {
    if (time != never) events.push_back({time, change});
  };
  events.clear();
  for (const Id step : program.ranks[rank].steps) {
    if (!is_pass(program.steps[step].op)) continue;
    const Id forward = program.forward_of(step);
    const Id backward = program.backward_of(step);
    if (forward != none) add(spans[program.first_step(forward)].start, +1);
    if (backward == none ? program.forward_only : program.passes[backward].kind != Op::I) {
      add(spans[program.last_step(backward == none ? forward : backward)].end, -1);
    }
  }
  sort_by_time(events, &MemoryEvent::time);
}

IdleTime idle_time(const Analysis& analysis, Id rank) {
  const Program& program = analysis.program;
  const double end = analysis.timeline.makespan;
  double steady_from = end;
  double steady_to = 0;
  for (const Id step : program.ranks[rank].steps) {
    for (const Id pass : program.passes_of(step)) {
      const bool forward = program.passes[pass].kind == Op::F;
      if (!forward || program.forward_only) {
        steady_from = std::min(steady_from, analysis.timeline.spans[program.first_step(pass)].start);
      }
      if (forward) {
        steady_to = std::max(steady_to, std::min(end, analysis.timeline.spans[program.last_step(pass)].end));
      }
    }
  }
  if (program.passes.empty()) std::swap(steady_from, steady_to);
  steady_to = std::max(steady_from, steady_to);

  std::vector<Span> work;
  std::vector<Span> occupied;
  work_spans(analysis, rank, work);
  communication_spans(analysis, rank, occupied);
  occupied.insert(occupied.end(), work.begin(), work.end());
  merge(occupied);
  const auto idle_in = [&](Span span) { return std::max(0.0, span.length() - overlap(occupied, {span})); };
  return {std::max(0.0, total(occupied) - total(work)), idle_in({0, steady_from}), idle_in({steady_to, end}),
          idle_in({steady_from, steady_to})};
}

/// Going back in time, the path leaves the window by a node that runs as it opens, and goes on from that
/// node's counterpart in the copy before.
std::vector<PathNode> critical_path(const Analysis& analysis, const Extension& extension) {
  const Timeline& timeline = analysis.timeline;
  std::vector<PathNode> path;
  Id passed = extension.copies;
  for (Id node = timeline.last; node != none; node = timeline.causes[node]) {
    for (; passed > 0 && timeline.spans[node].start < extension.window.start; --passed) {
      node = extension.counterparts.at(node);
    }
    const bool launch = analysis.graph.is_step(node) && is_launch(analysis.program.steps[node].op);
    if (!launch && timeline.spans[node].length() > 0) path.push_back({node, passed});
  }
  std::ranges::reverse(path);
  return path;
}

Summary summarize(const Analysis& analysis, const Extension& extension) {
  Summary summary{.makespan = analysis.timeline.makespan + extension.added_time(),
                  .critical_path = critical_path(analysis, extension)};
  const auto idle = [&](double busy) {
    return summary.makespan > 0 ? std::max(0.0, 1 - (busy / summary.makespan)) : 0;
  };
  std::vector<Span> work;
  std::vector<Span> traffic;
  std::vector<MemoryEvent> events;
  double busy = 0;
  for (const Id rank : analysis.program.written_ranks()) {
    work_spans(analysis, rank, work);
    communication_spans(analysis, rank, traffic);
    memory_events(analysis, rank, events);
    const auto extended = [&](const std::vector<Span>& a, const std::vector<Span>& b) {
      return overlap(a, b) + (extension.copies == 0 ? 0 : extension.copies * overlap(a, b, extension.window));
    };
    const double working = extended(work, work);
    const double hidden = extended(work, traffic);
    const RankSummary& figures =
        summary.ranks.emplace_back(rank, working, idle(working), peak(events),
                                   Communication{hidden, std::max(0.0, extended(traffic, traffic) - hidden)});
    busy += figures.busy;
    summary.communication.hidden += hidden;
    summary.communication.exposed += figures.communication.exposed;
  }
  const auto ranks = static_cast<double>(summary.ranks.size());
  summary.bubble = idle(busy / ranks);
  summary.communication.hidden /= ranks;
  summary.communication.exposed /= ranks;
  return summary;
}

std::optional<Summary> summary_of(const Report& report) {
  if (!report.analysis || !report.analysis->timeline.complete) return std::nullopt;
  return summarize(*report.analysis, report.extension);
}

}  // namespace pipevet
