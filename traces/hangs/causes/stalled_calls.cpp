// Calls that lack nothing, and yet do not end.

#include <fmt/core.h>

#include <algorithm>

#include "traces/hangs/causes/cause.h"
#include "traces/hangs/words.h"

namespace pipevet::hangs {
namespace {

/// Whether a rendezvous lacks nothing: each party is past, or has nothing before it.
bool is_ready(const Evidence& evidence, const Rendezvous& rendezvous) {
  const auto is_there = [&](const Party& party) {
    return party.standing == Party::past || (party.standing == Party::pending && evidence.is_free(party));
  };
  const bool is_known = rendezvous.is_transfer ? rendezvous.parties.size() == 2
                                               : evidence.observation.groups[rendezvous.group].is_listed;
  return is_known && std::ranges::all_of(rendezvous.parties, is_there);
}

Cause stalled(const Evidence& evidence, const Rendezvous& rendezvous) {
  Cause cause{{.rule = Rule::hang}, ranks_with(rendezvous, Party::pending)};
  cause.finding.message =
      fmt::format("the call of {} has all its partners, and does not end", words::ranks(cause.involved));
  cause.finding.details = {
      who_waits_in(evidence.observation, rendezvous),
      evidence.observation.records_starts
          ? "All have started it, so look at the network, and at arguments that are not recorded, such as "
            "the root."
          : "One of them is stuck in an earlier kernel, or the network has failed between them."};
  if (!evidence.observation.records_starts)
    cause.finding.hint = "with TORCH_NCCL_ENABLE_TIMING=1, dumps show which rank never started the call";
  if (cause.involved.size() <= 2) guess(cause.involved, cause);
  return cause;
}

}  // namespace

Causes find_stalled_call(Evidence& evidence) {
  std::vector<bool> ready;
  ready.reserve(evidence.rendezvous.size());
  for (const Rendezvous& rendezvous : evidence.rendezvous) ready.push_back(is_ready(evidence, rendezvous));
  for (const Front& front : evidence.fronts) {
    if (!std::ranges::all_of(front.rendezvous, [&](Id row) { return ready[row]; })) continue;
    const auto waiters = [&](Id row) { return ranks_with(evidence.rendezvous[row], Party::pending).size(); };
    for (const Id row : front.rendezvous) {
      if (auto cause = misfit(evidence, evidence.rendezvous[row])) return {*cause};
    }
    return {stalled(evidence, evidence.rendezvous[std::ranges::max(front.rendezvous, {}, waiters)])};
  }
  return {};
}

}  // namespace pipevet::hangs
