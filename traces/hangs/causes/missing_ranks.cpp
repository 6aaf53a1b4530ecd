// Ranks that left no dump.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "traces/hangs/causes/cause.h"
#include "traces/hangs/words.h"

namespace pipevet::hangs {

Causes find_missing_ranks(Evidence& evidence) {
  const Observation& observation = evidence.observation;
  std::set<Id> missing;
  const Rendezvous* first = nullptr;
  for (const Rendezvous& rendezvous : evidence.rendezvous) {
    for (const Id rank : ranks_with(rendezvous, Party::unknown)) {
      if (observation.ranks[rank].is_current()) continue;
      missing.insert(rank);
      if (first == nullptr) first = &rendezvous;
    }
  }
  // Where most dumps are lacking, they were more likely never written or copied than lost with their ranks.
  const auto known = static_cast<std::size_t>(std::ranges::count_if(observation.ranks, &Window::is_current));
  if (first == nullptr || 2 * known < observation.ranks.size()) return {};

  const std::vector<Id> ranks(missing.begin(), missing.end());
  const bool is_one = ranks.size() == 1;
  const bool has_part = std::ranges::any_of(
      ranks, [&](Id rank) { return observation.ranks[rank].coverage == Coverage::cut_short; });
  Cause cause{{.rule = Rule::rank_stopped}, ranks, ranks, !is_one || has_part};
  cause.finding.message = fmt::format("{} {} gone, and left no {}dump", words::ranks(ranks),
                                      is_one ? "is" : "are", has_part ? "whole " : "");
  cause.finding.details = {
      who_waits_in(observation, *first),
      cause.is_guess
          ? "That is a guess, since such a rank may itself have waited for another."
          : "A rank that crashes or exits writes none. If it wrote one on another node, add that."};
  cause.finding.hint =
      "look at the end of the log, which an exception or the kernel's out-of-memory killer may have cut";
  return {cause};
}

}  // namespace pipevet::hangs
