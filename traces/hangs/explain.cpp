#include "traces/hangs/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "schedules/base/text.h"
#include "traces/hangs/causes/cause.h"
#include "traces/hangs/doubts.h"
#include "traces/hangs/victims.h"
#include "traces/hangs/words.h"

namespace pipevet::hangs {
namespace {

using Search = Causes (*)(Evidence&);

/// The first search to find anything has the cause. Each assumes more than the one before, or finds what the
/// causes before it bring about.
constexpr std::array<Search, 6> searches{find_mismatch,     find_stopped_ranks, find_certain_cycle,
                                         find_stalled_call, find_likely_cycle,  find_missing_ranks};
/// Of a job that was still moving, only those causes count that no lapse of time can mend.
constexpr std::array<Search, 2> searches_while_moving{find_mismatch, find_certain_cycle};
/// A log has one call of a group from each rank that timed out, and nothing of the others.
constexpr std::array<Search, 3> searches_in_log{find_mismatch, find_stopped_ranks, find_silent_ranks};

Causes causes_of(Evidence& evidence) {
  std::span<const Search> chosen = searches;
  if (is_moving(evidence.observation)) chosen = searches_while_moving;
  if (is_from_log(evidence.observation)) chosen = searches_in_log;
  for (const Search search : chosen) {
    if (Causes causes = search(evidence); !causes.empty()) return causes;
  }
  return {};
}

/// Ends a cause's message with the number of its victims, and adds what the logs say of its culprits.
Finding finding_of(const Evidence& evidence, const Victims& victims, const Cause& cause,
                   const std::set<Id>& culprits) {
  Finding finding = cause.finding;
  if (cause.culprits.size() == 1) finding.rank = cause.culprits.front();
  const bool is_stop = finding.rule == Rule::rank_stopped;
  const auto is_victim = [&](const Victims::Step& step) {
    return !culprits.contains(step.rank) && !std::ranges::binary_search(cause.involved, step.rank);
  };
  if (const auto number = static_cast<Id>(std::ranges::count_if(victims.of(cause.involved), is_victim));
      number > 0) {
    finding.message +=
        fmt::format("; {} {} for {}", plural(number, is_stop ? "rank" : "more rank"),
                    number == 1 ? "waits" : "wait", cause.involved.size() == 1 ? "it" : "them");
  }
  for (const Id rank : std::views::take(cause.culprits, is_stop || finding.rule == Rule::hang ? 2 : 0)) {
    for (const std::string& symptom : evidence.observation.ranks[rank].symptoms) {
      finding.details.push_back(fmt::format("rank {}'s log says that {}", rank, symptom));
    }
  }
  return finding;
}

}  // namespace

Explanation explain_hang(Observation observation) {
  // Findings keeps no more than this of one rule, so the victims of later causes need no counting.
  constexpr std::size_t most_told = 16;
  settle_untracked(observation);
  Evidence evidence(observation);
  Causes causes = causes_of(evidence);

  Explanation explanation;
  std::set<Id> culprits;
  std::set<Id> involved;
  for (Cause& cause : causes) {
    if (is_from_log(observation)) hedge_for_log(cause);
    std::ranges::sort(cause.involved);
    culprits.insert(cause.culprits.begin(), cause.culprits.end());
    involved.insert(cause.involved.begin(), cause.involved.end());
    explanation.is_guess |= cause.is_guess;
  }
  explanation.culprits = {culprits.begin(), culprits.end()};
  explanation.involved = {involved.begin(), involved.end()};

  const Victims victims(evidence);
  for (const std::size_t i : ids(count(causes))) {
    explanation.findings.add(i < most_told ? finding_of(evidence, victims, causes[i], culprits)
                                           : causes[i].finding);
  }
  const bool is_cycle = !causes.empty() && causes.front().finding.rule == Rule::deadlock;
  for (const auto& [rank, on, front] :
       victims.of(is_cycle || culprits.empty() ? explanation.involved : explanation.culprits)) {
    if (!is_cycle && culprits.contains(rank)) continue;
    explanation.waits.push_back(
        {rank, on, words::launch(observation, rank, evidence.fronts[front].calls.front())});
  }
  add_doubts(evidence, !causes.empty(), explanation.findings);
  return explanation;
}

}  // namespace pipevet::hangs
