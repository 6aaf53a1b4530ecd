#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "schedules/families/request.h"
#include "sim/verify/verify.h"

namespace pipevet {

/// A setting that takes every value from `first` to `last`.
struct Range {
  std::string key;  ///< The setting's name, as Request::set takes it.
  Id first;
  Id last;  ///< `none` for a range of microbatches that has no end.

  bool is_open() const { return last == none; }
};

/// A built-in schedule at every combination of some ranges. Each combination is a case.
struct Sweep {
  Request base{};  ///< The schedule, and the settings that all cases share.
  std::vector<Range> ranges{};
  Lowering lowering = Lowering::torch;
};

/// How the cases of a sweep fared.
struct SweepReport {
  std::uint64_t passed = 0;   ///< The number of cases with no error.
  std::uint64_t failed = 0;   ///< The number of cases with an error.
  std::uint64_t refused = 0;  ///< The number of cases that the framework refuses, which are not checked.
  std::uint64_t steps = 0;    ///< The number of steps in all the cases that were checked.
  std::uint64_t warned = 0;   ///< The number of cases that passed with a warning.
  /// With an open range: the combinations of the other ranges that are sound at every count of microbatches.
  std::uint64_t proved = 0;
  std::uint64_t never_taken = 0;  ///< With an open range: the combinations that are refused at every count.
  /// The failing case with the fewest passes, or if all cases are refused, the smallest. Otherwise absent.
  std::optional<Request> example;
  /// The findings of `example`. Without an example, each kind of warning, from the smallest case that has it.
  Findings findings;

  Verdict verdict() const {
    if (failed > 0) return Verdict::fault;
    return passed > 0 && findings.verdict() != Verdict::undecided ? Verdict::ok : Verdict::undecided;
  }
};

/// Verifies every case of a sweep on that many threads, or on every core for 0. The result is the same for
/// any number. Of an open range, it verifies the counts that steady::prove needs.
SweepReport verify(const Sweep& sweep, const Checks& checks, unsigned threads = 0);

}  // namespace pipevet
