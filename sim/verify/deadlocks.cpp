// The program runs to its end. Where it does not, the cycle is told as one wait a line.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "schedules/base/text.h"
#include "sim/describe.h"
#include "sim/graph/cycles.h"
#include "sim/verify/rules.h"

namespace pipevet {
namespace {

/// A cycle's stretch on one rank: `held` cannot go on before `blocker` does, which needs another rank.
struct Hold {
  Id rank;
  Id crossing;  ///< The node at which the blocker waits.
  Id blocker;
  Id held;
  Id via;  ///< The first step of the stretch after the blocker, or the blocker if there is none.
};

/// The step that takes part in a crossing, on the rank of `after`, a step that waits for it.
Id part_of(const Analysis& analysis, Id node, Id after) {
  const Program& program = analysis.program;
  if (analysis.graph.is_handshake(node)) return after;  // Its first successor is the call's return.
  const Id rank = program.rank_of(after);
  if (analysis.graph.is_meeting(node)) {
    const std::vector<Id>& steps = analysis.matching.meetings[analysis.graph.meeting_at(node)].steps;
    return *std::ranges::lower_bound(steps, *program.ranks[rank].steps.begin());
  }
  const Transfer& transfer = analysis.matching.transfers[analysis.graph.transfer_at(node)];
  if (program.rank_of(transfer.to) != rank) return transfer.from;
  return program.rank_of(transfer.from) == rank && !program.ideal ? std::min(transfer.from, transfer.to)
                                                                  : transfer.to;
}

/// Cuts a cycle wherever it leaves a rank, or goes back to an earlier step of one.
std::vector<Hold> holds_of(const Analysis& analysis, std::vector<Id> cycle) {
  const Graph& graph = analysis.graph;
  // Only a crossing leads back to the lowest step, so start at the last crossing before it.
  const auto lowest = std::ranges::min_element(
      cycle, {}, [&](Id node) { return graph.is_crossing(node) ? none : graph.step_at(node); });
  std::ranges::rotate(cycle, lowest);
  std::ranges::rotate(cycle, std::ranges::find_if(
                                 std::views::reverse(cycle),
                                 [&](Id node) {
                                   return graph.is_crossing(node);
                                 }).base() -
                                 1);

  std::vector<Hold> holds;
  Id crossing = none;
  for (const Id node : cycle) {
    if (graph.is_crossing(node)) {
      crossing = node;
      continue;
    }
    const Id step = graph.step_at(node);
    const Id rank = analysis.program.rank_of(step);
    if (holds.empty() || holds.back().rank != rank || holds.back().held > step) {
      holds.push_back({rank, crossing, part_of(analysis, crossing, step), step, step});
    }
    Hold& hold = holds.back();
    hold.held = step;
    if (hold.via == hold.blocker) hold.via = step;
  }
  // Told backwards, each line's blocker needs the step that the next line is about.
  std::reverse(holds.begin() + 1, holds.end());
  return holds;
}

bool share_a_queue(const Analysis& analysis, Id a, Id b) {
  const Step& first = analysis.program.steps[a];
  const Step& second = analysis.program.steps[b];
  return is_launch(first.op) && is_launch(second.op) &&
         analysis.matching.queue_of[first.arg] == analysis.matching.queue_of[second.arg];
}

std::string_view relation(const Analysis& analysis, const Hold& hold) {
  const Step& via = analysis.program.steps[hold.via];
  if (analysis.graph.is_handshake(hold.crossing)) return "is not issued until the host returns from";
  if (share_a_queue(analysis, hold.blocker, hold.held)) return "is queued behind";
  if (share_a_queue(analysis, hold.blocker, hold.via)) return "waits for a launch that is queued behind";
  if (via.op == Op::wait && via.arg == hold.blocker) return "comes after the wait for";
  return via.op == Op::sync ? "comes after a sync that waits for" : "comes after";
}

std::string tell(const Analysis& analysis, const Hold& hold, const Hold& next) {
  std::string needs = fmt::format("needs {} on rank {}", describe::step(analysis, next.held), next.rank);
  if (analysis.graph.is_handshake(hold.crossing)) {
    const bool creates = analysis.matching.handshakes[analysis.graph.handshake_at(hold.crossing)].creates;
    needs += creates ? " to create their communicator" : " to finish connecting";
  }
  const std::string held = describe::cite(analysis, hold.held);
  if (hold.blocker == hold.held) return fmt::format("rank {}: {} {}", hold.rank, held, needs);
  return fmt::format("rank {}: {} {} {}, which {}", hold.rank, held, relation(analysis, hold),
                     describe::cite(analysis, hold.blocker), needs);
}

std::string who_waits(const std::vector<Hold>& holds) {
  std::set<Id> ranks;
  for (const Hold& hold : holds) ranks.insert(hold.rank);
  return describe::deadlocked(ranks);
}

/// Any line of the cycle can be broken. One that only a queue's order holds is the cheapest to break.
std::string remedy(const Analysis& analysis, const std::vector<Hold>& holds) {
  if (std::ranges::any_of(holds, [&](const Hold& h) { return analysis.graph.is_handshake(h.crossing); })) {
    return "use every communicator and connection once beforehand, a peer at a time and in one order on all "
           "ranks";
  }
  const auto movable = [](const Hold& h) { return h.blocker != h.held; };
  const auto queued = [&](const Hold& h) { return movable(h) && share_a_queue(analysis, h.blocker, h.held); };
  auto hold = std::ranges::find_if(holds, queued);
  if (hold == holds.end()) hold = std::ranges::find_if(holds, movable);
  if (hold == holds.end()) return "pair other steps with one another, or run their parts one by one";

  const std::string held = describe::step(analysis, hold->held);
  const std::string blocker = describe::step(analysis, hold->blocker);
  if (analysis.program.ideal) return fmt::format("on rank {}, run {} before {}", hold->rank, held, blocker);
  if (!queued(*hold)) {
    return fmt::format("on rank {}, get to {} before waiting for {}", hold->rank, held, blocker);
  }
  return fmt::format("on rank {}, post {} before {}, or put the two in one batch with their partners",
                     hold->rank, held, blocker);
}

/// Says which batch of a cycle is held up between two of its rounds, and how to mend that.
void explain_rounds(const Analysis& analysis, const std::vector<Hold>& holds, Finding& f) {
  const Program& program = analysis.program;
  for (const Hold& hold : holds) {
    const bool is_batch = hold.held == hold.blocker && program.steps[hold.held].op == Op::p2p;
    const Id row = is_batch ? repeated_message(program, program.launch_of(hold.held)) : none;
    if (row == none) continue;
    const Message& message = program.messages[row];
    f.details.push_back(
        fmt::format("NCCL runs a batch in rounds, each with one send and one receive for every peer, and "
                    "starts a round only when the one before has ended. On rank {}, {} {} rank {} twice.",
                    hold.rank, describe::step(analysis, hold.held),
                    message.send ? "sends to" : "receives from", message.peer));
    f.hint = "post the messages in the same batches on both sides, or name each peer once in a batch";
    return;
  }
  f.details.emplace_back("The cycle arises because NCCL runs a batch that names a peer twice in rounds.");
}

void explain(const Analysis& analysis, const std::vector<Hold>& holds, Finding& f) {
  constexpr std::size_t most_lines = 64;
  f.message = who_waits(holds);
  for (std::size_t i = 0; i < std::min(holds.size(), most_lines); ++i) {
    const Hold& hold = holds[i];
    const Hold& next = holds[(i + 1) % holds.size()];
    f.details.push_back(tell(analysis, hold, next));
    if (hold.held != hold.blocker) {
      f.arrows.push_back(arrow_between(analysis.program, hold.held, hold.blocker));
    }
    f.arrows.push_back(arrow_between(analysis.program, hold.blocker, next.held));
  }
  if (holds.size() > most_lines) f.details.push_back(fmt::format("and {} more", holds.size() - most_lines));
  // A connection needs a call with another peer only through the batches that the two have in common.
  for (const Hold& hold : std::views::take(holds, most_lines)) {
    if (!analysis.graph.is_handshake(hold.crossing)) continue;
    const Handshake& handshake = analysis.matching.handshakes[analysis.graph.handshake_at(hold.crossing)];
    const auto batch = std::ranges::find_if(
        handshake.steps, [&](Id step) { return analysis.program.launch_of(step).size > 1; });
    if (handshake.creates || batch == handshake.steps.end()) continue;
    f.details.push_back(fmt::format("A batch opens all its new connections together, as {} on rank {} does.",
                                    describe::step(analysis, *batch), analysis.program.rank_of(*batch)));
    break;
  }
  f.hint = remedy(analysis, holds);
  if (analysis.hangs_in_rounds) explain_rounds(analysis, holds, f);
}

void check_cycles(const Analysis& analysis, Findings& findings) {
  std::vector<Id> stuck;
  for (const Id node : ids(analysis.graph.size())) {
    if (!analysis.timeline.spans[node].started()) stuck.push_back(node);
  }
  std::vector<std::vector<Hold>> reached;
  Id later = 0;
  for (const Knot& knot : find_knots(analysis.graph, stuck)) {
    if (knot.first) reached.push_back(holds_of(analysis, knot.cycle));
    later += knot.first ? 0 : 1;
  }
  std::ranges::sort(reached, {}, [](const std::vector<Hold>& holds) { return holds.front().blocker; });
  for (const std::vector<Hold>& holds : reached) {
    const bool sure =
        std::ranges::all_of(holds, [&](const Hold& hold) { return analysis.program.is_sure(hold.held); });
    findings.error_if(sure, Rule::deadlock, analysis.program, holds.front().blocker, [&](Finding& f) {
      explain(analysis, holds, f);
      if (later == 0) return;
      f.details.push_back(
          fmt::format("Further on, the program has {}.", plural(std::exchange(later, 0), "more cycle")));
    });
  }
}

/// A member that skips a collective is collective-mismatch's to report. One that sits out a batch is legal,
/// once the communicator exists.
void check_creation(const Analysis& analysis, const Handshake& handshake, Findings& findings) {
  const Program& program = analysis.program;
  const auto batch =
      std::ranges::find(handshake.steps, Op::p2p, [&](Id step) { return program.steps[step].op; });
  if (handshake.complete || batch == handshake.steps.end()) return;
  findings.error_if(program.is_sure(none), Rule::deadlock, program, *batch, [&](Finding& f) {
    const std::string& comm = program.comms[handshake.comm].name;
    f.message = fmt::format("rank {} blocks in {} to create communicator {}, which rank {} never uses",
                            f.rank, describe::step(analysis, *batch), comm,
                            first_absent(program, handshake.comm, handshake.steps));
    f.hint = fmt::format(
        "run a collective of all members on {} first, or pass device_id to init_process_group", comm);
  });
}

}  // namespace

void check_deadlocks(const Analysis& analysis, Findings& findings) {
  if (analysis.timeline.complete) return;
  for (const Handshake& handshake : analysis.matching.handshakes) {
    check_creation(analysis, handshake, findings);
  }
  check_cycles(analysis, findings);
}

}  // namespace pipevet
