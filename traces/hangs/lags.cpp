#include "traces/hangs/lags.h"

#include "traces/hangs/agreement.h"

namespace pipevet::hangs {

std::optional<Lag> find_lag(const Observation& observation, bool only_impossible) {
  // For each group, the rank and the call of the completed collective with the highest number.
  std::vector<std::pair<Id, Id>> furthest(observation.groups.size(), {none, none});
  std::vector<Id> highest(observation.groups.size());
  // For each rank and group, the number of the last collective in its window.
  std::vector<std::map<Id, Id>> issued(observation.ranks.size());
  for (const Id rank : ids(count(observation.ranks))) {
    for (const Id index : std::views::reverse(ids(count(observation.ranks[rank].calls)))) {
      const Call& call = observation.call(rank, index);
      if (call.is_message()) continue;
      issued[rank].try_emplace(call.group, call.sequence);
      if (call.state != State::completed || call.sequence <= highest[call.group]) continue;
      if (only_impossible && !needs_everyone(observation, call)) continue;
      highest[call.group] = call.sequence;
      furthest[call.group] = {rank, index};
    }
  }
  for (const Id group : ids(count(observation.groups))) {
    if (observation.groups[group].counts_messages) continue;
    for (const Id member : observation.groups[group].members) {
      const Coverage coverage = observation.ranks[member].coverage;
      const bool is_known =
          coverage == Coverage::whole || (coverage == Coverage::latest && issued[member].contains(group));
      if (is_known && issued[member][group] < highest[group])
        return Lag{furthest[group].first, furthest[group].second, member};
    }
  }
  return std::nullopt;
}

}  // namespace pipevet::hangs
