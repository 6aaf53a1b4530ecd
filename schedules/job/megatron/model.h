#pragma once

#include "schedules/job/megatron/arguments.h"
#include "schedules/job/shape.h"

namespace pipevet::megatron {

/// The model that Megatron would build from these arguments. Throws InvalidInput as job_of does.
Shape shape_of(const Arguments& arguments);

/// The argument that gives a hybrid model its layers, under whichever of its names is set; empty if neither
/// is.
std::string_view hybrid_pattern_name(const Arguments& arguments);

/// For each layer, whether it is of the kind that `moe_layer_freq`, `window_attn_skip_freq` or
/// `linear_attention_freq` chooses. All are, if that argument is not set. A list keeps its own length.
std::vector<bool> chosen_layers(const Arguments& arguments, std::string_view name, Id layers);

}  // namespace pipevet::megatron
