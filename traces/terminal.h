#pragma once

#include <string>

#include "sim/analysis.h"

namespace pipevet {

struct Screen {
  Id width = 100;
  bool colour = false;
};

/// A row for each rank, an axis and a legend, in lines no longer than the screen is wide.
std::string draw_timeline(const Analysis& analysis, const Screen& screen);

}  // namespace pipevet
