#pragma once

#include "traces/measured/recording.h"

namespace pipevet::measured {

/// A complete event (phase "X") of the trace event format.
struct Event {
  std::string name{};
  std::string category{};
  Span span{};                    ///< The start and the end, in milliseconds.
  std::int64_t process = 0;       ///< The `pid`, or 0 if that is no number.
  std::int64_t correlation = -1;  ///< The id that joins a kernel to the call that launched it, or -1.
  bool is_pass = false;           ///< Whether it has the argument `stage`, as pipevet's passes do.
  std::string half_of{};          ///< For one half of a combined step, the name of that step.
  std::int64_t thread = 0;        ///< The `tid`, or 0 if that is no number.
  std::int64_t sequence = -1;  ///< For one of PyTorch's operators, the number that autograd gives it, or -1.
  std::string group{};         ///< For a collective or a message, the description of its process group.

  // What NDTimeline says of an operation. Each is -1 if it is not said.
  std::int64_t step = -1;
  std::int64_t chunk = -1;
  std::int64_t mb = -1;
};

/// The events of one trace file.
struct Events {
  std::string file;
  /// The events in the order of their starts, without PyTorch's operators and Python's functions.
  std::vector<Event> all{};
  /// Those of PyTorch's operators that autograd has numbered or that communicate, in the same order.
  std::vector<Event> operators{};
  /// The name of each thread, by its process and its own number.
  std::map<std::pair<std::int64_t, std::int64_t>, std::string> threads{};
  Id rank = none;                      ///< The rank that a PyTorch profile says it is of, or `none`.
  std::vector<ProcessGroup> groups{};  ///< The process groups that a profile lists.
};

/// Reads the complete events of a trace. Throws InvalidInput.
Events read_events(const Source& source);

/// The ranks in a trace that pipevet wrote. Empty for any other trace.
std::vector<RankRecording> ranks_of_run(const Events& events);
/// The rank in a PyTorch profile of a pipeline schedule. Absent for any other trace.
std::optional<RankRecording> rank_of_profile(const Events& events);

/// The ranks of all replicas in a trace of ByteDance's NDTimeline. Empty for any other trace.
std::vector<RankRecording> ranks_of_ndtimeline(const Events& events);
/// The rank in a PyTorch profile without labels, whose job runs this program of whole passes. Throws
/// InvalidInput if the profile is not of that job.
RankRecording rank_of_job_profile(const Events& events, const Job& job, const Program& program);

/// On a GPU a cell is only the launch of its work. This times each by the kernels that were launched from
/// its `ready` to its end, and says whether there were any.
bool time_by_kernels(const Events& events, RankRecording& rank);

/// Whether a cell's name is that of a send or a receive.
bool is_message(std::string_view cell);

}  // namespace pipevet::measured
