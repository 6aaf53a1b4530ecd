// Tells whose a file of settings is, by its keys, and hands it to that framework's adapter.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "schedules/base/text.h"
#include "schedules/job/config/compose.h"
#include "schedules/job/readers.h"
#include "schedules/job/trainers/trainers.h"

namespace pipevet {
namespace {

JobFile read_swift_yaml(const Config& config, const megatron::Arguments& users_flags) {
  Config flags = config;
  flags.erase("ENV");
  megatron::Arguments arguments = trainers::flags_from(flags);
  // Here a switch that is false is passed on, and not left out.
  for (const auto& [key, value] : flags.all()) {
    if (value.truth() == false) arguments.set(key, {"false", value.file, value.line});
  }
  return trainers::read_swift(std::move(arguments), users_flags, config.section("ENV"));
}

JobFile read_verl_yaml(const Config& config) { return trainers::read_verl(config, ""); }

struct SettingsKind {
  std::string_view owner;
  std::string_view signs;  ///< Patterns of keys, of which any one shows that a file is this framework's.
  JobFile (*read)(const Config& config);  ///< Null for ms-swift, whose settings are flags.
};

constexpr auto settings_kinds = std::to_array<SettingsKind>({
    {"Megatron", "MODEL_ARGS.--* ARGS.* --*", trainers::read_megatron_yaml},
    {"Primus", "modules.*.framework", trainers::read_primus},
    {"NeMo-RL", "policy.model_name policy.megatron_cfg.* policy.dtensor_cfg.*", trainers::read_nemo_rl},
    {"verl", "actor_rollout_ref.*", read_verl_yaml},
    {"FlagScale", "system.*_parallel_size train.system.* experiment.task.*", trainers::read_flagscale},
    {"torchtitan", "parallelism.*_degree model.flavor training.seq_len", trainers::read_torchtitan},
    {"Megatron Bridge", "train.global_batch_size train.micro_batch_size model.*_model_parallel_size",
     trainers::read_megatron_bridge},
    {"ms-swift", "model", nullptr},
});

const SettingsKind& kind_of_settings(const Config& config, const std::string& file) {
  std::vector<std::string> owners;
  for (const SettingsKind& kind : settings_kinds) {
    const auto is_sign = [&](const auto& entry) { return matches_any(kind.signs, entry.first); };
    // ms-swift's other trainers have a `model` too.
    const bool fits =
        kind.read != nullptr || config.has("global_batch_size") || config.has("micro_batch_size");
    if (fits && std::ranges::any_of(config.all(), is_sign)) return kind;
    owners.emplace_back(kind.owner);
  }
  throw InvalidInput(fmt::format("these are not the settings of a job of {}", enumerate(owners, "or")), file);
}

/// Megatron's tests set their own variables, which those of the user override.
shell::Environment variables_of(const Config& config, const shell::Environment& given) {
  shell::Environment variables = given;
  const Config own = config.section("ENV_VARS");
  for (const auto& [name, value] : own.all()) {
    if (value.text.find('$') == std::string::npos) variables.emplace(name, value.text);
  }
  return variables;
}

/// Primus puts an override that has no section with its trainer's settings.
void apply_words(const ScriptInput& input, const std::string& section, Config& config) {
  std::vector<megatron::Token> words;
  words.reserve(input.overrides.size());
  for (const std::string& word : input.overrides) words.push_back({word});
  Config overrides;
  config::apply_overrides(words, overrides);
  for (const auto& [key, value] : overrides.all()) {
    config.set(key.find('.') == std::string::npos ? section + key : key, value);
  }
}

/// Says which variables the job rests on, and which of the user's it does not use.
void note_variables(const config::Consulted& consulted, const ScriptInput& input, const Config& config,
                    JobFile& job) {
  std::set<std::string> unset;
  for (const auto& [key, variable] : consulted.unset) {
    const Config::Value* value = config.find(key);
    const auto is_its = [&](const auto& entry) {
      return entry.second.file == value->file && entry.second.line == value->line &&
             !megatron::is_passed_over(entry.first);
    };
    if (value != nullptr && std::ranges::any_of(job.arguments.all(), is_its)) unset.insert(variable);
  }
  if (!unset.empty())
    job.assumed.push_back(fmt::format("{} unset; give any as --env NAME=VALUE", fmt::join(unset, ", ")));
  for (const auto& [name, value] : input.variables) {
    if (consulted.given.contains(name)) continue;
    job.findings.push_back(
        {Rule::ignored_input, Severity::warning,
         fmt::format("--env {} has no effect: the settings do not refer to it", quote(name))});
  }
}

}  // namespace

JobFile read_settings(Config config, const std::string& file, Files& files, const ScriptInput& input) {
  const SettingsKind& kind = kind_of_settings(config, file);
  std::string section;
  if (kind.read == trainers::read_megatron_yaml && config.has_section("ARGS")) section = "ARGS.";
  if (kind.read == trainers::read_megatron_yaml && config.has_section("MODEL_ARGS")) section = "MODEL_ARGS.";
  if (kind.read == trainers::read_primus) section = "modules.pre_trainer.overrides.";
  apply_words(input, section, config);
  const shell::Environment variables = variables_of(config, input.variables);
  config::Consulted consulted = config::interpolate(config, variables);
  if (kind.read == trainers::read_primus) {
    // The names of its further files may themselves rest on variables.
    trainers::compose_primus(config, files);
    config::Consulted further = config::interpolate(config, variables);
    consulted.given.merge(further.given);
    consulted.unset.merge(further.unset);
  }
  JobFile job = kind.read != nullptr ? kind.read(config) : read_swift_yaml(config, input.flags);
  note_variables(consulted, input, config, job);
  return job;
}

}  // namespace pipevet
