#include "tools/api/job.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "schedules/formats/detect.h"
#include "schedules/job/config/compose.h"
#include "schedules/job/huggingface/huggingface.h"
#include "schedules/job/megatron/release.h"
#include "schedules/job/schedule.h"
#include "tools/api/calibration.h"

namespace pipevet::app {
namespace {

using megatron::Arguments;

/// The config.json that a word stands for, by its own path or by its folder's, if it is a model's.
std::optional<std::string> model_config_at(const std::string& word, Files& files) {
  const auto path = huggingface::config_at(word, files);
  return path && format_of(files.read(*path)) == Format::config ? path : std::nullopt;
}

/// A model's config may stand before the job's file as well as after it.
InputRequest with_job_first(InputRequest request, Source& source, Files& files) {
  std::vector<std::string>& words = request.job.words;
  if (request.file && !words.empty() && files.exists(words.front()) && format_of(source) == Format::config) {
    std::swap(*request.file, words.front());
    source = files.read(*request.file);
  }
  return request;
}

ScriptInput script_input(const JobOptions& options, Files& files) {
  ScriptInput input{.launch = options.launch, .overrides = split_overrides(options.megatron_flags).second};
  if (options.model) input.model = huggingface::config_at(*options.model, files).value_or(*options.model);
  for (const std::string& word : options.words) {
    // With --model, a config among the words is one of the script's own arguments.
    if (auto config = input.model ? std::nullopt : model_config_at(word, files)) {
      input.model = std::move(config);
    } else {
      input.words.push_back(word);
    }
  }
  for (const auto& [name, value] : options.env) {
    // The shell reader uses the lowest control characters as marks.
    const bool plain = std::ranges::none_of(name + value, [](char c) { return c >= 0 && c < '\t'; });
    if (name.empty() || !plain) {
      throw InvalidInput(
          fmt::format("--env takes NAME=VALUE, not {}", quote(fmt::format("{}={}", name, value))));
    }
    input.variables[name] = value;
  }
  return input;
}

/// Whether the job differs from the one in its file. To tell a job its vocabulary is no change.
bool changes(const Arguments& before, const Arguments& after) {
  return std::ranges::any_of(after.all(), [&](const auto& entry) {
    const auto old = before.all().find(entry.first);
    return entry.first != "vocab_size" &&
           (old == before.all().end() || old->second.value != entry.second.value);
  });
}

}  // namespace

std::pair<std::vector<std::string>, std::vector<std::string>> split_overrides(
    const std::vector<std::string>& words) {
  std::vector<std::string> flags;
  std::vector<std::string> overrides;
  bool in_override = false;
  for (const std::string& word : words) {
    if (word.starts_with("--")) in_override = config::is_override(word);
    const bool is_value = !flags.empty() && flags.back().starts_with("--") &&
                          word.substr(0, word.find('=')).find('.') == std::string::npos;
    (in_override || (!is_value && config::is_override(word)) ? overrides : flags).push_back(word);
  }
  return {flags, overrides};
}

// NOLINTNEXTLINE(misc-no-recursion): a run that calibrates a GPU has no calibration of its own.
JobSource::JobSource(const InputRequest& given, Source source, Files& files)
    : request(with_job_first(given, source, files)),
      kind(kind_of(request, source)),
      file_name(source.file),
      flags(megatron::parse_flags(request.file ? split_overrides(request.job.megatron_flags).first
                                               : request.job.megatron_flags)) {
  const JobOptions& options = request.job;
  if (!is_job(kind) || (!request.file && options.megatron_flags.empty())) {
    throw InvalidInput(
        "give a launch script, a YAML or TOML file, a Megatron log, a Hugging Face config.json, or "
        "Megatron's flags after --",
        source.file);
  }
  std::vector<Finding> warnings = check_options(request, kind);
  if (request.file) {
    ScriptInput input = script_input(options, files);
    input.flags = flags;
    file = read_job(source, files, input);
    flags = file.flags_left.value_or(flags);
  }

  const auto give = [&](const char* name, const char* flag, std::optional<Id> size) {
    if (!size) return;
    if (*size == 0) throw InvalidInput(fmt::format("{} takes a whole number from 1 up, not '0'", flag));
    sizes.set(name, {std::to_string(*size)});
    if (flags.names(name) && flags.text(name) != sizes.text(name)) {
      warnings.push_back(ignored(flag, megatron::flag_of(name) + " overrides it"));
    }
  };
  give("world_size", "--gpus", options.gpus);
  give("global_batch_size", "--global-batch", options.global_batch);
  give("seq_length", "--seq", options.seq);
  // Whoever lengthens the sequence means this to follow.
  if (options.seq) file.arguments.erase("max_position_embeddings");
  if (options.gpu) gpu = load_gpu(*options.gpu, files);
  if (options.lengths) lengths = files.read(*options.lengths);
  if (!options.calibrations.empty()) {
    calibration = calibration_of(options, files);
    gpu = calibration->gpu;
    std::ranges::move(unexplained_runs(*calibration), std::back_inserter(warnings));
  }
  std::ranges::move(warnings, std::back_inserter(file.findings));
}

Arguments JobSource::arguments(const Arguments& variant) const {
  Arguments all = file.arguments;
  for (const Arguments* layer : {&sizes, &flags, &variant}) all.override_with(*layer);
  return all;
}

megatron::ReleaseJob JobSource::job_of(const Arguments& arguments) const {
  Needs needs{.vocabulary = gpu.has_value(), .global_batch = file.is_model};
  megatron::ReleaseJob built;
  try {
    built = megatron::job_under(releases().megatron, arguments);
  } catch (const InvalidInput& error) {
    require_complete(arguments, file, file_name, needs, &error);
    throw;
  }
  needs.vocabulary = needs.vocabulary && built.job.refusals.empty() && built.job.shape.is_known();
  require_complete(arguments, file, file_name, needs, nullptr);
  return built;
}

Input JobSource::input(const Arguments& variant) const {
  const Arguments all = arguments(variant);
  auto [job, assumed_release] = job_of(all);
  if (lengths && job.refusals.empty()) set_lengths(job, *lengths);
  LoadedJob loaded{std::move(job), lengths || changes(file.arguments, all) ? Measured() : file.measured,
                   file.assumed,   gpu,
                   releases(),     calibration};
  std::ranges::copy(loaded.job.assumed, std::back_inserter(loaded.assumed));
  if (!assumed_release.empty()) loaded.assumed.push_back(assumed_release);
  BuiltProgram built = schedule_of(loaded.job, {.optimizer_step = gpu.has_value(),
                                                .unfolded = request.model.expand,
                                                .releases = releases(),
                                                .shortens = request.shortens()});
  std::ranges::copy(file.findings, std::back_inserter(built.findings));
  if (lengths && !gpu && loaded.job.batch.token_budget == 0) {
    built.findings.push_back(ignored("--lengths", "it changes only the time and memory on a --gpu"));
  }
  if (request.model.expand && loaded.job.mesh.width() == 1) {
    built.findings.push_back(ignored("--expand", "each pipeline rank of this job is one GPU"));
  }
  return {.request = request, .kind = kind, .built = std::move(built), .job = std::move(loaded)};
}

JobRow job_row(std::string name, Input input, const CheckOptions& checks, bool draws) {
  if (!input.job || !input.job->gpu) {
    throw InvalidInput("to time a job, give --gpu " + enumerate(gpu_names(), "or"));
  }
  const double capacity_gib = input.job->gpu->memory_gib;
  JobRow row{std::move(name), *input.job};
  const CheckResult result = check({std::make_shared<Input>(std::move(input)), checks});
  row.runtime = result.checks.runtime;
  row.findings = result.report.findings;
  row.prediction = result.prediction;
  if (draws) {
    row.picture = picture_of(row.name, result.report.analysis.get(), row.findings,
                             {result.job_costs.get(), capacity_gib});
  }
  return row;
}

}  // namespace pipevet::app
