// torchtitan's TOML files, and the models that it has built in.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedules/base/text.h"
#include "schedules/job/huggingface/architectures.h"
#include "schedules/job/huggingface/huggingface.h"
#include "schedules/job/trainers/trainers.h"
#include "schedules/job/trainers/translation.h"

namespace pipevet::trainers {
namespace {

constexpr auto titan_keys = std::to_array<Key>({
    {"training.seq_len", "seq_length"},
    {"training.local_batch_size", "torch_local_batch_size"},
    {"training.global_batch_size", "global_batch_size"},
    {"training.enable_cpu_offload", "torch_cpu_offload"},
    {"training.dtype", "torch_dtype_of_shards"},
    {"training.debug_moe_force_load_balance", "moe_router_force_load_balancing"},
    {"debug.moe_force_load_balance", "moe_router_force_load_balancing"},
    {"parallelism.data_parallel_replicate_degree", "torch_replicate_degree"},
    {"parallelism.data_parallel_shard_degree", "torch_shard_degree"},
    {"parallelism.fsdp_reshard_after_forward", "torch_reshard_after_forward"},
    {"parallelism.tensor_parallel_degree", "tensor_model_parallel_size"},
    {"parallelism.enable_async_tensor_parallel", "tp_comm_overlap"},
    {"parallelism.context_parallel_degree", "context_parallel_size"},
    {"parallelism.expert_parallel_degree", "expert_model_parallel_size"},
    {"parallelism.expert_tensor_parallel_degree", "expert_tensor_parallel_size"},
    {"parallelism.pipeline_parallel_degree", "pipeline_model_parallel_size"},
    {"parallelism.pipeline_parallel_microbatch_size", "micro_batch_size"},
    {"parallelism.pipeline_parallel_schedule", "torch_schedule"},
    {"parallelism.pipeline_parallel_layers_per_stage", "torch_layers_per_stage"},
    {"parallelism.pipeline_parallel_first_stage_less_layers", "torch_first_stage_less_layers"},
    {"parallelism.pipeline_parallel_last_stage_less_layers", "torch_last_stage_less_layers"},
    {"activation_checkpoint.mode", "torch_checkpoint"},
    {"activation_checkpoint.selective_ac_option", "torch_checkpoint_option"},
    {"parallelism.*"},
});

constexpr Trainer torchtitan{
    .name = "torchtitan",
    .notation = Trainer::own_flags,
    .keys = titan_keys,
    .passed_over = "parallelism.context_parallel_rotate_method *_schedule_csv *.module_fqns_per_model_part*",
    .memory_savers = "compile.enable training.compile optimizer.early_step_in_backward",
    .complete = complete_under_pytorch};

/// A built-in model, as the keys of a Hugging Face config.
struct Flavor {
  std::string_view name;
  std::string_view flavors;  ///< Patterns of the flavors; all rows that match count, the earlier first.
  std::string_view keys;
};

constexpr auto flavors = std::to_array<Flavor>({
    {"llama3", "debugmodel*",
     "num_hidden_layers=6 hidden_size=256 intermediate_size=768 num_attention_heads=16 "
     "num_key_value_heads=16 vocab_size=2048"},
    {"llama3", "8B", "num_hidden_layers=32 hidden_size=4096 intermediate_size=14336 num_attention_heads=32"},
    {"llama3", "70B", "num_hidden_layers=80 hidden_size=8192 intermediate_size=28672 num_attention_heads=64"},
    {"llama3", "405B",
     "num_hidden_layers=126 hidden_size=16384 intermediate_size=53248 num_attention_heads=128"},
    {"llama3", "*", "model_type=llama num_key_value_heads=8 vocab_size=128256"},
    {"llama4", "17bx16e*", "num_hidden_layers=48 num_local_experts=16"},
    {"llama4", "17bx128e*", "num_hidden_layers=48 num_local_experts=128 interleave_moe_layer_step=2"},
    {"llama4", "*_irope", "attention_chunk_size=8192"},
    {"llama4", "*",
     "model_type=llama4_text hidden_size=5120 intermediate_size=8192 num_attention_heads=40 "
     "vocab_size=202048 attention_chunk_size=null"},
    {"qwen3", "0.6B",
     "num_hidden_layers=28 hidden_size=1024 intermediate_size=3072 num_attention_heads=16 "
     "tie_word_embeddings=true"},
    {"qwen3", "1.7B",
     "num_hidden_layers=28 hidden_size=2048 intermediate_size=6144 num_attention_heads=16 "
     "tie_word_embeddings=true"},
    {"qwen3", "4B",
     "num_hidden_layers=36 hidden_size=2560 intermediate_size=9728 num_attention_heads=32 "
     "tie_word_embeddings=true"},
    {"qwen3", "8B", "num_hidden_layers=36 hidden_size=4096 intermediate_size=12288 num_attention_heads=32"},
    {"qwen3", "14B", "num_hidden_layers=40 hidden_size=5120 intermediate_size=17408 num_attention_heads=40"},
    {"qwen3", "32B", "num_hidden_layers=64 hidden_size=5120 intermediate_size=25600 num_attention_heads=64"},
    {"qwen3", "30B-A3B",
     "num_hidden_layers=48 hidden_size=2048 moe_intermediate_size=768 num_attention_heads=32"},
    {"qwen3", "235B-A22B",
     "num_hidden_layers=94 hidden_size=4096 moe_intermediate_size=1536 num_attention_heads=64"},
    {"qwen3", "*-A*", "model_type=qwen3_moe num_key_value_heads=4"},
    {"qwen3", "*", "model_type=qwen3 num_key_value_heads=8 head_dim=128 vocab_size=151936"},
    {"deepseek_v3", "debugmodel*",
     "num_hidden_layers=6 hidden_size=256 intermediate_size=1024 moe_intermediate_size=256 "
     "num_attention_heads=16 "
     "num_experts=8 num_experts_per_tok=3 q_lora_rank=null vocab_size=2048"},
    {"deepseek_v3", "16B",
     "num_hidden_layers=27 hidden_size=2048 intermediate_size=10944 moe_intermediate_size=1408 "
     "num_attention_heads=16 "
     "num_experts=64 q_lora_rank=null"},
    {"deepseek_v3", "236B",
     "num_hidden_layers=60 hidden_size=5120 intermediate_size=12288 moe_intermediate_size=1536 "
     "num_experts=160"},
    {"deepseek_v3", "671B",
     "num_hidden_layers=61 hidden_size=7168 intermediate_size=18432 moe_intermediate_size=2048 "
     "num_experts=256 "
     "num_experts_per_tok=8 n_shared_experts=1 first_k_dense_replace=3 vocab_size=129280"},
    {"deepseek_v3", "*",
     "model_type=deepseek_v3 num_attention_heads=128 num_experts_per_tok=6 n_shared_experts=2 "
     "first_k_dense_replace=1 vocab_size=102400"},
});

/// Puts the built-in model under the job's arguments, if it is one of those above.
void take_flavor(const Config& config, JobFile& job) {
  const std::string name = config.text("model.name").value_or("llama3");
  const std::string flavor = config.text("model.flavor").value_or("debugmodel");
  const std::string& file = config.all().begin()->second.file;
  Config model;
  for (const Flavor& row : flavors) {
    if (row.name == name && matches_any(row.flavors, flavor)) huggingface::fill_in(model, row.keys, file);
  }
  job.needs_config = !model.has("num_hidden_layers");
  job.model_name = job.needs_config ? config.text("model.hf_assets_path").value_or(name + " " + flavor) : "";
  if (job.needs_config) return;
  Arguments all = huggingface::model_of(model, file);
  all.trainer = &torchtitan;
  all.override_with(job.arguments);
  job.arguments = std::move(all);
}

/// Until 2025, the degrees of parallelism were in other sections. A pipeline then had one microbatch for each
/// rank, unless it was told a number.
Config with_current_keys(const Config& written) {
  Config config = written;
  for (const auto& [key, value] : written.all()) {
    if (matches_any("training.num_tokens_per_* training.max_context_length", key)) {
      written.refuse(
          key, fmt::format("`{}` is not read; give training.seq_len and training.local_batch_size", key));
    }
    if (matches_any("training.*_parallel* training.fsdp_* experimental.*_parallel*", key)) {
      config.set("parallelism" + key.substr(key.find('.')), value);
    }
  }
  if (written.is_on("float8.enable_float8_linear")) config.set("model.converters", {"float8"});
  const auto batch = written.number("training.batch_size");
  if (!batch) return config;
  config.set("training.local_batch_size", *written.find("training.batch_size"));
  if (written.has_section("parallelism")) return config;
  const Id ranks = config.number("parallelism.pipeline_parallel_degree").value_or(1);
  const Id microbatches =
      std::max<Id>(config.number("parallelism.pipeline_parallel_microbatches").value_or(ranks), 1);
  config.erase("parallelism.pipeline_parallel_microbatches");
  config.set("parallelism.pipeline_parallel_microbatch_size",
             {std::to_string(std::max<Id>(*batch / microbatches, 1))});
  return config;
}

void take_precision(const Config& config, Translation& job) {
  if (config.text("training.mixed_precision_param") == "float32") job.force("--no-bf16");
  for (const std::string& converter : config.list("model.converters")) {
    const bool is_mx = matches_any("mx *.mx *mxfp8*", converter);
    if (is_mx || converter.find("float8") != std::string::npos)
      job.force("--fp8-format e4m3 --fp8-recipe tensorwise");
    if (is_mx) job.force("--fp8-recipe mxfp8");
  }
}

/// Notes the settings with which torchtitan runs another schedule or layout than the one that is checked.
void doubt_own_pipeline(const Config& config, JobFile& job) {
  for (const char* key :
       {"parallelism.pipeline_parallel_schedule_csv", "parallelism.module_fqns_per_model_part",
        "parallelism.pipeline_parallel_split_points"}) {
    if (config.list(key).empty() || config.text(key) == "") continue;
    job.findings.push_back(
        {.rule = Rule::undecided,
         .severity = Severity::warning,
         .message = fmt::format("with {} the job runs another pipeline than the one that is checked", key),
         .hint = "`pipevet check` takes a schedule's CSV by itself",
         .place = {config.find(key)->line},
         .file = config.find(key)->file});
  }
}

}  // namespace

JobFile read_torchtitan(const Config& written) {
  const Config config = with_current_keys(written);
  Translation job(torchtitan, config);
  if (config.text("training.global_batch_size").value_or("-1").starts_with('-'))
    job.drop("training.global_batch_size");
  job.take_keys();
  job.fill(fsdp_defaults);
  job.fill(
      "--seq-length 2048 --torch-local-batch-size 8 --micro-batch-size 1 --torch-replicate-degree 1 "
      "--torch-checkpoint selective --torch-checkpoint-option 2 --sequence-parallel");
  job.fill(config.text("parallelism.context_parallel_rotate_method") == "alltoall"
               ? "--cp-comm-type p2p"
               : "--cp-comm-type all_gather");
  take_precision(config, job);
  if (config.text("parallelism.data_parallel_shard_degree").value_or("-1") != "-1") {
    job.product("world_size", {{"parallelism.data_parallel_shard_degree"},
                               {"parallelism.data_parallel_replicate_degree", 1},
                               {"parallelism.context_parallel_degree", 1},
                               {"parallelism.tensor_parallel_degree", 1},
                               {"parallelism.pipeline_parallel_degree", 1}});
  }
  if (job.arguments().number("pipeline_model_parallel_size") > 1U) doubt_own_pipeline(config, job.job());
  take_flavor(config, job.job());
  return std::move(job).finish();
}

}  // namespace pipevet::trainers
