#pragma once

#include "schedules/families/request.h"
#include "schedules/formats/files.h"
#include "schedules/job/job.h"
#include "schedules/job/readers.h"
#include "sim/calibration.h"
#include "sim/tensor/check.h"
#include "tools/api/input_kind.h"

namespace pipevet::app {

/// A job, with what its file and the request say beside it.
struct LoadedJob {
  Job job;
  Measured measured{};                 ///< A log's own figures. Empty once the request has changed the job.
  std::vector<std::string> assumed{};  ///< What the file leaves open, and what is taken for it.
  std::optional<Gpu> gpu{};
  Releases releases{};                       ///< The releases that the request or a log names.
  std::optional<Calibration> calibration{};  ///< How `gpu` came from the one that was asked for, if it did.
};

/// What a command works on, read and built.
struct Input {
  InputRequest request;
  InputKind kind = InputKind::built_in;
  BuiltProgram built{};                    ///< The program, and all that was found on the way to it.
  std::vector<tensor::Coverage> blocks{};  ///< What each block was proved for.
  std::optional<LoadedJob> job{};
};

/// Reads and builds what the request names. Traces are refused, since only `compare` reads them.
Input load(const InputRequest& request, Files& files);
/// Does what `load` does, for a request whose file has been read as `source`.
Input load(const InputRequest& request, Source source, Files& files);

/// The text of the request's file, or an empty source if it has none.
Source source_of(const InputRequest& request, Files& files);

/// Refuses a block on its own, for a command that needs a schedule.
void require_schedule(const Input& input);

/// Adds a setting that is meant to override, and so drops the request's own value for it without a warning.
void override_setting(InputRequest& request, const Setting& setting);

/// The request's sizes, model and settings, as the schedule families take them. Adds a warning for each value
/// that a later one overrides.
Request family_request(const InputRequest& request, std::vector<Finding>& warnings);

}  // namespace pipevet::app
