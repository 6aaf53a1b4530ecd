#pragma once

#include "schedules/io/output.h"
#include "sim/analysis.h"

namespace pipevet {

/// Streams the timeline as Chrome trace JSON, which Perfetto opens. One unit of cost is a millisecond.
/// A program that hangs is written as far as it gets.
void write_chrome_trace(const Analysis& analysis, Output& out);

}  // namespace pipevet
