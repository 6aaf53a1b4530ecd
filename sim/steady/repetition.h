#pragma once

#include <functional>
#include <optional>

#include "schedules/ir/period.h"
#include "sim/analysis.h"
#include "sim/steady/extension.h"

namespace pipevet::steady {

/// Looks for two moments of a complete timeline at which everything is the same but for a shift of time and
/// of microbatches, and returns the stretch between them, with no copies yet. It takes the first that
/// `suits`.
std::optional<Extension> find_repetition(const Analysis& analysis, const Period& period,
                                         const std::function<bool(const Extension&)>& suits);

}  // namespace pipevet::steady
