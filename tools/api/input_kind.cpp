// Which options go with which kind of input.

#include "tools/api/input_kind.h"

#include <fmt/core.h>

#include <array>

#include "schedules/formats/detect.h"
#include "schedules/job/readers.h"

namespace pipevet::app {
namespace {

/// A set of kinds of input, a bit each.
using Kinds = unsigned;
constexpr Kinds only(InputKind kind) { return 1U << static_cast<unsigned>(kind); }

constexpr Kinds built_ins = only(InputKind::built_in);
constexpr Kinds schedules = built_ins | only(InputKind::schedule);
constexpr Kinds lone_blocks = only(InputKind::block);
constexpr Kinds scripts = only(InputKind::script);
constexpr Kinds bare_flags = only(InputKind::job_flags);
constexpr Kinds settings_files = only(InputKind::settings);
constexpr Kinds jobs = scripts | settings_files | only(InputKind::job_file) | bare_flags;
constexpr Kinds traces = only(InputKind::traces);

/// An option is refused with any kind of input that neither takes nor tolerates it.
struct OptionRule {
  std::string_view flag;
  bool is_given;
  std::string_view purpose;
  Kinds takes;
  Kinds tolerates = 0;
};

auto rules_for(const InputRequest& request) {
  constexpr std::string_view for_built_in = "a built-in schedule";
  constexpr std::string_view for_schedule = "a schedule";
  constexpr std::string_view for_job = "a job";
  const ModelOptions& model = request.model;
  const JobOptions& job = request.job;
  return std::to_array<OptionRule>({
      {"--format", request.format.has_value(), "a file", ~(built_ins | bare_flags)},
      {"--schedule", request.schedule.has_value(), for_built_in, built_ins},
      {"--pp", request.pp.has_value(), for_built_in, built_ins | lone_blocks},
      {"--vp", request.vp.has_value(), for_built_in, built_ins},
      {"--microbatches", request.microbatches.has_value(), for_built_in, built_ins | lone_blocks},
      {"--layers", model.layers.has_value(), for_schedule, schedules},
      {"--layout", model.layout.has_value(), for_schedule, schedules},
      {"--tp", model.tp.has_value(), for_schedule, schedules | lone_blocks},
      {"--cp", model.cp.has_value(), for_schedule, schedules | lone_blocks},
      {"--ep", model.ep.has_value(), for_schedule, schedules | lone_blocks},
      {"--dp", model.dp.has_value(), for_schedule, schedules | lone_blocks},
      {"--expand", model.expand, for_schedule, schedules | jobs, lone_blocks | traces},
      {"--block", !model.blocks.empty(), for_schedule, schedules},
      {"--set", !request.settings.empty(), for_schedule, schedules | lone_blocks},
      {"--lowering torch", request.lowering == Lowering::torch, for_schedule, schedules,
       lone_blocks | traces | jobs},
      {"--lowering ideal", request.lowering == Lowering::ideal, for_schedule, schedules,
       lone_blocks | traces},
      {"--torch", request.releases.torch != nullptr, "a schedule or a job", schedules | jobs,
       lone_blocks | traces},
      {"--megatron", request.releases.megatron != nullptr, "Megatron's schedules and jobs", built_ins | jobs,
       schedules | lone_blocks | traces},
      {"--unroll", request.unroll, "a built-in schedule or a job", built_ins | jobs, ~Kinds{0}},
      {"--gpu", job.gpu.has_value(), for_job, jobs},
      {"--gpus", job.gpus.has_value(), for_job, jobs},
      {"--global-batch", job.global_batch.has_value(), for_job, jobs},
      {"--seq", job.seq.has_value(), for_job, jobs},
      {"--env", !job.env.empty(), "a script", scripts | settings_files, bare_flags},
      {"--launch", job.launch != 0, "a script", scripts, bare_flags},
      {"--model", job.model.has_value(), "a job's file", jobs & ~bare_flags},
      {"--lengths", job.lengths.has_value(), for_job, jobs},
      {"--calibrate", !job.calibrations.empty(), for_job, jobs},
      {"a word after the file", !job.words.empty(), for_job, jobs},
      {"what follows --", !job.megatron_flags.empty(), for_job, jobs},
  });
}

struct KindText {
  std::string_view noun;
  std::string_view advice;  ///< What to do in place of giving it an option of a schedule.
};

KindText text_of(InputKind kind) {
  constexpr std::string_view job_advice =
      "a job is changed in Megatron's own terms, as in `-- --pipeline-model-parallel-size 4`";
  switch (kind) {
    case InputKind::built_in: return {"a built-in schedule", ""};
    case InputKind::schedule: return {"a program or a CSV", "a file has its own schedule and sizes"};
    case InputKind::block: return {"a block alone", "to put it in a schedule, give it as --block"};
    case InputKind::script: return {"a launch script", job_advice};
    case InputKind::settings: return {"a file of settings", job_advice};
    case InputKind::job_file: return {"a log or a config.json", job_advice};
    case InputKind::job_flags: return {"a job of flags alone", job_advice};
    case InputKind::traces: break;
  }
  return {"a trace", "traces have their own schedule and costs; -o saves those costs, for use with another"};
}

}  // namespace

InputKind kind_of(const InputRequest& request, Source& source) {
  if (!request.file) {
    return request.has_job_options() && !request.schedule ? InputKind::job_flags : InputKind::built_in;
  }
  source.format = request.format ? request.format : format_of(source);
  if (!source.format && request.has_job_options()) {
    require_text(source);
    throw InvalidInput(std::string(no_job_message), source.file);
  }
  // The reader of CSVs has the best words for a text that is of no format.
  source.format = source.format.value_or(Format::csv);
  switch (*source.format) {
    case Format::trace: return InputKind::traces;
    case Format::block: return InputKind::block;
    case Format::script: return InputKind::script;
    case Format::yaml:
    case Format::toml:
    case Format::python: return InputKind::settings;
    case Format::log:
    case Format::config: return InputKind::job_file;
    case Format::program:
    case Format::csv: break;
  }
  return InputKind::schedule;
}

std::vector<Finding> check_options(const InputRequest& request, InputKind kind) {
  const auto [noun, advice] = text_of(kind);
  std::vector<Finding> warnings;
  for (const auto& [flag, is_given, purpose, takes, tolerates] : rules_for(request)) {
    if (!is_given || (takes & only(kind)) != 0) continue;
    const std::string misfit = fmt::format("is for {}, and this is {}", purpose, noun);
    if ((tolerates & only(kind)) == 0) {
      const bool advises = (takes & built_ins) != 0;
      throw InvalidInput(fmt::format("{} {}{}{}", flag, misfit, advises ? "; " : "", advises ? advice : ""),
                         request.file ? display_name(*request.file) : "");
    }
    warnings.push_back(ignored(flag, "it " + misfit));
  }
  return warnings;
}

Finding ignored(std::string_view what, std::string_view why) {
  return {Rule::ignored_input, Severity::warning, fmt::format("{} is ignored, because {}", what, why)};
}

}  // namespace pipevet::app
