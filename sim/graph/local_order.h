#pragma once

#include <span>
#include <vector>

#include "sim/graph/matching.h"

namespace pipevet {

/// The order that one rank imposes on itself by its streams, queues, waits and syncs.
/// An order that a peer happens to impose is left out, because nothing guarantees it.
///
/// Each step has a vector clock over streams only. Work leaves a queue through a wait or a sync, so a
/// launch is tracked by the first wait on each stream that covers it. The cost is steps times streams,
/// however many queues there are.
class LocalOrder {
 public:
  LocalOrder(const Program& program, const Matching& matching);

  /// Turns to a rank, reusing the memory of the last.
  void load(Id rank);

  /// Whether step `a` is sure to have ended when step `b` starts. Both are on the loaded rank.
  bool ends_before(Id a, Id b) const;

 private:
  std::span<Id> clock(Id step) { return std::span(clocks_).subspan(offset(step), streams_); }
  std::size_t offset(Id step) const { return std::size_t{step - first_step_} * streams_; }
  std::size_t cover_offset(Id launch) const { return std::size_t{launch - first_launch_} * streams_; }
  void merge(Id step, Id from);
  void cover(Id launch, Id wait, Id stream);

  const Program& program_;
  const Matching& matching_;
  Id streams_;
  Id first_step_ = 0;
  Id first_launch_ = 0;
  std::vector<Id> clocks_;     ///< By step and stream: one past the last step there that is no later than it.
  std::vector<Id> covers_;     ///< By launch and stream: the first wait there that covers it.
  std::vector<Id> previous_;   ///< By launch: the one before it in its queue.
  std::vector<Id> last_sync_;  ///< By step: one past the last sync that is no later than it.
  std::vector<Id> queue_tail_;  ///< By queue: its latest launch.
};

}  // namespace pipevet
