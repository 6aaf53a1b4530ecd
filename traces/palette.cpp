#include "traces/palette.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace pipevet {
namespace {

struct Hue {
  std::string_view name;
  std::array<double, 3> rgb;
};

constexpr auto hues = std::to_array<Hue>({{"forward", {0x1f, 0x6f, 0xb8}},
                                          {"backward", {0xe6, 0x9f, 0x00}},
                                          {"input gradient", {0xd5, 0x5e, 0x00}},
                                          {"weight gradient", {0x00, 0x9e, 0x73}},
                                          {"communication", {0xa3, 0x9b, 0xc4}},
                                          {"other work", {0x9a, 0xa1, 0xab}},
                                          {"stuck", {0xfd, 0xe3, 0xea}}});

}  // namespace

Paint paint_of(Slice::Kind kind, Id chunk, Id chunks) {
  const double white = kind <= Slice::W && chunks > 1 ? 0.6 * chunk / (chunks - 1) : 0;
  std::array<double, 3> rgb = hues.at(kind).rgb;
  for (double& part : rgb) part += (255 - part) * white;
  const auto linear = [&](std::size_t part) { return std::pow(rgb.at(part) / 255, 2.2); };
  const double luminance = (0.2126 * linear(0)) + (0.7152 * linear(1)) + (0.0722 * linear(2));
  return {fmt::format("#{:02x}{:02x}{:02x}", std::lround(rgb[0]), std::lround(rgb[1]), std::lround(rgb[2])),
          luminance < 0.2 ? "#ffffff" : "#14181f"};
}

std::string_view name(Slice::Kind kind) { return hues.at(kind).name; }

}  // namespace pipevet
