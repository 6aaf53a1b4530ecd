#include "traces/hangs/causes/cause.h"

#include <fmt/core.h>

#include <algorithm>

#include "traces/hangs/words.h"

namespace pipevet::hangs {

const History& Evidence::history(Id rank) {
  const auto [found, is_new] = histories_.try_emplace(rank);
  if (is_new) found->second = history_of(observation.ranks[rank]);
  return found->second;
}

Id Evidence::sole_deviant(const std::vector<Id>& ranks, bool one_has_slipped) {
  constexpr Id most_ranks = 64;
  Id deviant = none;
  bool is_confirmed = false;
  for (const Id rank : std::views::take(ranks, most_ranks)) {
    is_confirmed |= history(rank).is_regular();
    const std::optional<Departure>& departure = history(rank).departure;
    if (rank == deviant || !departure || (departure->is_doubtful && !one_has_slipped)) continue;
    if (deviant != none) return none;
    deviant = rank;
  }
  return is_confirmed ? deviant : none;
}

std::vector<Id> ranks_with(const Rendezvous& rendezvous, Party::Standing standing) {
  std::vector<Id> ranks;
  for (const Party& party : rendezvous.parties) {
    if (party.standing == standing) ranks.push_back(party.rank);
  }
  return ranks;
}

const Party& first_waiter(const Rendezvous& rendezvous) {
  return *std::ranges::find(rendezvous.parties, Party::pending, &Party::standing);
}

std::string who_waits_in(const Observation& observation, const Rendezvous& awaited) {
  const Party& waiter = first_waiter(awaited);
  const std::vector<Id> waiters =
      awaited.is_transfer ? std::vector{waiter.rank} : ranks_with(awaited, Party::pending);
  return fmt::format("{} {} in {}", words::ranks(waiters), waiters.size() == 1 ? "waits" : "wait",
                     words::launch(observation, waiter.rank, waiter.call));
}

void blame_deviant(Evidence& evidence, Id rank, Cause& cause) {
  cause.culprits = {rank};
  cause.finding.details.push_back(words::departure(evidence.observation, rank, evidence.history(rank)));
}

void hedge(std::string_view reason, Cause& cause) {
  cause.finding.details.push_back(fmt::format("That is a guess, since {}.", reason));
  cause.is_guess = true;
}

void guess(std::vector<Id> suspects, Cause& cause) {
  if (suspects.size() > 2) suspects.erase(suspects.begin() + 2, suspects.end());
  std::ranges::sort(suspects);
  cause.finding.details.push_back(
      fmt::format("What was recorded does not settle which rank is at fault. The best guess is rank {}{}.",
                  suspects.front(), suspects.size() == 1 ? "" : fmt::format(" or rank {}", suspects.back())));
  cause.culprits = std::move(suspects);
  cause.is_guess = true;
}

}  // namespace pipevet::hangs
