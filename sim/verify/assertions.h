#pragma once

#include <span>
#include <vector>

#include "sim/analysis.h"
#include "sim/steady/extension.h"
#include "sim/verify/expression.h"
#include "sim/verify/findings.h"

namespace pipevet {

/// For each assertion and each node of its expression, whether that node is the premise of an `implies` and
/// was ever true.
using Premises = std::vector<std::vector<bool>>;

/// Evaluates each assertion on every compute step, and reports the first failure on the lowest rank. Returns
/// which premises held.
Premises check_assertions(const Analysis& analysis, std::span<const Expression> assertions,
                          Findings& findings);

/// Whether assertions that hold on the steps of a short program are sure to hold however often its stretch is
/// put in again.
bool assertions_carry_over(const Analysis& analysis, std::span<const Expression> assertions,
                           const Extension& extension);

/// Warns of each premise that never held. It stands apart so that a sweep can judge all its cases together.
void warn_of_unmet_premises(std::span<const Expression> assertions, const Premises& held, Findings& findings);

}  // namespace pipevet
