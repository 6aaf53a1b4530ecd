#pragma once

#include "schedules/job/megatron/arguments.h"
#include "schedules/job/shape.h"
#include "schedules/layers/layout.h"

namespace pipevet::megatron {

/// The layers of each stage, as the arguments split them among `pp` ranks. If Megatron would refuse the
/// split, the layout is empty and the reason is added to `refusals`.
Layout split_layers(const Arguments& arguments, const Shape& shape, Id pp, std::vector<Finding>& refusals);

/// A hybrid model's pattern, with a `|` between the stages of a layout and nowhere else.
std::string staged_pattern(std::string_view pattern, const Layout& layout);

/// A layout as --pipeline-model-parallel-layout takes it, with repeats folded: `Et*4|(tt|)*6tL`.
std::string layout_notation(const Layout& layout);

}  // namespace pipevet::megatron
