#pragma once

#include <optional>
#include <vector>

#include "sim/analysis.h"
#include "sim/steady/extension.h"

namespace pipevet {

struct Report;

/// A change in the number of activations that a rank holds.
struct MemoryEvent {
  double time;  ///< When the change happens, in the unit of the costs.
  int change;   ///< +1 where an activation is taken, and -1 where one is released.
};

/// Fills `events` with a rank's changes, in the order of time, as far as the timeline goes. An activation is
/// held from the start of its F to the end of its B or W. In a forward-only program it goes when its F ends.
void memory_events(const Analysis& analysis, Id rank, std::vector<MemoryEvent>& events);

/// A node of the graph, as it stands in the extended timeline.
struct PathNode {
  Id node = none;
  Id passed = 0;  ///< The copies of the extension's stretch that lie before it.
};

/// The nodes that take time on the chain of waits that ends last, earliest first.
std::vector<PathNode> critical_path(const Analysis& analysis, const Extension& extension = {});

/// The time for which a rank's transfers or collectives run, in the unit of the costs. Waiting for a peer to
/// start one is not part of it.
struct Communication {
  double hidden = 0;   ///< The communication time during which the rank also computes.
  double exposed = 0;  ///< The communication time during which the rank computes nothing.
};

/// Fills `spans` with the times at which a rank's transfers and collectives run, merged and in order.
void communication_spans(const Analysis& analysis, Id rank, std::vector<Span>& spans);

/// The time for which none of a rank's streams works, by cause, in the unit of the costs. The four parts do
/// not overlap.
struct IdleTime {
  double communication = 0;  ///< Idle time while one of the rank's own transfers or collectives runs.
  double warm_up = 0;        ///< Other idle time before the rank's first backward.
  double cool_down = 0;      ///< Other idle time after the rank's last forward.
  double peer = 0;  ///< Other idle time between the warm-up and the cool-down, spent waiting for a peer.

  double total() const { return communication + warm_up + cool_down + peer; }
};

IdleTime idle_time(const Analysis& analysis, Id rank);

/// The figures of one rank, in a timeline that completes.
struct RankSummary {
  Id rank = 0;
  double busy = 0;    ///< The time for which any of the rank's streams works, in the unit of the costs.
  double bubble = 0;  ///< The fraction of the makespan for which the rank is idle.
  int peak_activations = 0;  ///< The most (stage, microbatch) pairs whose activations the rank holds at once.
  Communication communication{};
};

/// The figures of a timeline that completes.
struct Summary {
  double makespan = 0;  ///< The length of the training step, in the unit of the costs.
  double bubble = 0;    ///< The fraction of the makespan for which a rank is idle, as the mean over ranks.
  Communication communication{};          ///< A rank's communication time, as the mean over ranks.
  std::vector<RankSummary> ranks{};       ///< The figures of each rank that has steps of its own.
  std::vector<PathNode> critical_path{};  ///< The nodes on the critical path, earliest first.
};

/// Computes the figures of an analysis, whose timeline must be complete.
Summary summarize(const Analysis& analysis, const Extension& extension = {});
/// The figures of a report's timeline. Absent if the program hangs, or if the report has no analysis.
std::optional<Summary> summary_of(const Report& report);

}  // namespace pipevet
