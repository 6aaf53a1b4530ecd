#pragma once

#include <optional>

#include "traces/hangs/observation.h"

namespace pipevet::hangs {

/// A dump's `pg_status` for one group. Each number is that of a collective or of a p2p launch, whichever came
/// last, or -1.
struct Status {
  std::int64_t enqueued = -1;
  std::int64_t completed = -1;
};

/// A process group, as one rank's dump has it.
struct LocalGroup {
  std::string name;
  std::string description{};
  Id members = 0;  ///< The text of its list of ranks, as a row of Texts.
  std::optional<std::int64_t> pg_id{};
  std::optional<Status> status{};
  Id own_index = none;           ///< This rank's index in the group, if a send or a receive shows it.
  Id collectives = 0;            ///< The highest count of collectives in any entry.
  bool counts_messages = false;  ///< As in Group.
};

/// Who wrote an entry. Each has its own way with batches and with the end of a call.
enum class Recorder : std::uint8_t {
  nccl,  ///< ProcessGroupNCCL, and its like for other accelerators.
  gloo,
  hook,  ///< The hook that records `nccl2` and every other back end.
};

/// One entry of the flight recorder.
struct Entry {
  Call call{};  ///< Its `group` is a LocalGroup, and its `peer` an index in that group.
  std::int64_t record = 0;
  Id collective_sequence = 0;
  Id p2p_sequence = 0;
  Recorder recorder = Recorder::nccl;
  bool retired = false;
  bool closes = false;  ///< Whether it is the `coalesced` that ends a batch.
  bool has_stack = false;
  bool stack_has_batch = false;  ///< Whether `batch_isend_irecv` is on its stack.
};

/// Turns a rank's entries into its calls, with each batch as one launch in its true state. It also sets the
/// window's coverage, and what the entries show of each group.
Window window_of(const std::vector<Entry>& entries, std::vector<LocalGroup>& groups);

}  // namespace pipevet::hangs
