#pragma once

#include <span>

#include "sim/graph/matching.h"

namespace pipevet {

/// What must end before what may start. Its nodes are, in this order:
///   - the steps, where a launch stands for its start;
///   - the crossings, where ranks meet: transfers, then collectives, then handshakes;
///   - moments of a step, which take no time, such as the end of a batch or the return of a call.
/// A crossing that lacks a partner has an edge to itself, and so never starts.
class Graph {
 public:
  Graph(const Program& program, const Matching& matching, const Runtime& runtime);

  Id size() const { return count(offsets_) - 1; }
  std::span<const Id> successors(Id node) const {
    return std::span(targets_).subspan(offsets_[node], offsets_[node + 1] - offsets_[node]);
  }
  /// The far end of every edge.
  std::span<const Id> all_successors() const { return targets_; }
  void prefetch(Id node) const { __builtin_prefetch(successors(node).data()); }

  bool is_step(Id node) const { return node < first_transfer_; }
  bool is_crossing(Id node) const { return node >= first_transfer_ && node < first_moment_; }
  bool is_transfer(Id node) const { return node >= first_transfer_ && node < first_meeting_; }
  bool is_meeting(Id node) const { return node >= first_meeting_ && node < first_handshake_; }
  bool is_handshake(Id node) const { return node >= first_handshake_ && node < first_moment_; }

  Id transfer_node(Id transfer) const { return first_transfer_ + transfer; }
  Id meeting_node(Id meeting) const { return first_meeting_ + meeting; }
  Id transfer_at(Id node) const { return node - first_transfer_; }
  Id meeting_at(Id node) const { return node - first_meeting_; }
  Id handshake_at(Id node) const { return node - first_handshake_; }
  /// The step that a node is, or is a moment of. It must be no crossing.
  Id step_at(Id node) const { return is_step(node) ? node : owners_[node - first_moment_]; }

  /// The node that ends when a launch does. For a single transfer, that is the transfer.
  Id end_of(Id launch) const { return ends_[launch]; }

 private:
  template <class Emit>
  friend class EdgeRules;

  Id first_transfer_;
  Id first_meeting_;
  Id first_handshake_;
  Id first_moment_;
  Table<Id> owners_;
  Table<Id> ends_;
  Table<Id> offsets_;
  Table<Id> targets_;
};

}  // namespace pipevet
