#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "schedules/schedule.h"
#include "sim/verify/assertions.h"

namespace pipevet {

/// Its value is the program's exit status.
enum class Verdict : std::uint8_t { ok, fault, invalid, undecided };
std::string_view name(Verdict verdict);

/// What to hold a schedule against, beside the rules that always apply.
struct Checks {
  Runtime runtime{};
  std::vector<Expression> assertions{};
};

struct Report {
  Findings findings;
  Premises premises;
  /// Of the schedule's own program. Null if it has none, or only a stand-in.
  std::unique_ptr<const Analysis> analysis;

  Verdict verdict() const { return findings.total(Severity::error) > 0 ? Verdict::fault : Verdict::ok; }
};

/// Applies every rule. The run that shows whether the program ends is timed by `costs`, so one run
/// serves the simulator too. The schedule must outlive the report.
Report verify(const Schedule& schedule, const Checks& checks = {}, const Costs& costs = {});

/// The same without the warnings of premises that never held, for one case among many.
Report verify_case(const Schedule& schedule, const Checks& checks, const Costs& costs = {});

}  // namespace pipevet
