// What a cold start adds: the calls that hold their hosts until the other side makes its own.

#include <algorithm>
#include <map>
#include <tuple>

#include "sim/graph/matching.h"

namespace pipevet {
namespace {

/// A lazy communicator is made by its members' first launches on it. Each pair's queue is one too.
void add_creations(const Program& program, const Matching& matching, std::vector<Handshake>& handshakes) {
  std::map<std::tuple<Id, Id, Id>, std::vector<Id>> first_launches;
  std::vector<bool> used(matching.queues.size());
  for (const Id id : ids(count(program.launches))) {
    if (used[matching.queue_of[id]]) continue;
    used[matching.queue_of[id]] = true;
    const auto [comm, peer] = matching.queues[matching.queue_of[id]];
    const Id step = program.launches[id].step;
    const Id rank = peer == none ? none : program.rank_of(step);
    first_launches[{comm, std::min(rank, peer), std::max(rank, peer)}].push_back(step);
  }
  for (auto& [key, steps] : first_launches) {
    const auto [comm, low, high] = key;
    const bool complete = steps.size() == (low == none ? program.member_count(comm) : 2);
    // A pair of which one side never comes is an unmatched transfer, which says more.
    if (complete || low == none) handshakes.push_back({true, comm, std::move(steps), complete});
  }
}

/// The first transfer of each channel connects it. A batch waits for all its new connections at once,
/// so launches that share one, however indirectly, form a single handshake.
void add_connections(const Program& program, const Matching& matching, std::vector<Handshake>& handshakes) {
  std::map<Id, Id> parent;
  const auto root = [&](Id step) {
    parent.try_emplace(step, step);
    while (parent[step] != step) step = parent[step] = parent[parent[step]];
    return step;
  };
  for (const Channel& channel : matching.channels) {
    const Transfer& first = matching.transfers[channel.first];
    if (!first.matched() || channel.from == channel.to) continue;
    const Id sender = root(first.from);
    parent[root(first.to)] = sender;
  }
  std::map<Id, std::vector<Id>> groups;
  for (const auto& [step, above] : parent) groups[root(step)].push_back(step);
  for (auto& [step, steps] : groups) {
    handshakes.push_back({false, program.launch_of(step).comm, std::move(steps), true});
  }
}

}  // namespace

std::vector<Handshake> find_handshakes(const Program& program, const Matching& matching,
                                       const Runtime& runtime) {
  std::vector<Handshake> handshakes;
  if (!runtime.eager) add_creations(program, matching, handshakes);
  add_connections(program, matching, handshakes);
  return handshakes;
}

}  // namespace pipevet
