// Calls that meet and differ in kind, size, dtype or batching.

#include <fmt/core.h>

#include <algorithm>

#include "traces/hangs/agreement.h"
#include "traces/hangs/causes/cause.h"
#include "traces/hangs/words.h"

namespace pipevet::hangs {
namespace {

std::vector<Id> ranks_of(const std::vector<Party>& parties) {
  const auto ranks = std::views::transform(parties, &Party::rank);
  return {ranks.begin(), ranks.end()};
}

std::optional<Disagreement> in_batching(Evidence& evidence, const Rendezvous& transfer) {
  const Observation& observation = evidence.observation;
  if (!transfer.is_transfer || transfer.parties.size() < 2 || observation.queues != Queues::unknown)
    return std::nullopt;
  const Party& own = transfer.parties.front();
  const Party& other = transfer.parties.back();
  if (other.call == none) return std::nullopt;
  const Call& partner = observation.call(other.rank, other.call);
  if (partner.state == State::untracked || partner.batched == observation.call(own.rank, own.call).batched)
    return std::nullopt;
  // With `device_id`, the two kinds share a communicator, and may have been meeting all along.
  if (evidence.history(own.rank).is_regular() && evidence.history(other.rank).is_regular())
    return std::nullopt;
  return Disagreement{"batching", {{own}, {other}}};
}

/// A doubtful departure counts only if it is the very call that does not fit.
Id deviant_in(Evidence& evidence, const Rendezvous& rendezvous, const std::vector<Id>& ranks) {
  const Id deviant = evidence.sole_deviant(ranks, true);
  if (deviant == none) return none;
  const std::optional<Departure>& departure = evidence.history(deviant).departure;
  const Id call = std::ranges::find(rendezvous.parties, deviant, &Party::rank)->call;
  const bool is_unrelated =
      departure && departure->is_doubtful && std::ranges::count(departure->made, call) == 0;
  return is_unrelated ? none : deviant;
}

Cause cause_of(Evidence& evidence, const Rendezvous& rendezvous, const Disagreement& found) {
  constexpr Id most_sides = 4;
  const Observation& observation = evidence.observation;
  const std::string group = words::group(observation, rendezvous.group);
  const Party& first = found.sides.front().front();
  Cause cause{{.rule = rendezvous.is_transfer ? Rule::message_mismatch : Rule::collective_mismatch}, {}};
  cause.finding.message =
      rendezvous.is_transfer
          ? fmt::format("a send and its receive on {} differ in {}", group, found.what)
          : fmt::format("the calls for collective {} of {} differ in {}",
                        observation.call(first.rank, first.call).sequence, group, found.what);
  for (const std::vector<Party>& side : std::views::take(found.sides, most_sides)) {
    const auto& [rank, standing, call] = side.front();
    const std::string tensors = words::tensors(observation, observation.call(rank, call));
    cause.finding.details.push_back(fmt::format("{}: {}{}{}", words::ranks(ranks_of(side)),
                                                words::launch(observation, rank, call),
                                                tensors.empty() ? "" : ", with ", tensors));
  }
  if (found.what == "batching") {
    cause.finding.hint =
        "batch both or neither; without `device_id`, a batch and a lone call use different communicators";
  }

  // The smallest sides come first, as the likeliest to be wrong.
  for (const Party& party : std::views::join(std::views::reverse(found.sides)))
    cause.involved.push_back(party.rank);
  const std::size_t minority = cause.involved.size() - found.sides.front().size();
  const Id deviant = deviant_in(evidence, rendezvous, cause.involved);
  if (minority <= 2 && found.sides.front().size() > minority) {
    cause.involved.resize(minority);
    if (std::ranges::count(cause.involved, deviant) > 0) blame_deviant(evidence, deviant, cause);
    cause.culprits = cause.involved;
    cause.finding.details.push_back(words::ranks(cause.culprits) + (minority == 1 ? " departs" : " depart") +
                                    " from the majority");
  } else if (deviant != none) {
    blame_deviant(evidence, deviant, cause);
  } else {
    guess(cause.involved, cause);
  }
  return cause;
}

}  // namespace

Causes find_mismatch(Evidence& evidence) {
  std::optional<Cause> first;
  Id tried = 0;
  for (const Rendezvous& rendezvous : evidence.rendezvous) {
    if (!rendezvous.is_exact) continue;
    std::optional<Disagreement> found = disagreement(evidence.observation, rendezvous);
    // On one communicator the two would have ended together.
    if (!found && rendezvous.parties.back().standing == Party::past)
      found = in_batching(evidence, rendezvous);
    if (!found) continue;
    // One slip shifts a rank's calls in several groups, and every replica may have made it. One is told.
    Cause cause = cause_of(evidence, rendezvous, *found);
    if (!cause.is_guess) return {cause};
    if (!first) first = std::move(cause);
    if (++tried == 16) break;
  }
  return first ? Causes{*first} : Causes();
}

std::optional<Cause> misfit(Evidence& evidence, const Rendezvous& transfer) {
  std::optional<Disagreement> found = disagreement(evidence.observation, transfer);
  if (!found) found = in_batching(evidence, transfer);
  return found ? std::optional(cause_of(evidence, transfer, *found)) : std::nullopt;
}

}  // namespace pipevet::hangs
