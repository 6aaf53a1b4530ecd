// Megatron-DeepSpeed: an old fork of Megatron-LM, with DeepSpeed's schedule, experts and ZeRO.

#include <fmt/ranges.h>

#include <array>

#include "schedules/base/limits.h"
#include "schedules/job/megatron/refusals.h"
#include "schedules/job/megatron/stages.h"
#include "schedules/job/trainers/trainers.h"
#include "schedules/job/trainers/translation.h"

namespace pipevet::trainers {
namespace {

/// ZeRO's stages shard the optimizer's state, then the gradients too, and then the weights.
void complete_under_deepspeed(const Arguments& arguments, Job& job) {
  ignore_megatrons_schedule(arguments, job);
  job.schedule.family = "deepspeed";
  job.sharding =
      static_cast<Sharding>(std::stoi(arguments.choice("deepspeed_zero_stage", {"0", "1", "2", "3"})));
  job.refusals = megatron::validate_sizes(job, arguments);
  job.layout = megatron::split_layers(Arguments(), job.shape, job.pp, job.refusals);
  if (job.pp > 1 && job.sharding > Sharding::optimizer) {
    job.refusals.push_back(
        arguments.refusal_at({"deepspeed_zero_stage"}, "DeepSpeed's pipeline needs a ZeRO stage of 0 or 1"));
  }
}

constexpr auto deepspeed_keys = std::to_array<Key>({
    {"moe_expert_parallel_size", "expert_model_parallel_size"},
    {"topk", "moe_router_topk"},
    {"moe_train_capacity_factor", "moe_expert_capacity_factor"},
    {"num_key_value_heads", "num_query_groups"},
    {"ds_sequence_parallel_size", "context_parallel_size"},
    {"zero_stage", "deepspeed_zero_stage"},
    {"*"},
});

constexpr Trainer megatron_deepspeed{
    .name = "Megatron-DeepSpeed",
    .keys = deepspeed_keys,
    .passed_over =
        "deepspeed deepspeed_activation_checkpointing checkpoint_activations checkpoint_num_layers "
        "no_pipeline_parallel "
        "*_tokens data_impl log_* moe_loss_coeff moe_eval_capacity_factor moe_min_capacity expert_interval "
        "create_moe_param_group enable_expert_tensor_parallelism use_flash_attn_* num_experts",
    // The file that --deepspeed_config names decides ZeRO's stage and its offloading, and is not read.
    .memory_savers = "deepspeed_config cpu_optimizer checkpoint_in_cpu partition_activations",
    .complete = complete_under_deepspeed};

/// Every `--expert-interval`-th layer has experts, and one expert means none.
void take_experts(Translation& job) {
  const Arguments& settings = job.settings();
  const std::string experts = settings.text("num_experts").value_or("1");
  if (experts == "1") return job.force("--expert-model-parallel-size 1");
  Arguments& arguments = job.arguments();
  arguments.set("num_experts", settings.all().at("num_experts"));
  if (settings.is_on("mlp_type_residual") || settings.text("mlp_type") == "residual")
    arguments.extras.unknown = "residual experts";
  const Id interval = settings.number("expert_interval").value_or(2);
  const Id layers = megatron::required(arguments, "num_layers");
  limits::layers.check(layers);
  const auto sparse =
      ids(layers) | std::views::transform([&](Id layer) { return (layer + 1) % interval == 0 ? 1 : 0; });
  arguments.set("moe_layer_freq", {fmt::format("[{}]", fmt::join(sparse, ","))});
  job.fill(
      "--moe-router-topk 1 --moe-expert-capacity-factor 1 --moe-pad-expert-input-to-capacity "
      "--moe-token-dispatcher-type alltoall --no-moe-grouped-gemm");
  if (!settings.is_on("enable_expert_tensor_parallelism")) job.fill("--expert-tensor-parallel-size 1");
}

}  // namespace

JobFile read_megatron_deepspeed(Arguments flags, const Arguments& users_flags) {
  Translation job(megatron_deepspeed, std::move(flags), users_flags);
  job.take_keys();
  const Arguments& settings = job.settings();
  job.fill("--cp-comm-type a2a");
  if (settings.names("no_pipeline_parallel") && settings.number("pipeline_model_parallel_size") > 1U) {
    job.refuse("no_pipeline_parallel", "Megatron-DeepSpeed's --no-pipeline-parallel needs pp of 1");
  }
  if (const auto norm = settings.text("normalization")) {
    job.force(norm == "rmsnorm" ? "--normalization RMSNorm" : "--normalization LayerNorm");
  }
  if (settings.names("num_key_value_heads")) job.force("--group-query-attention");
  if (settings.names("checkpoint_activations") || settings.names("deepspeed_activation_checkpointing")) {
    job.fill("--recompute-granularity full");
    job.product("recompute_num_layers", {{"checkpoint_num_layers", 1}});
  }
  const auto is_flash = [](const auto& setting) { return setting.first.starts_with("use_flash_attn"); };
  if (std::ranges::none_of(settings.all(), is_flash)) job.fill("--attention-backend unfused");
  take_experts(job);
  return std::move(job).finish();
}

}  // namespace pipevet::trainers
