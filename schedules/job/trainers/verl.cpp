// verl's PPO and SFT trainers, on Megatron-Core or on PyTorch's FSDP. Of PPO, the actor's update is read.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedules/base/text.h"
#include "schedules/job/trainers/trainers.h"
#include "schedules/job/trainers/translation.h"

namespace pipevet::trainers {
namespace {

constexpr auto verl_megatron_keys = std::to_array<Key>({
    {"actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu", "micro_batch_size"},
    {"actor_rollout_ref.actor.ppo_mini_batch_size", "global_batch_size"},
    {"actor_rollout_ref.actor.freeze_vision_tower", "frozen_vision_tower"},
    {"actor_rollout_ref.model.lora.rank", "adapter_rank"},
    {"actor_rollout_ref.model.lora.target_modules", "adapter_targets"},
    {"actor_rollout_ref.actor.megatron.tensor_model_parallel_size", "tensor_model_parallel_size"},
    {"actor_rollout_ref.actor.megatron.pipeline_model_parallel_size", "pipeline_model_parallel_size"},
    {"actor_rollout_ref.actor.megatron.virtual_pipeline_model_parallel_size",
     "num_virtual_stages_per_pipeline_rank"},
    {"actor_rollout_ref.actor.megatron.context_parallel_size", "context_parallel_size"},
    {"actor_rollout_ref.actor.megatron.expert_model_parallel_size", "expert_model_parallel_size"},
    {"actor_rollout_ref.actor.megatron.expert_tensor_parallel_size", "expert_tensor_parallel_size"},
    {"actor_rollout_ref.actor.megatron.sequence_parallel", "sequence_parallel"},
    {"actor_rollout_ref.actor.megatron.use_distributed_optimizer", "use_distributed_optimizer"},
    {"actor_rollout_ref.actor.megatron.use_megatron_fsdp", "use_megatron_fsdp"},
    {"+actor_rollout_ref.actor.megatron.override_ddp_config.data_parallel_sharding_strategy",
     "data_parallel_sharding_strategy"},
    {"+actor_rollout_ref.actor.optim.override_optimizer_config.optimizer_cpu_offload",
     "optimizer_cpu_offload"},
    {"+actor_rollout_ref.actor.optim.override_optimizer_config.use_precision_aware_optimizer",
     "use_precision_aware_optimizer"},
    {"actor_rollout_ref.actor.megatron.override_transformer_config.*"},
    {"actor_rollout_ref.actor.megatron.override_ddp_config.*"},
    {"actor_rollout_ref.actor.megatron.*"},
    {"actor_rollout_ref.actor.optim.override_optimizer_config.*"},
    {"actor_rollout_ref.actor.optim.*"},
});

constexpr auto verl_sft_megatron_keys = std::to_array<Key>({
    {"data.micro_batch_size_per_gpu", "micro_batch_size"},
    {"data.train_batch_size", "global_batch_size"},
    {"model.lora.rank", "adapter_rank"},
    {"model.lora.target_modules", "adapter_targets"},
    {"engine.tensor_model_parallel_size", "tensor_model_parallel_size"},
    {"engine.pipeline_model_parallel_size", "pipeline_model_parallel_size"},
    {"engine.virtual_pipeline_model_parallel_size", "num_virtual_stages_per_pipeline_rank"},
    {"engine.context_parallel_size", "context_parallel_size"},
    {"engine.expert_model_parallel_size", "expert_model_parallel_size"},
    {"engine.expert_tensor_parallel_size", "expert_tensor_parallel_size"},
    {"engine.sequence_parallel", "sequence_parallel"},
    {"engine.use_distributed_optimizer", "use_distributed_optimizer"},
    {"+optim.override_optimizer_config.optimizer_cpu_offload", "optimizer_cpu_offload"},
    {"+optim.override_optimizer_config.use_precision_aware_optimizer", "use_precision_aware_optimizer"},
    {"engine.override_transformer_config.*"},
    {"engine.override_ddp_config.*"},
    {"engine.*"},
    {"optim.override_optimizer_config.*"},
    {"optim.*"},
});

constexpr auto verl_fsdp_keys = std::to_array<Key>({
    {"actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu", "micro_batch_size"},
    {"actor_rollout_ref.actor.ppo_mini_batch_size", "global_batch_size"},
    {"actor_rollout_ref.actor.freeze_vision_tower", "frozen_vision_tower"},
    {"actor_rollout_ref.actor.ulysses_sequence_parallel_size", "context_parallel_size"},
    {"actor_rollout_ref.actor.fsdp_config.ulysses_sequence_parallel_size", "context_parallel_size"},
    {"actor_rollout_ref.actor.fsdp_config.fsdp_size", "torch_shard_degree"},
    {"actor_rollout_ref.actor.fsdp_config.offload_policy", "torch_cpu_offload"},
    {"actor_rollout_ref.actor.fsdp_config.reshard_after_forward", "torch_reshard_after_forward"},
    {"actor_rollout_ref.actor.fsdp_config.model_dtype", "torch_dtype_of_shards"},
    {"actor_rollout_ref.model.enable_gradient_checkpointing", "torch_checkpoint"},
    {"actor_rollout_ref.model.lora_rank", "adapter_rank"},
    {"actor_rollout_ref.model.target_modules", "adapter_targets"},
});

constexpr auto verl_sft_fsdp_keys = std::to_array<Key>({
    {"data.micro_batch_size_per_gpu", "micro_batch_size"},
    {"data.train_batch_size", "global_batch_size"},
    {"engine.ulysses_sequence_parallel_size", "context_parallel_size"},
    {"engine.fsdp_size", "torch_shard_degree"},
    {"engine.offload_policy", "torch_cpu_offload"},
    {"engine.reshard_after_forward", "torch_reshard_after_forward"},
    {"engine.model_dtype", "torch_dtype_of_shards"},
    {"model.enable_gradient_checkpointing", "torch_checkpoint"},
    {"model.lora_rank", "adapter_rank"},
    {"model.target_modules", "adapter_targets"},
});

/// verl's three kinds of offload move the actor aside between its steps, and so save nothing during one.
constexpr Trainer verl_on(std::span<const Key> keys, std::string_view open_section) {
  const bool is_megatron = open_section != "-";
  return {.name = "verl",
          .notation = Trainer::overrides,
          .keys = keys,
          .passed_over =
              "*.param_offload *.grad_offload *.optimizer_offload *mbridge *dist_c* *.use_remove_padding "
              "*.dtype *.router_replay.* *.total_training_steps *.weight_decay*",
          .memory_savers =
              "*model.use_fused_kernels *actor.use_fused_kernels *model.use_liger "
              "*model.enable_activation_offload "
              "*model.tiled_mlp.enabled *actor*.entropy_from_logits_with_chunking",
          .open_section = open_section,
          .needs_chunks = true,
          .batches_p2p = false,
          .complete = is_megatron ? nullptr : complete_under_pytorch};
}

constexpr Trainer verl_megatron =
    verl_on(verl_megatron_keys, "++actor_rollout_ref.actor.megatron.override_transformer_config.");
constexpr Trainer verl_sft_megatron =
    verl_on(verl_sft_megatron_keys, "++engine.override_transformer_config.");
constexpr Trainer verl_fsdp = verl_on(verl_fsdp_keys, "-");
constexpr Trainer verl_sft_fsdp = verl_on(verl_sft_fsdp_keys, "-");

/// Whether the first of these keys that is set names Megatron, and not FSDP. Refuses any other engine.
bool runs_on_megatron(const Config& config, std::initializer_list<std::string_view> keys, bool otherwise) {
  for (const std::string_view key : keys) {
    const auto engine = config.text(key);
    if (!engine) continue;
    if (!matches_any("megatron dp fsdp fsdp2", *engine)) {
      config.refuse(key,
                    fmt::format("verl's engine {} is not read; only megatron and fsdp are", quote(*engine)));
    }
    return engine == "megatron";
  }
  return otherwise;
}

/// `model` and `engine` are the sections that hold the settings of those.
void apply_verl_defaults(Translation& job, const Config& config, const std::string& model,
                         const std::string& engine) {
  // Only FSDP2 keeps the actor's shards on the host while it trains.
  const auto is_fsdp2 = [](const auto& entry) {
    return matches_any("*actor.strategy *actor.fsdp_config.strategy engine.strategy", entry.first) &&
           entry.second.text == "fsdp2";
  };
  if (std::ranges::none_of(config.all(), is_fsdp2)) job.drop("*.offload_policy");
  job.take_keys();
  job.fill("--shorter-sequences");
  job.name_model({model + ".hf_config_path", model + ".path"});
  job.job().model_overrides = config.section(model + ".override_config");
  job.job().model_overrides.overlay(config.section(model + ".override_config.model_config"));
  if (job.arguments().trainer->complete != nullptr) {
    job.fill(fsdp_defaults);
    return job.fill("--torch-checkpoint true --cp-comm-type a2a");
  }
  job.fill(config.text(engine + ".dtype") == "float16" ? "--fp16" : "--bf16");
  job.fill(
      "--sequence-parallel --use-distributed-optimizer --attention-backend flash --hidden-dropout 0 "
      "--attention-dropout 0 --variable-seq-lengths --moe-token-dispatcher-type alltoall --moe-grouped-gemm "
      "--data-parallel-sharding-strategy optim_grads_params");
  if (config.is_on(model + ".mtp.enable")) job.fill("--mtp-num-layers 1");
}

}  // namespace

JobFile read_verl(const Config& config, std::string_view config_name) {
  const bool on_megatron = runs_on_megatron(config, {"model_engine", "actor_rollout_ref.actor.strategy"},
                                            config_name.find("megatron") != std::string_view::npos);
  Translation job(on_megatron ? verl_megatron : verl_fsdp, config);
  apply_verl_defaults(job, config, "actor_rollout_ref.model", "actor_rollout_ref.actor.megatron");
  job.product("world_size", {{"trainer.nnodes", 1}, {"trainer.n_gpus_per_node", 8}});
  job.product("node_gpus", {{"trainer.n_gpus_per_node", 8}});
  job.product("global_batch_size",
              {{"actor_rollout_ref.actor.ppo_mini_batch_size", 256}, {"actor_rollout_ref.rollout.n", 1}});
  job.product("sequences_per_batch_unit", {{"actor_rollout_ref.rollout.n", 1}});
  job.sum("seq_length", {{"data.max_prompt_length", 512}, {"data.max_response_length", 512}});
  if (config.is_on("actor_rollout_ref.actor.use_dynamic_bsz")) {
    job.product("microbatch_tokens_per_gpu", {{"actor_rollout_ref.actor.ppo_max_token_len_per_gpu", 16384}});
    job.force("--micro-batch-size 1");
  }
  job.note_other_models();
  return std::move(job).finish();
}

JobFile read_verl_sft(const Config& config) {
  const bool on_megatron = runs_on_megatron(config, {"model_engine"}, false);
  Translation job(on_megatron ? verl_sft_megatron : verl_sft_fsdp, config);
  apply_verl_defaults(job, config, "model", "engine");
  job.fill("--micro-batch-size 4 --global-batch-size 256");
  job.product("seq_length", {{"data.max_length", 1024}});
  job.product("world_size", {{"trainer.nnodes"}, {"trainer.n_gpus_per_node"}});
  if (config.is_on("data.use_dynamic_bsz", true)) {
    job.product("microbatch_tokens_per_gpu", {{"data.max_token_len_per_gpu", 8192}});
    job.force("--micro-batch-size 1");
  }
  return std::move(job).finish();
}

}  // namespace pipevet::trainers
