#pragma once

#include <fmt/core.h>

#include "schedules/formats/files.h"
#include "sim/forecast.h"
#include "tests/schedules/job/jobs.h"

namespace pipevet::test {

inline Gpu gpu_named(const std::string& name_or_path) {
  Files files;
  return load_gpu(name_or_path, files);
}

struct Predicted : Prediction {
  std::string findings;
};

inline Predicted predicted(const Job& job, const Gpu& gpu = gpu_named("H100")) {
  const BuiltProgram schedule = timed_schedule_of(job);
  const Forecast forecast(schedule, job, gpu, {});
  std::string findings;
  for (const Finding& f : forecast.report.findings.listed()) {
    findings += fmt::format("{}[{}] {}\n", name(f.severity), name(f.rule), f.message);
  }
  REQUIRE_MESSAGE(forecast.prediction, findings);
  return {forecast.prediction.value_or(Prediction()), findings};
}

inline Predicted predicted(const std::string& flags) { return predicted(job_from(flags)); }

}  // namespace pipevet::test
