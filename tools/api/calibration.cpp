#include "tools/api/calibration.h"

#include <fmt/core.h>

#include "schedules/base/text.h"
#include "tools/api/job.h"

namespace pipevet::app {
namespace {

/// A path may itself hold an `=`, so one that names a file is taken whole.
// NOLINTNEXTLINE(misc-no-recursion): a run that calibrates a GPU has no calibration of its own.
MeasuredRun run_of(const std::string& given, const std::string& gpu, Files& files) {
  const std::size_t sign = files.exists(given) ? std::string::npos : given.rfind('=');
  const std::string path = given.substr(0, sign);
  Source text = files.read(path);
  const JobSource source({.file = path, .job = {.gpu = gpu}}, std::move(text), files);
  std::optional<double> step_s = source.file.measured.step_s;
  if (sign != std::string::npos) step_s = parse_number<double>(std::string_view(given).substr(sign + 1));
  const bool sensible = step_s && *step_s >= 1e-6 && *step_s <= 1e6;
  if (!sensible) {
    throw InvalidInput(
        fmt::format("--calibrate needs the time of a step: from a Megatron log that shows at least two "
                    "iterations, or in seconds after the file, as in `--calibrate {}=12.5`",
                    shell_quoted(path)),
        source.file_name);
  }
  try {
    return {source.file_name, source.job_of(source.arguments()).job, *step_s};
  } catch (const IncompleteJob& incomplete) {
    // Its own hint would add to the command line, which is about another job.
    InvalidInput error = static_cast<const InvalidInput&>(incomplete);
    error.hint = "a file for --calibrate must be a whole job by itself, as its log is";
    throw InvalidInput(error);
  }
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): a run that calibrates a GPU has no calibration of its own.
Calibration calibration_of(const JobOptions& options, Files& files) {
  if (!options.gpu) throw InvalidInput("--calibrate needs the --gpu that the runs were on");
  std::vector<MeasuredRun> runs;
  runs.reserve(options.calibrations.size());
  for (const std::string& given : options.calibrations) runs.push_back(run_of(given, *options.gpu, files));
  return calibrate(load_gpu(*options.gpu, files), runs);
}

}  // namespace pipevet::app
