// Ranks that wait in a cycle.

#include "sim/graph/cycles.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "schedules/base/text.h"
#include "sim/describe.h"
#include "traces/hangs/causes/cause.h"
#include "traces/hangs/words.h"

namespace pipevet::hangs {
namespace {

/// A cycle's stretch on one rank: a party cannot get to its call before a front ends, which needs the next.
struct Link {
  Party party;
  Hold hold;
  const Rendezvous* awaited;  ///< What the party is a party to.
};

/// The graph whose nodes are the fronts and then the rendezvous, with the holds up to one reason.
class WaitGraph {
 public:
  WaitGraph(const Standstill& standstill, Hold::Reason weakest)
      : standstill_(standstill),
        weakest_(weakest),
        waiters_(standstill.fronts.size() + standstill.rendezvous.size()) {
    for (const Id row : ids(count(standstill.fronts))) {
      for (const Id rendezvous : standstill.fronts[row].rendezvous) {
        // Without an exact pairing, a message of a batch may have ended already.
        const bool is_sure =
            standstill.rendezvous[rendezvous].is_exact || standstill.fronts[row].calls.size() == 1;
        if (is_sure || weakest > Hold::round) waiters_[node_of(rendezvous)].push_back(row);
      }
    }
    for (const Id row : ids(count(standstill.rendezvous))) {
      for (const Link& link : links_of(row)) waiters_[link.hold.front].push_back(node_of(row));
    }
  }

  /// The shortest cycle of each knot that waits for no other.
  std::vector<std::vector<Link>> cycles() const {
    const Ids all = ids(count(waiters_));
    const GraphView view{count(all), [&](Id node) { return std::span(waiters_[node]); },
                         [&](Id node) { return node >= node_of(0); }};
    std::vector<std::vector<Link>> found;
    for (const Knot& knot : find_knots(view, {all.begin(), all.end()})) {
      if (knot.first) found.push_back(links_along(knot.cycle));
    }
    std::ranges::sort(found, {}, [](const std::vector<Link>& links) { return links.front().hold.front; });
    return found;
  }

 private:
  Id node_of(Id rendezvous) const { return count(standstill_.fronts) + rendezvous; }

  std::vector<Link> links_of(Id row) const {
    const Rendezvous& rendezvous = standstill_.rendezvous[row];
    std::vector<Link> links;
    for (const Party& party : std::views::drop(rendezvous.parties, rendezvous.is_transfer ? 1 : 0)) {
      for (const Hold& hold : standstill_.holds(party)) {
        if (hold.reason <= weakest_) links.push_back({party, hold, &rendezvous});
      }
    }
    return links;
  }

  /// In `cycle` each node waits for the one before it. In the result each link waits for the next.
  std::vector<Link> links_along(const std::vector<Id>& cycle) const {
    std::vector<Link> links;
    for (const Id i : std::views::reverse(ids(count(cycle)))) {
      if (cycle[i] < node_of(0)) continue;
      const Id front = cycle[(i + cycle.size() - 1) % cycle.size()];
      const std::vector<Link> all = links_of(cycle[i] - node_of(0));
      links.push_back(*std::ranges::find(all, front, [](const Link& link) { return link.hold.front; }));
    }
    std::ranges::rotate(
        links, std::ranges::min_element(links, {}, [](const Link& link) { return link.hold.front; }));
    return links;
  }

  const Standstill& standstill_;
  Hold::Reason weakest_;
  std::vector<std::vector<Id>> waiters_;
};

std::string tell(const Evidence& evidence, const Link& link, const Link& next) {
  const Observation& observation = evidence.observation;
  const Id rank = link.party.rank;
  const Front& front = evidence.fronts[link.hold.front];
  const std::string blocker = words::launch(observation, rank, front.calls.front());
  const std::string needs = next.party.call == none
                                ? fmt::format("a call that rank {} has not made", next.party.rank)
                                : fmt::format("rank {}'s {}", next.party.rank,
                                              words::call(observation, next.party.rank, next.party.call));
  const bool is_inside = evidence.first_call(front).state == State::issuing;
  if (link.party.call == none || is_inside) {
    return fmt::format("rank {}: the host {} {}, which needs {}", rank,
                       is_inside ? "has not returned from" : "has got no further since", blocker, needs);
  }
  constexpr std::array<std::string_view, 4> relations{"is queued behind", "is in a later round of",
                                                      "comes after", "comes after"};
  return fmt::format("rank {}: {} {} {}, which needs {}", rank,
                     words::cite(observation, rank, link.party.call), relations.at(link.hold.reason), blocker,
                     needs);
}

/// The ranks that have not made a call that a front needs, with a rendezvous that needs each.
std::map<Id, const Rendezvous*> laggards(const Evidence& evidence) {
  std::map<Id, const Rendezvous*> found;
  for (const Rendezvous& rendezvous : evidence.rendezvous) {
    for (const Party& party : rendezvous.parties) {
      if (party.standing == Party::absent) found.try_emplace(party.rank, &rendezvous);
    }
  }
  return found;
}

/// Whether another member of a collective has the same calls pending as a rank, and went on to issue it.
/// Those calls then do not hold the host.
bool is_passed_by_twin(const Evidence& evidence, Id rank, const Rendezvous& awaited) {
  const auto pending_before = [&](Id owner, Id end) {
    std::vector<std::pair<Id, std::int64_t>> calls;
    for (const Call& call : std::views::take(evidence.observation.ranks[owner].calls, end)) {
      if (call.is_pending()) calls.emplace_back(call.name, call.in);
    }
    return calls;
  };
  const auto twin = std::ranges::find(awaited.parties, Party::pending, &Party::standing);
  return !awaited.is_transfer && pending_before(twin->rank, twin->call) == pending_before(rank, none);
}

/// A host that stops with a receive posted ahead makes a cycle too, though it waits for nothing.
Causes hosts_behind(Evidence& evidence, const std::vector<Id>& ranks) {
  const std::map<Id, const Rendezvous*> all = laggards(evidence);
  // Calls that have worked before in the same order are no deadlock.
  const bool is_only_reason = all.size() == 1 && std::ranges::all_of(ranks, [&](Id rank) {
                                return evidence.history(rank).is_regular();
                              });
  Causes causes;
  for (const auto& [rank, awaited] : all) {
    if (!is_only_reason && !is_passed_by_twin(evidence, rank, *awaited)) continue;
    hedge("its host may instead be waiting for a call that it has pending",
          causes.emplace_back(stopped_host(evidence, rank, *awaited)));
  }
  return causes;
}

/// The cycle's own ranks are asked first. A slip elsewhere can shift the calls of a whole pipeline.
Id deviant_for(Evidence& evidence, const std::vector<Id>& on_cycle) {
  if (const Id deviant = evidence.sole_deviant(on_cycle); deviant != none) return deviant;
  std::vector<Id> ranks = on_cycle;
  std::ranges::copy(ids(count(evidence.observation.ranks)), std::back_inserter(ranks));
  return evidence.sole_deviant(ranks);
}

void add_caveats(const Evidence& evidence, const std::vector<Link>& links, Finding& finding) {
  const auto is_connecting = [&](const Link& link) {
    return evidence.first_call(evidence.fronts[link.hold.front]).state == State::issuing;
  };
  if (std::ranges::any_of(
          links, [&](const Link& link) { return link.hold.reason > Hold::round && !is_connecting(link); })) {
    finding.details.emplace_back(
        "Streams are not recorded, so each rank is taken to wait for its earlier calls.");
  }
  if (!std::ranges::all_of(links, [](const Link& link) { return link.awaited->is_exact; })) {
    finding.details.emplace_back(
        "The dumps lack older calls, so the oldest pending calls are taken to belong together.");
  }
  if (std::ranges::any_of(links, is_connecting)) {
    finding.hint =
        "the first use of a connection holds the host; use each once beforehand, in one order on all ranks";
  }
}

Causes find_cycle(Evidence& evidence, Hold::Reason weakest) {
  constexpr Id most_lines = 64;
  const std::vector<std::vector<Link>> cycles = WaitGraph(evidence, weakest).cycles();
  if (cycles.empty()) return {};
  const std::vector<Link>& links = cycles.front();
  std::set<Id> ranks;
  for (const Link& link : links) ranks.insert(link.party.rank);

  Cause cause{{.rule = Rule::deadlock, .message = describe::deadlocked(ranks)}, {ranks.begin(), ranks.end()}};
  for (const Id i : ids(std::min(count(links), most_lines))) {
    cause.finding.details.push_back(tell(evidence, links[i], links[(i + 1) % links.size()]));
  }
  if (links.size() > most_lines)
    cause.finding.details.push_back(fmt::format("and {} more", links.size() - most_lines));
  if (cycles.size() > 1)
    cause.finding.details.push_back(
        fmt::format("Other ranks are in {}.", plural(cycles.size() - 1, "more cycle")));
  add_caveats(evidence, links, cause.finding);

  if (const Id deviant = deviant_for(evidence, cause.involved); deviant != none) {
    blame_deviant(evidence, deviant, cause);
    return {cause};
  }
  if (weakest > Hold::round) {
    if (Causes missing = find_missing_ranks(evidence); !missing.empty()) return missing;
    if (Causes hosts = hosts_behind(evidence, cause.involved); !hosts.empty()) return hosts;
  }
  std::vector<Id> suspects(cause.involved.begin(),
                           cause.involved.begin() + std::min(count(ranks), most_lines));
  std::ranges::stable_partition(suspects, [&](Id rank) { return !evidence.history(rank).is_regular(); });
  guess(std::move(suspects), cause);
  return {cause};
}

}  // namespace

Causes find_certain_cycle(Evidence& evidence) { return find_cycle(evidence, Hold::round); }

Causes find_likely_cycle(Evidence& evidence) {
  if (Causes causes = find_cycle(evidence, Hold::order); !causes.empty()) return causes;
  return find_cycle(evidence, Hold::overtaken);
}

}  // namespace pipevet::hangs
