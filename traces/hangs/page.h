#pragma once

#include "schedules/base/output.h"
#include "traces/hangs/explain.h"

namespace pipevet::hangs {

/// Writes one HTML file, with no script, that draws who waits for whom. `command` is shown as its title.
void write_page(const Explanation& explanation, const std::string& command, Output& out);

}  // namespace pipevet::hangs
