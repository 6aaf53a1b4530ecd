#pragma once

#include <optional>
#include <vector>

#include "sim/analysis.h"

namespace pipevet {

struct Report;

/// A change in the number of activations that a rank holds.
struct MemoryEvent {
  double time;
  int change;
};

/// A rank's changes, in the order of time, as far as the run got. An activation is held from the start of
/// its F to the end of its B or W. In a forward-only program it goes when its F ends.
void memory_events(const Analysis& analysis, Id rank, std::vector<MemoryEvent>& events);

/// The nodes that take time on the chain of waits that ends last, in order.
std::vector<Id> critical_path(const Analysis& analysis);

/// Time for which transfers or collectives run. Waiting for a peer to start one is not part of it.
struct Communication {
  double hidden = 0;  ///< While the rank also computes.
  double exposed = 0;
};

/// The spans of a rank's transfers and collectives that take time, merged and in order.
void communication_spans(const Analysis& analysis, Id rank, std::vector<Span>& spans);

/// The time for which none of a rank's streams works, by its cause.
struct IdleTime {
  double communication = 0;  ///< While one of its own transfers or collectives runs.
  double warm_up = 0;        ///< Of the rest: before its first backward,
  double cool_down = 0;      ///< after its last forward,
  double peer = 0;           ///< and in between.

  double total() const { return communication + warm_up + cool_down + peer; }
};

IdleTime idle_time(const Analysis& analysis, Id rank);

struct RankSummary {
  Id rank = 0;
  double busy = 0;  ///< The time for which any of its streams works.
  double bubble = 0;
  int peak_activations = 0;
  Communication communication{};
};

/// The figures of a run that completes.
struct Summary {
  double makespan = 0;
  double bubble = 0;                 ///< Idle time over all time.
  Communication communication{};     ///< The mean over ranks.
  std::vector<RankSummary> ranks{};  ///< Those that have steps of their own.
  std::vector<Id> critical_path{};
};

Summary summarize(const Analysis& analysis);
/// Nothing if the program hangs, or there is none.
std::optional<Summary> summary_of(const Report& report);

}  // namespace pipevet
