// The program runs to its end. Where it does not, the cycle is told as one wait a line.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "schedules/text.h"
#include "sim/describe.h"
#include "sim/graph/cycles.h"
#include "sim/verify/rules.h"

namespace pipevet {
namespace {

/// A cycle's stretch on one rank: `held` cannot start until `blocker` ends, which needs another rank.
struct Hold {
  Id rank;
  Id blocker;
  Id held;
  Id via;  ///< The first step after the blocker. It is a launch where the two share a queue.
};

/// The step on `rank` that takes part in a transfer or a meeting.
Id part_of(const Analysis& analysis, Id node, Id rank) {
  const Program& program = analysis.program;
  if (analysis.graph.is_meeting(node)) {
    const std::vector<Id>& steps = analysis.matching.meetings[analysis.graph.meeting_at(node)].steps;
    return *std::ranges::lower_bound(steps, *program.ranks[rank].steps.begin());
  }
  const Transfer& transfer = analysis.matching.transfers[analysis.graph.transfer_at(node)];
  if (program.rank_of(transfer.from) != program.rank_of(transfer.to) || program.ideal) {
    return program.rank_of(transfer.to) == rank ? transfer.to : transfer.from;
  }
  return std::min(transfer.from, transfer.to);
}

/// Cuts a cycle wherever it leaves a rank, or goes back to an earlier step of one.
std::vector<Hold> holds_of(const Analysis& analysis, std::vector<Id> cycle) {
  const Program& program = analysis.program;
  const Graph& graph = analysis.graph;
  // Start at the lowest step, which a cut must precede, and go round to it again.
  std::ranges::rotate(cycle, std::ranges::min_element(cycle));
  std::vector<Hold> holds;
  Id crossing = *std::ranges::find_if(
      std::views::reverse(cycle), [&](Id node) { return graph.is_transfer(node) || graph.is_meeting(node); });
  for (const Id node : cycle) {
    if (graph.is_transfer(node) || graph.is_meeting(node)) crossing = node;
    if (!graph.is_step(node)) continue;
    const Id rank = program.rank_of(node);
    const bool goes_on = !holds.empty() && holds.back().rank == rank && holds.back().held < node;
    if (!goes_on) holds.push_back({rank, part_of(analysis, crossing, rank), node, node});
    holds.back().held = node;
  }
  // Told backwards, each line's blocker needs the step that the next line is about.
  std::reverse(holds.begin() + 1, holds.end());
  return holds;
}

std::string tell(const Analysis& analysis, const Hold& hold, const Hold& next) {
  const Program& program = analysis.program;
  const std::string held = describe::cite(analysis, hold.held);
  const std::string needs =
      fmt::format("needs {} on rank {}", describe::step(analysis, next.held), next.rank);
  if (hold.blocker == hold.held) return fmt::format("rank {}: {} {}", hold.rank, held, needs);

  const Op via = program.steps[hold.via].op;
  std::string_view relation = "comes after the wait for";
  if (via == Op::sync) relation = "comes after a sync that waits for";
  if (is_launch(via))
    relation = hold.via == hold.held ? "is queued behind" : "waits for a launch that is queued behind";
  if (is_launch(via) && is_launch(program.steps[hold.held].op) &&
      analysis.matching.queue_of[program.steps[hold.via].arg] ==
          analysis.matching.queue_of[program.steps[hold.held].arg]) {
    relation = "is queued behind";
  }
  if (program.ideal) relation = "comes after";
  return fmt::format("rank {}: {} {} {}, which {}", hold.rank, held, relation,
                     describe::cite(analysis, hold.blocker), needs);
}

std::string who_waits(const std::vector<Hold>& holds) {
  std::set<Id> ranks;
  for (const Hold& hold : holds) ranks.insert(hold.rank);
  if (ranks.size() == 1) return fmt::format("rank {} waits for itself", *ranks.begin());
  if (ranks.size() > 6) return fmt::format("{} ranks wait for one another", ranks.size());
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const Id rank : ranks) numbers.push_back(std::to_string(rank));
  return fmt::format("ranks {} wait for {}", enumerate(numbers, "and"),
                     ranks.size() == 2 ? "each other" : "one another");
}

/// Any line of the cycle can be broken. One that only a queue's order holds is the cheapest to break.
std::string remedy(const Analysis& analysis, const std::vector<Hold>& holds) {
  const auto movable = [](const Hold& hold) { return hold.blocker != hold.held; };
  auto hold = std::ranges::find_if(
      holds, [&](const Hold& h) { return movable(h) && is_launch(analysis.program.steps[h.via].op); });
  if (hold == holds.end()) hold = std::ranges::find_if(holds, movable);
  if (hold == holds.end()) return "overlap other passes with one another, or run these one by one";
  const Op via = analysis.program.steps[hold->via].op;
  const std::string held = describe::step(analysis, hold->held);
  const std::string blocker = describe::step(analysis, hold->blocker);
  if (analysis.program.ideal) return fmt::format("on rank {}, run {} before {}", hold->rank, held, blocker);
  if (!is_launch(via))
    return fmt::format("on rank {}, get to {} before waiting for {}", hold->rank, held, blocker);
  return fmt::format("on rank {}, post {} before {}, or put the two in one batch with their partners",
                     hold->rank, held, blocker);
}

void explain(const Analysis& analysis, const std::vector<Hold>& holds, Finding& f) {
  constexpr std::size_t most_lines = 64;
  f.message = who_waits(holds);
  for (std::size_t i = 0; i < std::min(holds.size(), most_lines); ++i) {
    f.details.push_back(tell(analysis, holds[i], holds[(i + 1) % holds.size()]));
  }
  if (holds.size() > most_lines) f.details.push_back(fmt::format("and {} more", holds.size() - most_lines));
  f.hint = remedy(analysis, holds);
}

/// The holds of each knot that a run would reach, by lowest step. Counts the other knots in `later`.
std::vector<std::vector<Hold>> deadlocks(const Analysis& analysis, Id& later) {
  std::vector<Id> stuck;
  for (const Id node : ids(analysis.graph.size())) {
    if (!analysis.timeline.spans[node].started()) stuck.push_back(node);
  }
  std::vector<std::vector<Hold>> found;
  for (const Knot& knot : find_knots(analysis.graph, stuck)) {
    if (knot.first) found.push_back(holds_of(analysis, knot.cycle));
    later += knot.first ? 0 : 1;
  }
  std::ranges::sort(found, {}, [](const std::vector<Hold>& holds) { return holds.front().blocker; });
  return found;
}

bool repeats_a_peer(const Program& program, const Launch& launch) {
  if (launch.size < 2) return false;
  std::vector<std::pair<Id, bool>> ends;
  for (const Id row : launch.messages())
    ends.emplace_back(program.messages[row].peer, program.messages[row].send);
  std::ranges::sort(ends);
  return std::ranges::adjacent_find(ends) != ends.end();
}

void check_batch_rounds(const Analysis& analysis, Findings& findings) {
  const Program& program = analysis.program;
  if (std::ranges::none_of(program.launches,
                           [&](const Launch& launch) { return repeats_a_peer(program, launch); }))
    return;
  Runtime strict = analysis.runtime;
  strict.batch_rounds = true;
  const Analysis in_rounds(program, strict, Costs());
  if (in_rounds.timeline.complete) return;
  // Name the first batch that starts and then sticks in one of its rounds.
  const auto stuck = std::ranges::find_if(program.launches, [&](const Launch& launch) {
    const Span span = in_rounds.timeline.spans[launch.step];
    return span.started() && !span.ended() && repeats_a_peer(program, launch);
  });
  findings.warning(Rule::deadlock, program, stuck->step, [&](Finding& f) {
    f.message = fmt::format("{} may hang once messages outgrow NCCL's buffers",
                            describe::step(analysis, stuck->step));
    f.details = {
        "NCCL works through a batch in rounds, with one send and one receive for each peer in a round.",
        "A later round of this batch holds a transfer that a partner of an earlier one waits for."};
    f.hint = "group the partners' ops in the same way, or split this batch";
  });
}

}  // namespace

void check_progress(const Analysis& analysis, Findings& findings) {
  if (analysis.timeline.complete) return check_batch_rounds(analysis, findings);
  Id later = 0;
  for (const std::vector<Hold>& holds : deadlocks(analysis, later)) {
    findings.error(Rule::deadlock, analysis.program, holds.front().blocker, [&](Finding& f) {
      explain(analysis, holds, f);
      if (later > 0)
        f.details.push_back(
            fmt::format("Further on, the program has {}.", plural(std::exchange(later, 0), "more cycle")));
    });
  }
}

}  // namespace pipevet
