#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "schedules/base/finding.h"
#include "schedules/ir/order.h"
#include "schedules/ir/period.h"

namespace pipevet {

/// How an order of passes becomes a program.
enum class Lowering : std::uint8_t {
  torch,  ///< With the sends, receives and bookkeeping that PyTorch's runtime adds.
  ideal,  ///< With passes alone, as in the papers: no queues and no rendezvous.
};

/// The program made from a file or a built-in schedule, and what was noticed while making it.
struct BuiltProgram {
  std::optional<Program> program{};  ///< Absent if the settings describe nothing that could run.
  std::vector<Finding> findings{};   ///< The errors and warnings from reading, building and lowering.
  /// Why the input has no faithful program, or empty if it has one. Without one, `program` is a stand-in with
  /// the same passes, which serves to find the cause and is neither timed nor written out.
  std::string lowering_error{};
  /// A hint that mends any hang or crossed message of this program, so long as its passes are right. Empty if
  /// there is no such hint.
  std::string hang_hint{};
  /// A file's program as it was before layers, a mesh or blocks were added to `program`. The verifier
  /// checks it too, because what is added can supply an order that the file lacks.
  std::optional<Program> unexpanded{};
  /// Why PyTorch would not load the file as it is spelled. Writing it out again mends that.
  std::vector<Finding> loader_findings{};
  /// The rows that `program` was lowered from, if they have waits: not all of those become steps.
  std::optional<Order> cells{};
  /// If `program` has fewer microbatches than were asked for, how to get to those.
  std::optional<Shortening> shortening{};

  /// The microbatches that were asked for, or 0 if there is no program.
  Id microbatches() const {
    if (shortening) return shortening->microbatches;
    return program ? program->microbatches : 0;
  }
};

}  // namespace pipevet
