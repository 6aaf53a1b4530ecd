#pragma once

#include <string>
#include <string_view>

#include "traces/picture.h"

namespace pipevet {

struct Paint {
  std::string fill;
  std::string_view ink;  ///< For text on it.
};

/// The hues are blue, orange, vermilion and green, after Okabe and Ito's set for colour-blind readers. Later
/// chunks are paler.
Paint paint_of(Slice::Kind kind, Id chunk, Id chunks);

/// "forward", "input gradient".
std::string_view name(Slice::Kind kind);

inline constexpr std::string_view fault_colour = "#d1114f";

}  // namespace pipevet
