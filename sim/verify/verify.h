#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "schedules/ir/built_program.h"
#include "sim/verify/assertions.h"

namespace pipevet {

class CostTable;

/// The runtime to verify a program under, and the user's assertions beside the rules that always apply.
struct Checks {
  Runtime runtime{};
  std::vector<Expression> assertions{};
};

/// The result of verifying one program.
struct Report {
  Findings findings;
  Premises premises;  ///< Which premises of the assertions ever held.
  /// The program that was analysed, if the input's was shortened and proved too short.
  std::shared_ptr<const BuiltProgram> rebuilt;
  /// The analysis of the program. Null if the input has no program, or only a stand-in for one.
  std::unique_ptr<const Analysis> analysis;
  Extension extension{};    ///< How the analysis stands for all the microbatches that were asked for.
  std::uint64_t steps = 0;  ///< The steps of all ranks with all those microbatches.

  Verdict verdict() const { return findings.verdict(); }
};

/// Applies every rule. The timeline that shows whether the program ends is timed by `costs`, so it serves the
/// simulator too. A shortened schedule is extended, which needs costs under which time passes. The schedule
/// must outlive the report.
Report verify(const BuiltProgram& schedule, const Checks& checks = {}, const Costs& costs = {});

/// Does what `verify` does, and also warns of any costs that apply to nothing in the program.
Report verify_and_time(const BuiltProgram& schedule, const Checks& checks, const CostTable& costs);

/// Does what `verify` does, for one case among many, as it is built: it leaves out the warnings of premises
/// that never held.
Report verify_case(const BuiltProgram& schedule, const Checks& checks, const Costs& costs = {});

}  // namespace pipevet
