// Ranks that have stopped, on the host or on the device.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "traces/hangs/agreement.h"
#include "traces/hangs/causes/cause.h"
#include "traces/hangs/words.h"

namespace pipevet::hangs {
namespace {

std::string last_call(const Observation& observation, Id rank, Id group) {
  const Window& window = observation.ranks[rank];
  if (window.coverage > Coverage::active && !window.calls.empty()) {
    return fmt::format("its last call: {}, {}", words::launch(observation, rank, count(window.calls) - 1),
                       window.calls.back().is_pending() ? "pending" : "completed");
  }
  if (window.coverage == Coverage::whole) return "it has made no call at all";
  const auto issued = window.collectives.find(group);
  if (issued == window.collectives.end() || issued->second == 0)
    return "its dump does not have its last call";
  return fmt::format("its dump does not have its last call; in {}, it got as far as collective {}",
                     words::group(observation, group), issued->second);
}

/// The cause for a call that its partners have passed over, or that should never have been made.
Cause without_partner(const Observation& observation, const Rendezvous& awaited,
                      const std::vector<Id>& absent) {
  const Party& waiter = first_waiter(awaited);
  Cause cause{{.rule = awaited.is_transfer ? Rule::unmatched_p2p : Rule::collective_mismatch}, absent};
  cause.finding.message = fmt::format(
      "{} has no partner on {}", words::call(observation, waiter.rank, waiter.call), words::ranks(absent));
  cause.finding.details = {who_waits_in(observation, awaited)};
  return cause;
}

/// Whether a rank has got ahead of its earlier steps, by leaving calls out or moving them.
bool has_skipped(Evidence& evidence, Id rank) {
  const std::optional<Departure>& departure = evidence.history(rank).departure;
  return departure && (departure->change == Departure::left_out || departure->change == Departure::reordered);
}

/// Whether a rank has made a call that its earlier steps lack, and not merely one of another size.
bool has_added(Evidence& evidence, Id rank) {
  const std::optional<Departure>& departure = evidence.history(rank).departure;
  if (!departure || departure->made.empty()) return false;
  if (departure->is_doubtful && evidence.observation.ranks[rank].coverage != Coverage::whole) return false;
  if (departure->expected.empty()) return true;
  const Call& made = evidence.observation.call(rank, departure->made.front());
  const Call& expected = evidence.observation.call(rank, departure->expected.front());
  return std::tie(made.group, made.name, made.peer) != std::tie(expected.group, expected.name, expected.peer);
}

/// Explains a rendezvous whose absent parties include some that have nothing pending.
void explain_idle(Evidence& evidence, const Rendezvous& awaited, std::set<Id>& told, Causes& causes) {
  std::vector<Id> idle = ranks_with(awaited, Party::absent);
  std::erase_if(idle, [&](Id rank) { return !evidence.is_idle(rank) || !told.insert(rank).second; });
  if (idle.empty()) return;
  const std::vector<Id> waiters = ranks_with(awaited, Party::pending);
  const bool is_outnumbered = waiters.size() <= 2 && idle.size() > waiters.size();
  std::vector<Id> both = is_outnumbered ? waiters : idle;
  std::ranges::copy(is_outnumbered ? idle : waiters, std::back_inserter(both));

  const auto unpartnered = [&]() -> Cause& {
    return causes.emplace_back(without_partner(evidence.observation, awaited, idle));
  };
  const Id deviant = evidence.sole_deviant(both);
  if (std::ranges::count(idle, deviant) > 0 || (deviant != none && has_skipped(evidence, deviant))) {
    return blame_deviant(evidence, deviant, unpartnered());
  }
  // A new call may be a slip. It may as well start a checkpoint, which the idle ranks never reached.
  if (is_outnumbered || (waiters.size() == 1 && has_added(evidence, waiters.front()))) {
    Cause& cause = unpartnered();
    cause.finding.details.push_back(
        fmt::format("Either the call is one too many, as with uneven data, or {} stopped on the host.",
                    words::ranks(idle)));
    return guess(is_outnumbered ? waiters : both, cause);
  }
  const auto has_no_dump = [&](const Party& party) {
    return evidence.observation.ranks[party.rank].coverage == Coverage::nothing;
  };
  for (const Id rank : idle) {
    Cause& cause = causes.emplace_back(stopped_host(evidence, rank, awaited));
    if (std::ranges::any_of(awaited.parties, has_no_dump)) {
      hedge("it may be making a communicator with a rank that left no dump", cause);
    } else if (awaited.is_transfer && !awaited.is_exact) {
      hedge("the dumps lack the older sends and receives, one of which may be the partner", cause);
    }
  }
}

Cause stopped_device(const Evidence& evidence, const Front& front, const std::string& why) {
  const Observation& observation = evidence.observation;
  Cause cause{{.rule = Rule::rank_stopped}, {front.rank}, {front.rank}};
  cause.finding.message = fmt::format("rank {} stopped on its device", front.rank);
  cause.finding.details = {
      fmt::format("it is stuck in {}, {}", words::launch(observation, front.rank, front.calls.front()), why)};
  cause.finding.hint =
      "look in its log for a CUDA error, and in its node's for an Xid or a link that went down";
  return cause;
}

/// The partners that have left a front's call, if that shows that the front should have ended too.
std::vector<Id> partners_past(const Evidence& evidence, Id row) {
  const Front& front = evidence.fronts[row];
  std::set<Id> past;
  // A send may end before its receive starts, and so may a root's part in a broadcast.
  bool has_started = row == evidence.fronts_of(front.rank).front() && !evidence.is_opaque(front.rank);
  for (const Id i : ids(count(front.calls))) {
    const Rendezvous& rendezvous = evidence.rendezvous[front.rendezvous[i]];
    const Call& call = evidence.observation.call(front.rank, front.calls[i]);
    std::vector<Id> gone = ranks_with(rendezvous, Party::past);
    if (!rendezvous.is_exact || gone.empty()) return {};
    if (needs_everyone(evidence.observation, call)) return gone;
    if (gone.size() + 1 < rendezvous.parties.size()) return {};
    if (call.is_message() && evidence.is_opaque(gone.front())) return {};
    has_started |= call.kind == Kind::send;
    past.insert(gone.begin(), gone.end());
  }
  return has_started ? std::vector(past.begin(), past.end()) : std::vector<Id>();
}

std::optional<Cause> device_cause(const Evidence& evidence, Id rank) {
  const Ids rows = evidence.fronts_of(rank);
  for (const Id row : rows) {
    const std::vector<Id> past = partners_past(evidence, row);
    if (past.empty()) continue;
    return stopped_device(evidence, evidence.fronts[row],
                          fmt::format("which {} finished", words::ranks(past)));
  }
  if (rows.empty() || !evidence.observation.records_starts || evidence.is_opaque(rank)) return std::nullopt;
  const Front& oldest = evidence.fronts[rows.front()];
  if (evidence.first_call(oldest).state != State::scheduled) return std::nullopt;
  return stopped_device(evidence, oldest, "which has not started, though no call is before it");
}

}  // namespace

Cause stopped_host(Evidence& evidence, Id rank, const Rendezvous& awaited) {
  const Observation& observation = evidence.observation;
  Cause cause{{.rule = Rule::rank_stopped}, {rank}, {rank}};
  cause.finding.message = fmt::format("rank {} stopped on its host", rank);
  cause.finding.details = {last_call(observation, rank, awaited.group), who_waits_in(observation, awaited)};
  cause.finding.hint =
      "it raised, is blocked outside NCCL, or has finished without that call; its log or `py-spy dump` says "
      "which";
  return cause;
}

Causes find_stopped_ranks(Evidence& evidence) {
  Causes causes;
  std::set<Id> told;
  // A collective says more than a transfer, since it has a majority and a number that all share.
  for (const bool is_transfer : {false, true}) {
    for (const Rendezvous& rendezvous : evidence.rendezvous) {
      if (rendezvous.is_transfer == is_transfer) explain_idle(evidence, rendezvous, told, causes);
    }
  }
  // A rank that slips leaves its partners without calls, and they may then be idle through no fault of
  // theirs.
  const auto slip = std::ranges::find_if(
      causes, [](const Cause& c) { return c.finding.rule != Rule::rank_stopped && !c.is_guess; });
  if (slip != causes.end()) return {*slip};

  std::vector<bool> is_left(evidence.rendezvous.size());
  for (const Id row : ids(count(is_left)))
    is_left[row] = !ranks_with(evidence.rendezvous[row], Party::past).empty();
  for (const Id rank : ids(count(evidence.observation.ranks))) {
    const auto was_left = [&](Id front) { return is_left[evidence.fronts[front].rendezvous.front()]; };
    if (!evidence.observation.records_starts && std::ranges::none_of(evidence.fronts_of(rank), was_left))
      continue;
    if (std::optional<Cause> cause = device_cause(evidence, rank)) causes.push_back(std::move(*cause));
  }
  std::ranges::stable_sort(causes, {}, &Cause::culprits);
  return causes;
}

}  // namespace pipevet::hangs
