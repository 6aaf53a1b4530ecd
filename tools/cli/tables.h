#pragma once

#include <optional>
#include <string>

#include "sim/comparison.h"
#include "sim/search/search.h"
#include "sim/summary.h"
#include "traces/terminal.h"

/// The answers of the commands that choose among schedules, as people read them.
namespace pipevet::cli {

std::string families_text(const Screen& screen);
std::string comparison_text(const Comparison& comparison, const Screen& screen);
/// The placement, and the distance from the bound.
std::string search_text(const search::Result& result, const std::optional<Summary>& summary,
                        const Screen& screen);

}  // namespace pipevet::cli
