#pragma once

#include "schedules/formats/config.h"
#include "schedules/job/shape.h"

namespace pipevet::huggingface {

/// What a config of one `model_type` leaves unsaid, because transformers' code for it decides.
struct Architecture {
  std::string_view types;  ///< Each `model_type` that is built like this, with spaces between them.
  std::string_view flags;  ///< Megatron's flags for what no key says.
  /// The keys that transformers fills in where they are absent, as `key=value` with spaces between them.
  std::string_view defaults{};
  bool post_norms = false;  ///< As in ModelExtras.
};

/// The row of a language model's type, or null.
const Architecture* architecture_of(std::string_view type);

/// Gives a config the keys of `defaults`, which is written as in Architecture, where it lacks them.
void fill_in(Config& config, std::string_view defaults, const std::string& file);

/// Adds the vision tower of a whole model's config to the extras, if it has one.
void read_vision(const Config& config, Id text_hidden, ModelExtras& extras);

}  // namespace pipevet::huggingface
