// Observes a run of a program as a flight recorder would.

#include <algorithm>

#include "sim/describe.h"
#include "traces/hangs/programs.h"
#include "traces/hangs/reading/texts.h"
#include "traces/hangs/words.h"

namespace pipevet::hangs {
namespace {

State state_of(const Span& span) {
  if (span.ended()) return State::completed;
  return span.started() ? State::started : State::scheduled;
}

/// For each call of a rank, its step, and its row of Program::messages or `none`.
using Origins = std::vector<std::pair<Id, Id>>;

Window window_of(const Program& program, Id rank, const std::vector<Span>& spans, Texts& texts,
                 Origins& origins) {
  Window window{.coverage = Coverage::whole};
  std::map<Id, Id> p2p_launches;
  for (const Id id : program.ranks[rank].launches) {
    const Launch& launch = program.launches[id];
    Call call{.group = launch.comm,
              .site = texts.row_of(describe::where(program, launch.step)),
              .state = state_of(spans[program.index_of(launch.step)]),
              .batched = launch.batched};
    if (program.steps[launch.step].op == Op::collective) {
      call.sequence = ++window.collectives[launch.comm];
      call.name = texts.row_of(name(program.collectives[launch.row].kind));
      window.calls.push_back(call);
      origins.emplace_back(launch.step, none);
      continue;
    }
    call.sequence = ++p2p_launches[launch.comm];
    for (const Id row : launch.messages()) {
      call.peer = program.messages[row].peer;
      call.kind = program.messages[row].send ? Kind::send : Kind::receive;
      call.name = texts.row_of(program.messages[row].send ? "send" : "recv");
      call.joins = row != launch.row;
      window.calls.push_back(call);
      origins.emplace_back(launch.step, row);
    }
  }
  return window;
}

}  // namespace

Observation observe_run(const Analysis& analysis, std::span<const std::vector<Span>> spans) {
  const Program& program = analysis.program;
  Observation observation{.ranks = std::vector<Window>(program.ranks.size()),
                          .queues = analysis.runtime.eager ? Queues::by_group : Queues::by_pair,
                          .records_starts = true,
                          .timed_out = true};
  for (const Communicator& comm : program.comms) {
    Group& group = observation.groups.emplace_back(Group{comm.name, comm.name, comm.members});
    if (group.members.empty())
      std::ranges::copy(ids(count(program.ranks)), std::back_inserter(group.members));
  }
  Texts texts;
  std::vector<Origins> origins(program.ranks.size());
  for (const Id rank : ids(count(spans))) {
    if (spans[rank].size() < program.ranks[rank].steps.size()) continue;
    observation.ranks[rank] = window_of(program, rank, spans[rank], texts, origins[rank]);
  }
  observation.texts = texts.all();
  observation.purpose = [&analysis, origins = std::move(origins)](Id rank, Id call) {
    const auto [step, message] = origins[rank][call];
    if (message != none) return words::purpose(analysis, message);
    const Id pass = analysis.program.node_of(step).pass;
    return pass == none ? "" : words::purpose(analysis.program.passes[pass]);
  };
  return observation;
}

}  // namespace pipevet::hangs
