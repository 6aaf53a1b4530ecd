// NeMo-RL's policy, on Megatron-Core or on PyTorch's FSDP2. Its files inherit every default, so few are here.

#include <array>

#include "schedules/job/trainers/trainers.h"
#include "schedules/job/trainers/translation.h"

namespace pipevet::trainers {
namespace {

constexpr auto nemo_megatron_keys = std::to_array<Key>({
    {"policy.train_micro_batch_size", "micro_batch_size"},
    {"policy.train_global_batch_size", "global_batch_size"},
    {"policy.max_total_sequence_length", "seq_length"},
    {"policy.megatron_cfg.fp8_cfg.fp8", "fp8"},
    {"policy.megatron_cfg.freeze_vision_model", "frozen_vision_tower"},
    {"policy.megatron_cfg.peft.dim", "adapter_rank"},
    {"policy.megatron_cfg.peft.target_modules", "adapter_targets"},
    {"policy.megatron_cfg.optimizer.use_distributed_optimizer", "use_distributed_optimizer"},
    {"policy.megatron_cfg.optimizer.use_precision_aware_optimizer", "use_precision_aware_optimizer"},
    {"policy.megatron_cfg.optimizer.optimizer_cpu_offload", "optimizer_cpu_offload"},
    {"policy.megatron_cfg.optimizer.optimizer_offload_fraction", "optimizer_offload_fraction"},
    {"policy.megatron_cfg.distributed_data_parallel_config.overlap_grad_reduce", "overlap_grad_reduce"},
    {"policy.megatron_cfg.distributed_data_parallel_config.overlap_param_gather", "overlap_param_gather"},
    {"policy.megatron_cfg.tensor_model_parallel_size", "tensor_model_parallel_size"},
    {"policy.megatron_cfg.pipeline_model_parallel_size", "pipeline_model_parallel_size"},
    {"policy.megatron_cfg.context_parallel_size", "context_parallel_size"},
    {"policy.megatron_cfg.expert_model_parallel_size", "expert_model_parallel_size"},
    {"policy.megatron_cfg.expert_tensor_parallel_size", "expert_tensor_parallel_size"},
    {"policy.megatron_cfg.sequence_parallel", "sequence_parallel"},
    {"policy.megatron_cfg.moe_token_dispatcher_type", "moe_token_dispatcher_type"},
    {"policy.megatron_cfg.moe_enable_deepep", "moe_enable_deepep"},
    {"policy.megatron_cfg.moe_shared_expert_overlap", "moe_shared_expert_overlap"},
    {"policy.megatron_cfg.num_layers_in_first_pipeline_stage", "decoder_first_pipeline_num_layers"},
    {"policy.megatron_cfg.num_layers_in_last_pipeline_stage", "decoder_last_pipeline_num_layers"},
    {"++policy.megatron_cfg.recompute_granularity", "recompute_granularity"},
    {"++policy.megatron_cfg.recompute_modules", "recompute_modules"},
    {"policy.megatron_cfg.model_overrides.*"},
    {"policy.megatron_cfg.fp8_cfg.*"},
    {"policy.megatron_cfg.optimizer.*"},
    {"policy.megatron_cfg.distributed_data_parallel_config.*"},
    {"policy.megatron_cfg.*"},
});

constexpr Trainer nemo_megatron{
    .name = "NeMo-RL",
    .notation = Trainer::overrides,
    .keys = nemo_megatron_keys,
    .passed_over =
        "*.enabled *.checkpoint.* *.scheduler.* *.peft.* *.env_vars* *.optimizer.bf16 *.optimizer.fp16 "
        "*.activation_checkpointing *.freeze_moe_router *.force_reconvert_from_hf *.converter_type "
        "*.fused_linear_logprobs_chunk_size *.use_gloo_process_groups *.defer_fp32_logits "
        "*.track_moe_metrics",
    .memory_savers =
        "policy.megatron_cfg.use_fused_linear_logprobs policy.megatron_cfg.use_linear_ce_fusion_loss "
        "policy.logprob_chunk_size",
    .open_section = "++policy.megatron_cfg.model_overrides.",
    .recompute_switch = "policy.megatron_cfg.activation_checkpointing",
    .interleaves = false};

constexpr auto nemo_dtensor_keys = std::to_array<Key>({
    {"policy.train_micro_batch_size", "micro_batch_size"},
    {"policy.train_global_batch_size", "global_batch_size"},
    {"policy.max_total_sequence_length", "seq_length"},
    {"policy.dtensor_cfg.tensor_parallel_size", "tensor_model_parallel_size"},
    {"policy.dtensor_cfg.context_parallel_size", "context_parallel_size"},
    {"policy.dtensor_cfg.expert_parallel_size", "expert_model_parallel_size"},
    {"policy.dtensor_cfg.sequence_parallel", "sequence_parallel"},
    {"policy.dtensor_cfg.activation_checkpointing", "torch_checkpoint"},
    {"policy.dtensor_cfg.cpu_offload", "torch_cpu_offload"},
    {"policy.dtensor_cfg.dp_replicate_size", "torch_replicate_degree"},
    {"policy.dtensor_cfg.lora_cfg.dim", "adapter_rank"},
    {"policy.dtensor_cfg.lora_cfg.target_modules", "adapter_targets"},
});

constexpr Trainer nemo_dtensor{.name = "NeMo-RL",
                               .notation = Trainer::overrides,
                               .keys = nemo_dtensor_keys,
                               .memory_savers = "policy.logprob_chunk_size policy.optimizer.kwargs.*_dtype",
                               .complete = complete_under_pytorch};

void take_megatron_cfg(Translation& job, const Config& config) {
  const Config own = config.section("policy.megatron_cfg");
  const bool recomputes = own.is_on("activation_checkpointing");
  if (!recomputes) job.drop("policy.megatron_cfg.recompute_*");
  if (!own.is_on("fp8_cfg.enabled")) job.drop("policy.megatron_cfg.fp8_cfg.*");
  if (!own.is_on("peft.enabled")) job.drop("policy.megatron_cfg.peft.*");
  job.take_keys();
  if (recomputes) job.fill("--recompute-granularity full");
  if (recomputes && job.arguments().text("recompute_granularity") == "full")
    job.force("--recompute-method uniform --recompute-num-layers 1");

  job.fill(
      "--hidden-dropout 0 --attention-dropout 0 --moe-token-dispatcher-type alltoall --moe-grouped-gemm");
}

/// Generation that is not colocated takes whole nodes, or GPUs of the only node.
void derive_training_gpus(Translation& job, const Config& config) {
  const bool shares = config.is_on("policy.generation.colocated.enabled", true);
  if (shares) job.drop("policy.generation.colocated.resources.*");
  job.product("node_gpus", {{"cluster.gpus_per_node"}});
  job.derive("world_size",
             {{"cluster.num_nodes"},
              {"cluster.gpus_per_node"},
              {"policy.generation.colocated.resources.num_nodes", 0},
              {"policy.generation.colocated.resources.gpus_per_node", 0}},
             [](const auto& n) { return n[0] == 1 ? n[1] - n[3] : (n[0] - n[2]) * n[1]; });
}

}  // namespace

JobFile read_nemo_rl(const Config& config) {
  const bool on_megatron = config.is_on("policy.megatron_cfg.enabled");
  Translation job(on_megatron ? nemo_megatron : nemo_dtensor, config);
  if (on_megatron) {
    take_megatron_cfg(job, config);
  } else {
    if (!config.is_on("policy.dtensor_cfg.lora_cfg.enabled")) job.drop("policy.dtensor_cfg.lora_cfg.*");
    job.take_keys();
    job.fill(fsdp_defaults);
  }
  const std::string precision = config.text("policy.precision").value_or("bfloat16");
  const char* half = precision == "float16" ? "--fp16" : "--bf16";
  job.force(precision == "float32" ? "--no-bf16" : half);
  job.fill("--shorter-sequences");
  derive_training_gpus(job, config);
  for (const std::string packing : {"policy.sequence_packing", "policy.dynamic_batching"}) {
    if (config.is_on(packing + ".enabled"))
      job.product("microbatch_tokens", {{packing + ".train_mb_tokens"}});
  }
  if (config.has_section("dpo") || config.has_section("rm")) {
    job.pair_samples({"policy.train_global_batch_size"});
  }
  job.name_model({"policy.model_name"});
  job.job().model_overrides = config.section("policy.hf_config_overrides");
  if (!config.has_section("sft")) job.note_other_models();
  return std::move(job).finish();
}

}  // namespace pipevet::trainers
