// slime, and its fork miles. Both run Megatron's parser, with flags of their own added to it.

#include <fmt/core.h>

#include <array>

#include "schedules/base/text.h"
#include "schedules/job/trainers/trainers.h"
#include "schedules/job/trainers/translation.h"

namespace pipevet::trainers {
namespace {

constexpr auto slime_keys = std::to_array<Key>({
    {"lora_rank", "adapter_rank"},
    {"target_modules", "adapter_targets"},
    {"use_gated_attention", "attention_output_gate"},
    {"*"},
});

constexpr Trainer slime{
    .name = "slime",
    .keys = slime_keys,
    .passed_over =
        // Other programs, and the rollout.
    "sglang_* *_sglang_* router_* *_router vllm_* prefill_* rollout_* *_rollout num_rollout* num_epoch "
    "n_samples_* "
    "over_sampling_* dynamic_sampling_* *_offpolicy_* update_weight* offload offload_train* offload_rollout* "
    "colocate "
    "actor_num_* num_gpus_per_node critic_* ref_* hf_checkpoint model_name megatron_to_hf_mode "
    "use_fault_tolerance "
    // Data, rewards and evaluation.
    "prompt_data *_key apply_chat_template* multimodal_keys balance_* *rm_* reward_* custom_rm_path "
    "custom_generate_* "
    "custom_reward_* custom_config_path *_log_function_path buffer_* eval_* skip_eval_* data_* "
    "loss_mask_type "
    // The loss.
    "advantage_* use_kl_loss kl_* entropy_coef eps_clip* *tis* use_rollout_* use_unbiased_kl "
    "normalize_advantages "
    "disable_*normalization disable_compute_* loss_type gamma lambd value_clip opd_* use_opd "
    "get_mismatch_metrics "
    // Logging and debugging, and what is read below.
    "use_wandb *wandb_* use_tensorboard tb_* *mlflow* *prometheus* log_pass* log_multi* log_probs_max_* ci_* "
    "debug_* dump* "
    "save_* check_* lora_alpha lora_dropout use_dynamic_batch_size max_tokens_per_gpu enable_mtp_training "
    "train_backend train_env_vars no_offload_*",
    .memory_savers =
        "freeze_params_name_list only_train_params_name_list recompute_loss_function log_probs_chunk_size "
        "use_stateless_adam stream_optimizer_state_to_disk",
    .uses_parser = true,
    .equal_replicas = false};

constexpr Trainer miles = [] {
  Trainer fork = slime;
  fork.name = "miles";
  return fork;
}();

/// A rollout's samples are cut into the steps that follow it.
void derive_global_batch(Translation& job) {
  const auto size = [](const Arguments& arguments, const char* name) {
    const auto found = arguments.all().find(name);
    return found == arguments.all().end() || !found->second.doubt.empty() ? std::nullopt
                                                                          : arguments.number(name);
  };
  const auto given = size(job.settings(), "global_batch_size");
  const bool is_derived = job.derive(
      "global_batch_size", {{"rollout_batch_size"}, {"n_samples_per_prompt", 1}, {"num_steps_per_rollout"}},
      [](const auto& n) { return n[0] * n[1] / std::max(n[2], 1.0); });
  if (!given) return;
  if (const Id derived = size(job.arguments(), "global_batch_size").value_or(*given);
      is_derived && derived != given) {
    return job.refuse(
        "global_batch_size",
        fmt::format(
            "slime needs --global-batch-size to be the rollout's samples over its steps, {}, and it is {}",
            derived, *given));
  }
  const auto prompts = size(job.settings(), "rollout_batch_size");
  const auto each =
      job.settings().names("n_samples_per_prompt") ? size(job.settings(), "n_samples_per_prompt") : 1;
  if (prompts && each && std::uint64_t{*prompts} * *each < *given &&
      !job.settings().names("use_dynamic_global_batch_size")) {
    job.refuse("global_batch_size",
               fmt::format("slime needs a rollout to fill a batch of {}, and it has {} x {} samples", *given,
                           *prompts, *each));
  }
}

/// A prompt's length is known only where the job limits it.
void derive_longest_sequence(Translation& job) {
  if (job.product("seq_length", {{"rollout_max_context_len"}})) return;
  if (job.sum("seq_length", {{"rollout_max_response_len"}, {"rollout_max_prompt_len"}})) return;
  if (job.product("seq_length", {{"rollout_max_response_len"}})) {
    job.job().assumed.emplace_back(
        "prompts add no tokens, since the job does not limit them; give --seq N to count them");
    return;
  }
  if (!job.arguments().names("seq_length")) job.product("seq_length", {{"max_tokens_per_gpu"}});
}

}  // namespace

bool is_read_by_slime(const std::string& name) {
  return matches_any(
      "actor_num_* rollout_batch_size rollout_max_*_len n_samples_per_prompt num_steps_per_rollout "
      "use_dynamic_batch_size max_tokens_per_gpu hf_checkpoint lora_rank target_modules",
      name);
}

JobFile read_slime(Arguments flags, const Arguments& users_flags, bool is_miles) {
  if (const auto backend = flags.text("train_backend"); backend && backend != "megatron") {
    flags.refuse("train_backend",
                 fmt::format("the back end {} is not read; only megatron is", quote(*backend)));
  }
  Translation job(is_miles ? miles : slime, std::move(flags), users_flags);
  job.take_keys();
  job.fill("--micro-batch-size 1");
  job.force("--use-distributed-optimizer --variable-seq-lengths --shorter-sequences");
  Arguments& arguments = job.arguments();
  if (!arguments.is_on("fp16")) job.force("--bf16");
  if (arguments.text("moe_token_dispatcher_type").value_or("allgather") == "allgather") {
    job.force("--moe-token-dispatcher-type alltoall");
  }
  job.product("world_size", {{"actor_num_nodes", 1}, {"actor_num_gpus_per_node", 8}});
  job.product("node_gpus", {{"actor_num_gpus_per_node", 8}});
  derive_global_batch(job);
  derive_longest_sequence(job);
  arguments.erase("max_position_embeddings");
  if (job.settings().is_on("use_dynamic_batch_size"))
    job.product("microbatch_tokens_per_gpu", {{"max_tokens_per_gpu"}});

  job.name_model({"hf_checkpoint"});
  job.job().needs_config = !arguments.names("num_layers");
  if (job.job().needs_config) job.fill("--moe-grouped-gemm");
  job.note_other_models();
  return std::move(job).finish();
}

}  // namespace pipevet::trainers
