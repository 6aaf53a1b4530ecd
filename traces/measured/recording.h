#pragma once

#include <map>
#include <string>
#include <vector>

#include "schedules/base/finding.h"
#include "schedules/formats/formats.h"
#include "schedules/job/job.h"
#include "sim/engine/timeline.h"

/// Reads the traces of a measured training step, and sets it beside its simulation.
namespace pipevet::measured {

/// A cell of PyTorch's notation, and when it ran. Times are in milliseconds.
struct TimedCell {
  std::string name;
  Span span{};       ///< When the cell ran, without the wait for its input.
  double ready = 0;  ///< When the rank had nothing left to do before this cell.
};

/// A process group as a profile lists it.
struct ProcessGroup {
  std::string description{};  ///< Such as `mesh_pp`.
  std::vector<Id> ranks{};
};

/// What a trace shows of one rank's training step.
struct RankRecording {
  Id rank = 0;         ///< The rank's number in the trace.
  std::string file{};  ///< The trace file that it comes from.
  /// The cells in the order that they ran. Sends and receives are among them only if that order is PyTorch's
  /// own.
  std::vector<TimedCell> cells{};
  /// When each send and receive was posted, in milliseconds, by the name of its cell.
  std::map<std::string, double> posts{};
  /// Whether the cells' names lack their stage, as in a profile of ScheduleGPipe.
  bool lacks_stage = false;
  std::vector<ProcessGroup> groups{};  ///< The process groups that a profile lists for the rank.
  Id replica = none;                   ///< The data-parallel replica that the rank is in, if the trace says.
  bool runs_megatron = false;  ///< Whether the trace is of a kind that comes from Megatron's schedules.
};

/// One training step of one pipeline, with its ranks in order.
struct Recording {
  std::vector<RankRecording> ranks{};
  std::vector<Finding> findings{};  ///< Warnings about the ranks that were left out.
  /// The same step in the other data-parallel replicas, each with its ranks in the same order.
  std::vector<std::vector<RankRecording>> others{};
  std::optional<Program> program{};  ///< The program of the job that was recorded, if that is known.
};

/// The job that some profiles are of.
struct ProfiledJob {
  Job job;
  Program program;  ///< Its schedule, with whole passes.
};

/// Reads a trace of pipevet's or of NDTimeline, or a PyTorch profile of one rank. A profile without labels
/// needs its job. Throws InvalidInput.
std::vector<RankRecording> read_trace(const Source& source, const ProfiledJob* job = nullptr);

/// A rank is called slow if its passes take more than this many times as long as usual.
inline constexpr double slow_rank_factor = 1.15;

/// Picks one pipeline from the recorded ranks: the slowest, if they say which replica they are in. Otherwise,
/// of those that run the same passes it keeps the first, and warns of any that is slower. Throws InvalidInput
/// if a rank comes twice.
Recording one_pipeline(std::vector<RankRecording> ranks);

}  // namespace pipevet::measured
