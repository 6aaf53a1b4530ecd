#pragma once

#include "schedules/job/megatron/release.h"
#include "schedules/job/missing.h"
#include "tools/api/check.h"
#include "traces/picture.h"

namespace pipevet::app {

/// Parts the words after `--` into Megatron's flags, and overrides in a framework's own notation.
std::pair<std::vector<std::string>, std::vector<std::string>> split_overrides(
    const std::vector<std::string>& words);

/// A job's file and what the request adds to it, from which the job and its variants are built.
struct JobSource {
  /// Reads the job of a request. `source` is the text of its file, if it has one.
  JobSource(const InputRequest& given, Source source, Files& files);

  /// The file's arguments, overridden by those of the request, and then by those of a variant.
  megatron::Arguments arguments(const megatron::Arguments& variant = {}) const;
  /// The job of some arguments. Throws IncompleteJob, which names all that they lack.
  megatron::ReleaseJob job_of(const megatron::Arguments& arguments) const;
  /// Builds the job, or a variant of it.
  Input input(const megatron::Arguments& variant = {}) const;

  /// The releases of the request, and failing those of the file.
  Releases releases() const { return request.releases.or_else(file.releases); }

  InputRequest request;
  InputKind kind;
  std::string file_name;      ///< The name of the job's file in messages.
  JobFile file;               ///< What the file says. Its findings include the warnings about the request.
  megatron::Arguments sizes;  ///< The request's GPUs, global batch and sequence length.
  megatron::Arguments flags;  ///< The request's own Megatron flags.
  std::optional<Gpu> gpu;     ///< After any calibration.
  std::optional<Calibration> calibration;
  std::optional<Source> lengths;
};

/// One job of a table, verified and timed, in a form that outlives its program.
struct JobRow {
  std::string name;
  LoadedJob loaded;
  Runtime runtime{};
  Findings findings{};
  std::optional<Prediction> prediction{};
  Picture picture{};  ///< Empty unless one was asked for.
};

/// Verifies and times a job, which must have a GPU.
JobRow job_row(std::string name, Input input, const CheckOptions& checks, bool draws = false);

}  // namespace pipevet::app
