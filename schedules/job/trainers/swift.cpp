// ms-swift's `megatron` command. Its flags are mostly Megatron's, but it has a parser and defaults of its
// own.

#include <array>

#include "schedules/base/text.h"
#include "schedules/job/trainers/trainers.h"
#include "schedules/job/trainers/translation.h"

namespace pipevet::trainers {
namespace {

constexpr auto swift_keys = std::to_array<Key>({
    {"max_length", "seq_length"},
    {"virtual_pipeline_model_parallel_size", "num_virtual_stages_per_pipeline_rank"},
    {"global_batch_size", "global_batch_size"},
    {"recompute_granularity", "recompute_granularity"},
    {"fp8_format", "fp8"},
    {"lora_rank", "adapter_rank"},
    {"target_modules", "adapter_targets"},
    {"freeze_llm", "frozen_language_model"},
    {"freeze_vit", "frozen_vision_tower"},
    {"padding_free", "variable_seq_lengths"},
    {"*"},
});

constexpr Trainer swift{
    .name = "ms-swift",
    .notation = Trainer::own_flags,
    .keys = swift_keys,
    .passed_over =
        // The model, the data and the output.
    "model model_* mcore_* *adapters ref_* use_hf check_model bridge_backend torch_dtype *template* system "
    "*dataset* "
    "load_* packing* lazy_tokenize streaming truncation_strategy max_pixels loss_scale* "
    "add_non_thinking_prefix "
    "enable_thinking external_plugins custom_register_path dataloader_* group_by_length num_train_epochs "
    "max_epochs "
    "output_dir add_version save_* merge_lora report_to *wandb_* swanlab_* log* eval_steps *_lr "
    "freeze_aligner "
    "tuner_type train_type lora_* attn_impl "
    // Alignment, and the rollout.
    "rlhf_type beta loss_type *_alpha lmbda epsilon* temperature top_* *vllm* reward_* num_generations* "
    "*generation* "
    "max_completion_length sleep_level offload_model offload_optimizer offload_bridge dynamic_sample "
    "overlong_filter "
    "*importance_sampling* advantage_estimator *desirable_weight",
    .memory_savers = "freeze_parameters* trainable_parameters* vit_gradient_checkpointing",
    .open_section = "",
    .has_fsdp = true};

/// DPO and reward models put each sample's chosen and rejected answers side by side.
void apply_alignment(Translation& job) {
  const std::string type = job.settings().text("rlhf_type").value_or("");
  if (type.empty()) return;
  if (type == "dpo" || type == "rm") {
    job.pair_samples({"global_batch_size", 16});
  } else if (type == "grpo") {
    job.sum("seq_length", {{"max_length"}, {"max_completion_length", 512}});
  }
  job.note_other_models();
}

}  // namespace

JobFile read_swift(Arguments flags, const Arguments& users_flags, const Config& variables) {
  Translation job(swift, std::move(flags), users_flags);
  const Arguments& settings = job.settings();
  const bool adapts =
      settings.text("tuner_type").value_or(settings.text("train_type").value_or("full")) != "full";
  if (!adapts) job.drop("lora_rank target_modules");
  job.take_keys();
  Arguments& arguments = job.arguments();
  if (arguments.text("recompute_granularity") == "none") job.force("--recompute-granularity None");
  if (arguments.text("attention_backend").value_or("").starts_with("flash"))
    job.force("--attention-backend flash");
  if (arguments.text("optimizer") == "muon") job.force("--no-use-distributed-optimizer");
  if (arguments.text("pipeline_model_parallel_layout"))
    arguments.erase("num_virtual_stages_per_pipeline_rank");
  if (settings.text("torch_dtype").value_or("bfloat16") != "bfloat16") job.fill("--fp16");
  if (!arguments.is_on("fp16")) job.fill("--bf16");
  if (adapts) job.fill("--adapter-rank 8");
  job.fill(
      "--micro-batch-size 1 --global-batch-size 16 --recompute-granularity selective "
      "--use-distributed-optimizer "
      "--cross-entropy-loss-fusion --attention-backend flash --hidden-dropout 0 --attention-dropout 0 "
      "--expert-tensor-parallel-size 1 --moe-token-dispatcher-type alltoall --moe-grouped-gemm "
      "--data-parallel-sharding-strategy optim_grads_params --variable-seq-lengths --frozen-vision-tower");
  if (settings.is_on("packing")) {
    job.product("seq_length", {{"packing_length"}});
  } else {
    job.force("--shorter-sequences");
  }
  apply_alignment(job);
  job.name_model({"model"});

  Translation launcher(swift, variables);
  launcher.product("world_size", {{"NPROC_PER_NODE"}, {"NNODES", 1}});
  launcher.product("node_gpus", {{"NPROC_PER_NODE"}});
  for (const auto& [name, argument] : launcher.arguments().all()) {
    if (argument.doubt.empty()) arguments.set(name, argument);
  }
  return std::move(job).finish();
}

}  // namespace pipevet::trainers
