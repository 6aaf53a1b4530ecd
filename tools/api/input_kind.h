#pragma once

#include "tools/api/input_request.h"

namespace pipevet::app {

enum class InputKind : std::uint8_t {
  built_in,   ///< A built-in schedule.
  schedule,   ///< A file with a program, or with PyTorch's CSV.
  block,      ///< A block on its own, with no schedule.
  script,     ///< A job from a launch script.
  settings,   ///< A job from a YAML or TOML file, or from a recipe in Python.
  job_file,   ///< A job from a log or a config.json.
  job_flags,  ///< A job from Megatron's flags alone.
  traces,
};

inline bool is_job(InputKind kind) {
  return kind == InputKind::script || kind == InputKind::settings || kind == InputKind::job_file ||
         kind == InputKind::job_flags;
}

/// What a request is for. `source` is the text of its file, if it has one, and gets its format here.
InputKind kind_of(const InputRequest& request, Source& source);

/// Holds each option of the request against the kind of input. Throws InvalidInput for one that cannot go
/// with it, and returns an `ignored-input` warning for each that is allowed but changes nothing.
std::vector<Finding> check_options(const InputRequest& request, InputKind kind);

/// An `ignored-input` warning that reads "`what` is ignored, because `why`".
Finding ignored(std::string_view what, std::string_view why);

}  // namespace pipevet::app
