#include "schedules/job/readers.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "schedules/formats/detect.h"
#include "schedules/job/config/compose.h"

namespace pipevet {
namespace {

/// The words after a file of settings are further files, each of which outranks those before, and overrides.
JobFile read_files_of_settings(const Source& source, Files& files, ScriptInput input) {
  Config config = config::load(source, files);
  std::vector<std::string> overrides;
  std::vector<std::string> further;
  for (const std::string& word : input.words) {
    if (config::is_override(word)) {
      overrides.push_back(word);
    } else {
      config.overlay(config::load(files.read(word), files));
      further.push_back(word);
    }
  }
  input.overrides.insert(input.overrides.begin(), overrides.begin(), overrides.end());
  JobFile job = read_settings(std::move(config), source.file, files, input);
  if (!further.empty()) {
    job.assumed.push_back(fmt::format("one job, with {} laid over {}; `check --each` takes them apart",
                                      enumerate(further, "and"), source.file));
  }
  return job;
}

JobFile read_without_model(const Source& source, Files& files, const ScriptInput& input) {
  const std::optional<Format> format = format_of(source);
  if (format == Format::script) return read_script(source, files, input);
  if (format == Format::python) {
    throw InvalidInput(fmt::format("this is Python code, which is never run to read a job. {}. To check the "
                                   "code itself, use `python -m pipevet capture`",
                                   python_advice),
                       source.file);
  }
  const bool has_settings = format == Format::yaml || format == Format::toml;
  if (!has_settings && format != Format::log && format != Format::config) {
    require_text(source);
    throw InvalidInput(std::string(no_job_message), source.file);
  }
  if (input.launch != 0 || (!has_settings && !input.variables.empty())) {
    throw InvalidInput("--env and --launch are for a script", source.file);
  }
  if (has_settings) return read_files_of_settings(source, files, input);
  if (!input.words.empty() || !input.overrides.empty()) {
    throw InvalidInput(fmt::format("a log or a config.json takes no {}; Megatron's flags go after --",
                                   quote((input.words.empty() ? input.overrides : input.words).front())),
                       source.file);
  }
  if (format == Format::config && input.model)
    throw InvalidInput("a job has only one model's config", *input.model);
  return format == Format::log ? read_log(source) : read_config(source);
}

JobFile read_with_model(const Source& source, Files& files, const ScriptInput& input) {
  JobFile job = read_without_model(source, files, input);
  if (job.is_model) return job;
  const auto tokenizer = job.arguments.all().find("tokenizer_model");
  if (job.model_name.empty() && tokenizer != job.arguments.all().end())
    job.model_name = tokenizer->second.value;
  add_model_config(job, input.model, source.file, files);
  return job;
}

std::map<std::string, std::string> values_of(const JobFile& job) {
  std::map<std::string, std::string> values;
  for (const auto& [name, argument] : job.arguments.all()) values[name] = argument.value;
  return values;
}

/// Warns of each of the user's overrides that no argument comes from, and without which the job is the same.
void warn_of_idle_overrides(const Source& source, Files& files, const ScriptInput& input,
                            std::vector<std::string> ScriptInput::* list, JobFile& job) {
  constexpr Id most_tried = 64;
  const std::vector<std::string>& words = input.*list;
  for (const Id i : ids(std::min(count(words), most_tried))) {
    const std::string key = config::key_of_override(words[i]);
    const auto is_its = [&](const auto& entry) { return entry.second.key == key; };
    if (key.empty() || key == job.arguments.trainer->recompute_switch ||
        std::ranges::any_of(job.arguments.all(), is_its))
      continue;
    ScriptInput without = input;
    const auto first = (without.*list).begin() + i;
    (without.*list)
        .erase(first, words[i].starts_with("--")
                          ? std::find_if(first + 1, (without.*list).end(), config::is_override)
                          : first + 1);
    try {
      if (values_of(read_with_model(source, files, without)) != values_of(job)) continue;
    } catch (const InvalidInput&) {
      continue;
    }
    job.findings.push_back(
        {Rule::ignored_input, Severity::warning,
         fmt::format("the override of {} changes nothing that pipevet reads", quote(key))});
  }
}

}  // namespace

JobFile read_job(const Source& source, Files& files, const ScriptInput& input) {
  JobFile job = read_with_model(source, files, input);
  warn_of_idle_overrides(source, files, input, &ScriptInput::overrides, job);
  if (job.arguments.trainer->notation == megatron::Trainer::overrides ||
      format_of(source) != Format::script) {
    warn_of_idle_overrides(source, files, input, &ScriptInput::words, job);
  }
  return job;
}

}  // namespace pipevet
