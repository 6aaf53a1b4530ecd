#pragma once

#include <string>
#include <string_view>

namespace pipevet {

/// How launches map to queues, and which orders the runtime adds. docs/runtime.md gives the model.
struct Runtime {
  /// The process group was given a device, so unbatched p2p shares its communicator's one queue.
  bool eager = false;
  /// A batch finishes the k-th transfer of every peer and direction before it starts any later one.
  /// NCCL may do so and does not promise it; only a warning rests on this.
  bool batch_rounds = false;
};

/// Reads the value of `--runtime`. Throws InvalidInput.
Runtime parse_runtime(std::string_view text);
std::string to_string(const Runtime& runtime);

}  // namespace pipevet
