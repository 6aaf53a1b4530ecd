#pragma once

#include <optional>

#include "schedules/formats/source.h"
#include "traces/hangs/reading/entries.h"
#include "traces/hangs/reading/texts.h"

namespace pipevet::hangs {

/// One rank's dump of PyTorch's flight recorder, in that rank's own terms.
struct Dump {
  std::string file;
  Id rank = 0;
  /// When its last call was made. Only differences mean anything, since the number has lost its highest bits.
  std::optional<std::int64_t> last_call_ns{};
  std::int64_t timeout_ms = 0;  ///< The longest timeout of its calls.
  std::vector<LocalGroup> groups{};
  Window window{};  ///< Each call's `group` is a row of `groups`, and its `peer` an index in that group.
};

/// Whether a file is a pickle, JSON with the keys of a dump, or an empty file with the name of one.
bool looks_like_dump(const Source& source);

/// The rank in a file's name, which is the only place where a dump has it.
std::optional<Id> rank_in_name(const std::string& path);

/// Reads a dump of any version, as pickle or JSON. Throws InvalidInput.
Dump read_dump(Source source, Id rank, Texts& texts);

/// Joins the dumps of one job. Throws InvalidInput if they cannot be of one job.
Observation join_dumps(std::vector<Dump> dumps, Texts& texts);

}  // namespace pipevet::hangs
