// Megatron-LM's flags in YAML, as its own tests and recipes, FlagScale and Primus write them.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "schedules/base/text.h"
#include "schedules/job/config/compose.h"
#include "schedules/job/megatron/unmodelled.h"
#include "schedules/job/trainers/trainers.h"
#include "schedules/job/trainers/translation.h"

namespace pipevet::trainers {
namespace {

constexpr Trainer flagscale{
    .name = "FlagScale", .uses_parser = true, .overlaps_experts = true, .has_fsdp = true};

constexpr auto primus_keys = std::to_array<Key>({{"*"}});
constexpr Trainer primus{
    .name = "Primus",
    .keys = primus_keys,
    .passed_over =
        "disable_tensorboard disable_wandb disable_mlflow disable_last_saving disable_compile_dependencies "
        "trainable mlflow_* torch_profiler_* *sink_level world_size local_rank rank torch_compile.* "
        "allow_padding_num_layers enable_exactly_numeric_match auto_offload_time offload_overlap_sr "
        "sink_window_even_layers_only log_* retro_verify_* auto_continue_train",
    .memory_savers = "recompute_layer_ids offload cpu_offload",
    .uses_parser = true,
    .overlaps_experts = true,
    .has_fsdp = true};

constexpr std::string_view primus_module = "modules.pre_trainer";

/// A shell would take these from a value on its way to Megatron: the backslashes, and the brackets around
/// several values.
std::string as_shell_word(std::string value, std::string_view name) {
  std::erase(value, '\\');
  if (value.size() > 1 && value.front() == '[' && value.find(']') == value.size() - 1 &&
      !name.ends_with("_freq")) {
    value = value.substr(1, value.size() - 2);
  }
  return value;
}

void take_queues(const Config& variables, Arguments& arguments) {
  const Config::Value* queues = variables.find(megatron::connections_variable);
  if (queues != nullptr && queues->doubt.empty())
    arguments.set(megatron::connections_variable, argument_from(*queues, ""));
}

/// The folder of Primus's own presets, which lies beside one of the folders that hold the experiment.
std::string primus_preset(const Config& config, const std::string& key, const char* kind,
                          const Files& files) {
  namespace fs = std::filesystem;
  const std::string name = config.text(key).value_or("");
  const fs::path preset =
      fs::path("primus/configs") / kind / "megatron" / (name.ends_with(".yaml") ? name : name + ".yaml");
  for (fs::path folder = fs::absolute(config.find(key)->file).lexically_normal();
       folder.has_relative_path();) {
    folder = folder.parent_path();
    if (files.size_of(folder / preset)) return folder / preset;
  }
  if (files.size_of(preset)) return preset;
  config.refuse(key, fmt::format("{} is not here; run pipevet in Primus's checkout", preset.string()));
}

}  // namespace

Arguments flags_from(const Config& config) {
  Arguments all;
  for (const auto& [key, value] : config.all()) {
    std::string flag = key.substr(key.rfind('.') + 1);
    if (!flag.starts_with("--")) flag.insert(0, "--");
    std::ranges::replace(flag, '_', '-');
    const std::string name = megatron::meaning_of(flag).name;
    const Argument argument = argument_from(value, name);
    if (argument.value == "false" || argument.value == "None") continue;
    if (flag.size() == 2 || std::isalpha(static_cast<unsigned char>(flag[2])) == 0) continue;
    if (argument.value != "true" && (!argument.value.empty() || !value.doubt.empty())) {
      flag += "=" + as_shell_word(argument.value, name);
    }
    const Arguments one = megatron::parse_flags(
        std::array{megatron::Token{flag, value.doubt, value.file, value.line, value.variable}});
    for (const auto& [own_name, own] : one.all()) all.set(own_name, own);
  }
  return all;
}

JobFile read_megatron_yaml(const Config& config) {
  Config flags = config.section(config.has_section("MODEL_ARGS") ? "MODEL_ARGS" : "ARGS");
  if (flags.all().empty()) flags = config;
  JobFile job{.arguments = flags_from(flags)};
  take_queues(config.section("ENV_VARS"), job.arguments);
  return job;
}

JobFile read_flagscale(const Config& config) {
  if (const auto backend = config.text("experiment.task.backend"); backend && backend != "megatron") {
    config.refuse("experiment.task.backend",
                  fmt::format("FlagScale's back end {} is not read; only megatron is", quote(*backend)));
  }
  const Config train = config.has_section("train") ? config.section("train") : config;
  Config flags;
  for (const std::string section : {"system", "model", "data"})
    flags.overlay(train.section(section), section + ".");
  Translation job(flagscale, flags_from(flags), {});
  job.job().flags_left.reset();
  job.drop("no_shared_fs *_dir tokenizer_path");
  job.arguments().override_with(job.settings());
  take_queues(config.section("experiment.envs"), job.arguments());
  const Config::Value* entry = config.find("experiment.task.entrypoint");
  if (entry != nullptr && !matches_any("*train_gpt.py *train_aquila*.py *train_deepseek*.py", entry->text)) {
    job.arguments().extras.unknown = "the architecture of " + quote(entry->text);
  }
  Translation runner(flagscale, config.section("experiment.runner"));
  runner.product("world_size", {{"nnodes"}, {"nproc_per_node"}});
  runner.product("node_gpus", {{"nproc_per_node"}});
  job.arguments().override_with(runner.arguments());
  return std::move(job).finish();
}

/// The trainer's file outranks the model's.
void compose_primus(Config& config, Files& files) {
  const std::string module(primus_module);
  if (const auto framework = config.text(module + ".framework"); framework != "megatron") {
    throw InvalidInput(
        fmt::format("Primus's framework {} is not read; only megatron is", quote(framework.value_or(""))),
        config.all().begin()->second.file);
  }
  Config all;
  for (const auto& [key, kind] : {std::pair{".model", "models"}, {".config", "modules"}}) {
    if (config.has(module + key))
      all.overlay(config::load(files.read(primus_preset(config, module + key, kind, files)), files));
  }
  all.overlay(config.section(module + ".overrides"));
  config.overlay(all, module + ".overrides.");
}

/// Its settings are the attributes of Megatron's parsed arguments, as in a log.
JobFile read_primus(const Config& config) {
  const Config settings = config.section(fmt::format("{}.overrides", primus_module));
  Translation job(primus, settings);
  const bool has_own_schedule =
      settings.is_on("patch_zero_bubble") || settings.is_on("patch_primus_pipeline");
  job.drop("enable_zb_runtime enable_zero_bubble zero_bubble_* enable_1f1b_v");
  job.take_keys(true);
  if (has_own_schedule) job.force("--schedules-method primus");
  if (settings.has("decoder_pipeline_manual_split_list")) job.force("--schedules-method manual-split");
  megatron::drop_ineffective(job.arguments());
  return std::move(job).finish();
}

}  // namespace pipevet::trainers
