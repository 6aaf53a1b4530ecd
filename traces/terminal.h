#pragma once

#include <string>

#include "sim/analysis.h"
#include "sim/steady/extension.h"

namespace pipevet {

/// What the terminal can show.
struct Screen {
  Id width = 100;       ///< The number of columns.
  bool colour = false;  ///< Whether to use ANSI colours.
};

/// Draws a timeline as text: a row for each pipeline rank, an axis and a legend, in lines that fit the
/// screen. Empty if nothing takes any time.
std::string draw_timeline(const Analysis& analysis, const Screen& screen, const Extension& extension = {});

}  // namespace pipevet
