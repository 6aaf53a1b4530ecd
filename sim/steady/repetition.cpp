#include "sim/steady/repetition.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "sim/steady/same_steps.h"

namespace pipevet::steady {
namespace {

/// Times that differ by less than this fraction of the makespan are the same, but for rounding.
constexpr double rounding = 1e-11;
/// Where a window may open, as fractions of the time for which all ranks are past their warm-up. A later one
/// has had longer to settle. They are odd numbers, so that nothing starts or ends just then.
constexpr std::array openings{0.7318471, 0.4462907, 0.1873541, 0.0317893};

/// The time from when every rank has begun its backwards until one has run its last forward.
Span steady_phase(const Analysis& analysis) {
  const Program& program = analysis.program;
  Span phase{0, never};
  for (const Id rank : program.written_ranks()) {
    const Ids steps = program.ranks[rank].steps;
    const auto first = std::ranges::find_if(steps, [&](Id step) {
      return (program.forward_only ? program.forward_of(step) : program.backward_of(step)) != none;
    });
    const auto backwards = std::views::reverse(steps);
    const auto last =
        std::ranges::find_if(backwards, [&](Id step) { return program.forward_of(step) != none; });
    if (first == steps.end() || last == backwards.end()) return {0, 0};
    phase = {std::max(phase.start, analysis.timeline.spans[*first].start),
             std::min(phase.end, analysis.timeline.spans[*last].end)};
  }
  return phase;
}

/// What the engine has under way on one rank at one moment: all steps before these have ended, with their
/// transfers, and none after them has started.
Ids steps_under_way(const Analysis& analysis, Id rank, double time) {
  const Ids steps = analysis.program.ranks[rank].steps;
  const Table<Span>& spans = analysis.timeline.spans;
  const Id first = *std::ranges::find_if(steps, [&](Id step) { return spans[step].end >= time; });
  Id end = *steps.end();
  while (end > first && spans[end - 1].start >= time) --end;
  return ids(first, end);
}

/// A transfer or a meeting that runs at some moment, under what tells it from the others.
struct Crossing {
  Id step;   ///< The step of the sender, or of the lowest member.
  Id other;  ///< The step of the receiver, or `step` again.
  Id node;

  auto operator<=>(const Crossing&) const = default;
};

std::vector<Crossing> crossings_at(const Analysis& analysis, double time) {
  std::vector<Crossing> running;
  const auto add = [&](Id node, const auto& steps) {
    const Span span = analysis.timeline.spans[node];
    if (span.start < time && span.end >= time) running.push_back({steps().first, steps().second, node});
  };
  const Matching& matching = analysis.matching;
  for (const Id row : ids(count(matching.transfers))) {
    add(analysis.graph.transfer_node(row),
        [&] { return std::pair(matching.transfers[row].from, matching.transfers[row].to); });
  }
  for (const Id row : ids(count(matching.meetings))) {
    add(analysis.graph.meeting_node(row), [&] {
      return std::pair(matching.meetings[row].steps.front(), matching.meetings[row].steps.front());
    });
  }
  std::ranges::sort(running);
  return running;
}

/// Tries windows that open at one moment.
class WindowFinder {
 public:
  WindowFinder(const Analysis& analysis, const StepComparer& comparer, const Period& period, double opening)
      : analysis_(analysis),
        program_(analysis.program),
        spans_(analysis.timeline.spans),
        comparer_(comparer),
        period_(period),
        opening_(opening),
        under_way_(program_.ranks.size()),
        anchors_(program_.ranks.size(), none) {
    for (const Id rank : program_.written_ranks()) {
      under_way_[rank] = steps_under_way(analysis, rank, opening);
      const Ids later = ids(*under_way_[rank].end(), *program_.ranks[rank].steps.end());
      const auto next =
          std::ranges::find_if(later, [&](Id step) { return program_.forward_of(step) != none; });
      if (next != later.end()) anchors_[rank] = program_.forward_of(*next);
    }
  }

  /// Lays out a window of so many turns by where each rank's next forward comes again. Returns false if the
  /// steady phase, which lasts until `end`, has no room for it and for most of its first copy.
  bool lay_out(Id turns, double end) {
    found_ = {.microbatches = turns * period_.length,
              .feeds = period_.feeds,
              .feed_size = program_.microbatches / period_.feeds,
              .stretches = std::vector<Extension::Stretch>(program_.ranks.size())};
    is_even_ = true;
    for (const Id rank : program_.written_ranks()) {
      if (anchors_[rank] == none) return false;
      const Pass& pass = program_.passes[anchors_[rank]];
      const Id mb = found_.microbatch(pass.mb, 1);
      const Id in_feed = pass.mb % found_.feed_size;
      if (in_feed < period_.warm_up || in_feed + (mb - pass.mb) + period_.cool_down >= found_.feed_size)
        return false;
      const Id again = program_.passes[analysis_.passes.at(pass.stage, mb, pass.replica).forward].step;
      if (again <= pass.step || program_.rank_of(again) != rank) return false;
      found_.stretches[rank] = {*under_way_[rank].begin(), again - pass.step};
      if (rank == 0) found_.window = {opening_, opening_ + (spans_[again].start - spans_[pass.step].start)};
      is_even_ = is_even_ && is_shifted(spans_[pass.step].start, spans_[again].start);
    }
    return found_.window.end + (found_.window.length() / 2) < end;
  }

  /// The window that is laid out, if all is the same at both its ends.
  std::optional<Extension> repetition() {
    const auto on_all_ranks = [&](auto holds) {
      return std::ranges::all_of(program_.written_ranks(), holds);
    };
    const bool repeats =
        is_even_ && found_.window.length() > 0 &&
        on_all_ranks([&](Id rank) { return same_steps_under_way(rank); }) && same_crossings() &&
        on_all_ranks([&](Id rank) { return steps_repeat(rank) && frees_what_it_takes(rank); });
    if (!repeats) return std::nullopt;
    for (const Id rank : program_.written_ranks()) count_late_waits(rank);
    return std::move(found_);
  }

 private:
  bool is_shifted(double first, double second) const {
    return std::abs(first + found_.window.length() - second) <= rounding * found_.window.end;
  }

  /// Whether one node is as far on as the window opens as another is as it closes. A launch takes no time of
  /// its own, though its span covers its transfers.
  bool same_progress(Id first, Id second) {
    const Span window = found_.window;
    const bool started = spans_[first].start < window.start;
    if (started != (spans_[second].start < window.end)) return false;
    if (!started || (analysis_.graph.is_step(first) && is_launch(program_.steps[first].op))) return true;
    const bool runs = spans_[first].end >= window.start;
    if (runs != (spans_[second].end >= window.end)) return false;
    if (runs) found_.counterparts[first] = second;
    return !runs || is_shifted(spans_[first].end, spans_[second].end);
  }

  bool same_steps_under_way(Id rank) {
    const Id distance = found_.stretches[rank].steps;
    const Ids before = under_way_[rank];
    const Ids after = steps_under_way(analysis_, rank, found_.window.end);
    return *before.begin() + distance == *after.begin() && before.size() == after.size() &&
           std::ranges::all_of(before, [&](Id step) { return same_progress(step, step + distance); });
  }

  bool same_crossings() {
    const auto copy_of = [&](Id step) { return step + found_.stretches[program_.rank_of(step)].steps; };
    return std::ranges::equal(
        crossings_at(analysis_, found_.window.start), crossings_at(analysis_, found_.window.end),
        [&](const Crossing& a, const Crossing& b) {
          return copy_of(a.step) == b.step && copy_of(a.other) == b.other && same_progress(a.node, b.node);
        });
  }

  Ids stretch_of(Id rank) const {
    return ids(found_.stretches[rank].first, found_.stretches[rank].first + found_.stretches[rank].steps);
  }

  bool steps_repeat(Id rank) const {
    const Ids stretch = stretch_of(rank);
    return comparer_.repeat(rank, ids(*stretch.begin(), std::max(*stretch.end(), *under_way_[rank].end())),
                            found_);
  }

  /// Each stage of the rank takes in the window's microbatches, and ends as many backwards.
  bool frees_what_it_takes(Id rank) const {
    std::map<Id, std::array<Id, 4>> by_stage;
    for (const Id step : stretch_of(rank)) {
      for (const Id pass : program_.passes_of(step)) {
        ++by_stage[program_.passes[pass].stage].at(static_cast<std::size_t>(program_.passes[pass].kind));
      }
    }
    return std::ranges::all_of(std::views::values(by_stage), [&](const std::array<Id, 4>& passes) {
      const auto [forwards, backwards, inputs, weights] = passes;
      return forwards == found_.microbatches / found_.feeds && inputs == weights &&
             backwards + weights == (program_.forward_only ? 0 : forwards);
    });
  }

  /// A stretch has as many waits as its launches have that come in their turn. The rest are at the rank's
  /// end.
  void count_late_waits(Id rank) {
    Extension::Stretch& stretch = found_.stretches[rank];
    const Id end = stretch.first + stretch.steps;
    const auto is_wait = [&](Id step) { return program_.steps[step].op == Op::wait; };
    auto in_turn = std::ranges::count_if(stretch_of(rank), is_wait);
    for (const Id step : ids(stretch.first, *program_.ranks[rank].steps.end())) {
      const Id awaited = program_.steps[step].arg;
      if (!is_wait(step) || awaited < stretch.first || awaited >= end || in_turn-- > 0) continue;
      stretch.first_late_wait = std::min(stretch.first_late_wait, step);
      ++stretch.late_waits;
    }
  }

  const Analysis& analysis_;
  const Program& program_;
  const Table<Span>& spans_;
  const StepComparer& comparer_;
  const Period& period_;
  double opening_;
  std::vector<Ids> under_way_;  ///< By rank, as the window opens.
  std::vector<Id> anchors_;     ///< By rank, the first forward that starts after those steps.
  Extension found_;
  bool is_even_ = true;  ///< Whether all the anchors come again after the same time.
};

}  // namespace

std::optional<Extension> find_repetition(const Analysis& analysis, const Period& period,
                                         const std::function<bool(const Extension&)>& suits) {
  const Span phase = steady_phase(analysis);
  if (phase.end <= phase.start) return std::nullopt;
  const StepComparer comparer(analysis);
  for (const double share : openings) {
    // With few digits in the opening, sums of costs that are exact stay so.
    WindowFinder finder(analysis, comparer, period,
                        static_cast<float>(phase.start + (share * phase.length())));
    for (Id turns = 1; finder.lay_out(turns, phase.end); ++turns) {
      std::optional<Extension> found = finder.repetition();
      if (found && suits(*found)) return found;
    }
  }
  return std::nullopt;
}

}  // namespace pipevet::steady
