// Megatron Bridge, from the whole configuration that it saves. Its recipes are Python.

#include <fmt/core.h>

#include <array>

#include "schedules/base/text.h"
#include "schedules/job/megatron/unmodelled.h"
#include "schedules/job/trainers/trainers.h"
#include "schedules/job/trainers/translation.h"

namespace pipevet::trainers {
namespace {

constexpr auto bridge_keys = std::to_array<Key>({
    {"train.micro_batch_size", "micro_batch_size"},
    {"train.global_batch_size", "global_batch_size"},
    {"dist.use_torch_fsdp2", "use_torch_fsdp2"},
    {"ddp.use_megatron_fsdp", "use_megatron_fsdp"},
    {"ddp.data_parallel_sharding_strategy", "data_parallel_sharding_strategy"},
    {"ddp.overlap_grad_reduce", "overlap_grad_reduce"},
    {"ddp.overlap_param_gather", "overlap_param_gather"},
    {"optimizer.use_distributed_optimizer", "use_distributed_optimizer"},
    {"optimizer.use_precision_aware_optimizer", "use_precision_aware_optimizer"},
    {"optimizer.optimizer_cpu_offload", "optimizer_cpu_offload"},
    {"peft.dim", "adapter_rank"},
    {"peft.target_modules", "adapter_targets"},
    {"model.*"},
    {"ddp.*"},
    {"optimizer.*"},
});

constexpr Trainer bridge{
    .name = "Megatron Bridge",
    .notation = Trainer::overrides,
    .keys = bridge_keys,
    .passed_over =
        "*.*.* optimizer.bf16 optimizer.fp16 optimizer.fp8* optimizer.overlap_* ddp.bucket_size "
        "ddp.use_distributed_optimizer model.tp_comm_* model.cpu_offloading_activations",
    .open_section = "model.",
    .overlaps_experts = true,
    .has_fsdp = true};

/// Bridge saves a dtype, an enumerator and a layout as the calls that make them.
void flatten_objects(Config& config) {
  const std::map<std::string_view, std::string_view> words{{"torch.float32", "fp32"},
                                                           {"torch.bfloat16", "bf16"},
                                                           {"torch.float16", "fp16"},
                                                           {"torch.uint8", "fp8"},
                                                           {"embedding", "E"},
                                                           {"decoder", "t"},
                                                           {"mtp", "m"},
                                                           {"loss", "L"}};
  const auto word_for = [&](const std::string& text) {
    return words.contains(text) ? std::string(words.at(text)) : text;
  };
  const Config saved = config;
  for (auto [key, value] : saved.all()) {
    const bool is_dtype = key.ends_with("._target_") && words.contains(value.text);
    if (!is_dtype && !key.ends_with("._name_")) continue;
    value.text = word_for(value.text);
    config.set(key.substr(0, key.rfind('.')), value);
  }
  const std::string layout = "model.pipeline_model_parallel_layout";
  if (!config.has(layout) || !config.find(layout)->items) return;
  Config::Value letters{"", {}, config.find(layout)->file, config.find(layout)->line};
  for (const Id stage : ids(count(config.list(layout)))) {
    if (stage > 0) letters.text += '|';
    for (const std::string& layer : config.list(fmt::format("{}.{}", layout, stage)))
      letters.text += word_for(layer);
  }
  config.set(layout, letters);
}

}  // namespace

JobFile read_megatron_bridge(const Config& config) {
  if (!config.has("model.hidden_size")) {
    throw InvalidInput(
        fmt::format("these are only changes to a recipe of Megatron Bridge, which is Python. {}",
                    python_advice),
        config.all().begin()->second.file);
  }
  Config settings = config;
  flatten_objects(settings);
  Translation job(bridge, settings);
  job.take_keys(true);
  Arguments& arguments = job.arguments();
  if (arguments.text("num_query_groups")) job.force("--group-query-attention");
  if (arguments.text("pipeline_model_parallel_layout") || arguments.text("hybrid_layer_pattern")) {
    arguments.erase("num_virtual_stages_per_pipeline_rank");
  }
  if (!arguments.text("num_virtual_stages_per_pipeline_rank") &&
      !arguments.text("pipeline_model_parallel_layout")) {
    arguments.erase("overlap_p2p_comm");
  }
  if (settings.has_section("model.vision_config") ||
      settings.has_section("model.vision_transformer_config")) {
    arguments.extras.unknown = "a vision tower, unless it is given the model's config.json";
  }
  megatron::drop_ineffective(arguments);
  job.job().model_name = settings.text("tokenizer.tokenizer_model").value_or("");
  return std::move(job).finish();
}

}  // namespace pipevet::trainers
