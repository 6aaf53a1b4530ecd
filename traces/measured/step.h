#pragma once

#include "sim/graph/pass_index.h"
#include "traces/measured/recording.h"

namespace pipevet::measured {

/// The measured times, in milliseconds, of a step that runs one pass or two overlapped ones.
struct TimedStep {
  Id step = none;  ///< The step's id in the program.
  Id rank = 0;
  Span span{};
  double ready = 0;  ///< When the rank had nothing left to do before this step.

  double overhead = 0;  ///< The host's time after this step, until the rank is ready for the next.
};

/// The measured times, in milliseconds, of a tensor's way from one rank to another.
struct MeasuredTransfer {
  Id from = 0;        ///< The row of MeasuredIteration::steps that makes the tensor.
  Id to = 0;          ///< The row of MeasuredIteration::steps that reads the tensor.
  Id reader = 0;      ///< The row of Program::passes that reads the tensor.
  double sent = 0;    ///< When the send was posted.
  double posted = 0;  ///< When the receive was posted.
  /// The time from when both ends were posted to when the reader started. Absent if the reader was not
  /// waiting, since nobody then saw the tensor arrive.
  std::optional<double> transit{};
  /// The time from the end of the pass that makes the tensor to its send, less any for which other messages
  /// held the rank.
  double send_delay = 0;
  /// The time for which the reader's rank stood idle before it, less any for which other messages held the
  /// rank.
  double idle = 0;
};

/// The same training step in one data-parallel replica.
struct Replica {
  Id number = 0;
  std::vector<Id> recorded_ranks{};  ///< For each rank of the program, its number in the traces.
  std::vector<double> lengths{};     ///< For each row of MeasuredIteration::steps, its milliseconds.
};

/// One recorded training step, as the program that it ran and the times of that program's passes. Times count
/// from the start of the first pass.
struct MeasuredIteration {
  /// Throws InvalidInput if the recording is not a whole training step of a pipeline.
  explicit MeasuredIteration(const Recording& recording);

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the constructor refuses a schedule with none.
  const Program& program() const { return *schedule.program; }
  /// The rows of `steps`, in a group for each stage and op.
  std::vector<std::vector<Id>> rows_by_kind() const;

  BuiltProgram schedule;
  std::vector<Id> recorded_ranks;  ///< For each rank of the program, its number in the traces.
  std::vector<TimedStep> steps;    ///< The steps that run passes, in the order of their ids.
  std::vector<MeasuredTransfer> transfers;
  std::vector<Replica> replicas;  ///< The one that `steps` is of comes first.
  double makespan = 0;            ///< The length of the training step, in milliseconds.
};

/// The value below which the fraction `share` of the others lie. It is 0 for an empty list.
double quantile(std::vector<double> values, double share);
inline double median(std::vector<double> values) { return quantile(std::move(values), 0.5); }

}  // namespace pipevet::measured
