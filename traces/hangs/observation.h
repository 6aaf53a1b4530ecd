#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "schedules/base/table.h"

/// Hangs that have happened: what is known of them, and their causes.
namespace pipevet::hangs {

enum class Kind : std::uint8_t { send, receive, collective };

/// How far a call has got.
enum class State : std::uint8_t {
  completed,
  untracked,  ///< It was issued, and its back end does not record when it ends.
  issuing,    ///< The host is still inside the call, as while it opens a connection.
  scheduled,  ///< It is queued on the device. It may have started, unless starts are recorded.
  started,
};

/// The number of elements of a tensor whose size is not recorded.
inline constexpr std::int64_t unknown_size = -1;

/// A collective, a send or a receive. A batch is a run of these.
struct Call {
  std::int64_t in = unknown_size;   ///< The elements of its inputs. A send or a receive has only this size.
  std::int64_t out = unknown_size;  ///< The elements of its outputs.
  Id group = 0;                     ///< A row of Observation::groups.
  Id sequence = 0;  ///< Its number among the rank's collectives in that group, or among its p2p launches.
  Id peer = none;   ///< The global rank at the other end of a send or a receive, if that is known.
  Id name = 0;      ///< The name of the operation. This and the next two are rows of Observation::texts.
  Id dtype = 0;
  Id site = 0;  ///< The `file:line` of the code that made the call.
  Kind kind = Kind::collective;
  State state = State::completed;
  bool batched = false;
  bool joins = false;  ///< Whether it is in one batch with the call before it.

  bool is_pending() const { return state > State::untracked; }
  bool is_message() const { return kind != Kind::collective; }
};

/// A process group.
struct Group {
  std::string name;
  std::string description{};
  std::vector<Id> members{};  ///< Global ranks, in the group's own order.
  bool is_listed = true;      ///< Whether the members were stated. Otherwise they are those seen to use it.
  /// Whether sends and receives advance the count of collectives, as before PyTorch 2.5. Its members then
  /// give one collective different numbers.
  bool counts_messages = false;
};

/// Which of a rank's calls are known.
enum class Coverage : std::uint8_t {
  nothing,    ///< The rank left no trace.
  timeouts,   ///< Those that its watchdog reported.
  cut_short,  ///< Its older calls, because the end of its dump is lost.
  active,     ///< Those that are pending.
  latest,     ///< All since some point, because its ring has wrapped.
  whole,
};

/// What is known of one rank.
struct Window {
  Coverage coverage = Coverage::nothing;
  std::vector<Call> calls{};       ///< In the order of issue.
  std::map<Id, Id> collectives{};  ///< For each group, how many collectives the rank is known to have issued.
  bool is_drained = false;         ///< Whether the watchdog saw the last launch of every group end.
  bool is_overrun = false;  ///< Whether more calls were pending than its ring holds, so the oldest are lost.
  bool is_moving = false;   ///< Whether a call ended so lately that the watchdog has yet to see it.
  std::vector<std::string> symptoms{};  ///< What a log says of the process, a sentence each.

  /// Whether all of the rank's pending calls are known.
  bool is_current() const { return coverage >= Coverage::active; }
  /// The calls of the launch that a call is part of.
  Ids launch_of(Id call) const {
    Id first = call;
    Id end = call + 1;
    while (first > 0 && calls[first].joins) --first;
    while (end < count(calls) && calls[end].joins) ++end;
    return ids(first, end);
  }
};

/// Whether sends and receives outside a batch have a communicator for each pair of ranks. Dumps do not say.
enum class Queues : std::uint8_t { unknown, by_pair, by_group };

/// The state of a job at one moment.
struct Observation {
  std::vector<Window> ranks{};
  std::vector<Group> groups{};
  std::vector<std::string> texts{""};  ///< Names, dtypes and sites. Row 0 stands for one that is not known.
  std::vector<Id> stale{};             ///< The ranks whose dumps were set aside, as being of an earlier run.
  Queues queues = Queues::unknown;
  bool records_starts = false;  ///< Whether a call that is running has State::started.
  bool timed_out = false;       ///< Whether a watchdog is known to have given up.
  bool folds_lines = false;     ///< Whether the log leaves out lines that other ranks have printed too.
  /// The stage, microbatch and pass that a rank's call serves, in words, or nothing. It may be unset.
  std::function<std::string(Id rank, Id call)> purpose{};

  const Call& call(Id rank, Id index) const { return ranks[rank].calls[index]; }
};

}  // namespace pipevet::hangs
