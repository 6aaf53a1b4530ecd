// Each framework's own settings and defaults.

#include <fmt/ranges.h>

#include "schedules/job/schedule.h"
#include "tests/schedules/job/jobs.h"

namespace pipevet::test {
namespace {

std::string sizes_of(const Job& job) {
  return fmt::format("{} {} {}: {} GPUs, tp {} cp {} pp {} vp {}, {} x {} in {} of {}", job.framework.name,
                     job.precision.name(), job.sharding_name(), job.gpus, job.mesh.tp, job.mesh.cp, job.pp,
                     job.vp(), job.batch.global, job.batch.seq, job.microbatches(), job.microbatch_tokens());
}

std::string judged(const Job& job) {
  const Outcome outcome = run(schedule_of(job));
  return outcome.error_count == 0 ? "ok" : outcome.text();
}

using Listed = std::vector<std::string>;

TEST_CASE("Megatron's tests and recipes have its flags as YAML") {
  const std::string test = R"(ENV_VARS: {PP: 2}
MODEL_ARGS:
  --num-layers: 4
  --hidden-size: 256
  --num-attention-heads: 4
  --seq-length: ${SEQ:-128}
  --micro-batch-size: 1
  --pipeline-model-parallel-size: ${PP}
  --pipeline-model-parallel-layout: Et\\|t\\|t\\|tL
  --recompute-granularity: selective
  --recompute-modules: "[mlp layernorm]"
  --bf16: true
  --fp16: false
  --load: ${CHECKPOINT}
)";
  const Job job = job_of_file("model_config.yaml", test, "--world-size 4 --global-batch-size 8");
  CHECK(sizes_of(job) == "Megatron bf16 none: 4 GPUs, tp 1 cp 1 pp 2 vp 2, 8 x 128 in 4 of 128");
  CHECK(job.recompute.names() == "layernorm mlp");
  const Job recipe = job_of_file(
      "recipe.yaml", "ARGS:\n  seq_length: 64\n  micro_batch_size: 2\n  fp8_format: e4m3\n  bf16: true\n",
      "--world-size 2", {.words = {"seq_length=32"}});
  CHECK(sizes_of(recipe) == "Megatron fp8 none: 2 GPUs, tp 1 cp 1 pp 1 vp 1, 4 x 32 in 1 of 64");
}

TEST_CASE("slime turns on bf16 and the distributed optimizer, and packs its rollout's sequences") {
  const std::string script =
      "python3 train.py --actor-num-nodes 2 --actor-num-gpus-per-node 4 --hf-checkpoint /models/m "
      "--sglang-tp 4 "
      "--tensor-model-parallel-size 2 --context-parallel-size 2 --rollout-batch-size 16 "
      "--n-samples-per-prompt 8 "
      "--num-steps-per-rollout 2 --rollout-max-prompt-len 1000 --rollout-max-response-len 3000 "
      "--my-own-kernel ";
  const Job packed = job_of_file("rl.sh", script + "--use-dynamic-batch-size --max-tokens-per-gpu 5000");
  CHECK(sizes_of(packed) == "slime bf16 optimizer: 8 GPUs, tp 2 cp 2 pp 1 vp 1, 64 x 4000 in 13 of 10000");
  CHECK(packed.not_modelled == Listed{"--my-own-kernel"});
  CHECK((packed.node_gpus == 4 && packed.memory_savers.empty()));
  // A sequence that is longer than the budget is a microbatch by itself, and may never come.
  const Job tight =
      job_of_file("rl.sh", script + "--use-dynamic-batch-size --max-tokens-per-gpu 1000 --fp16");
  CHECK(sizes_of(tight) == "slime fp16 optimizer: 8 GPUs, tp 2 cp 2 pp 1 vp 1, 64 x 4000 in 32 of 4000");
  CHECK(tight.memory_savers == Listed{"sequences of fewer than 4000 tokens"});
}

TEST_CASE("the model's config stands in for the flags that miles has a program print") {
  const std::string script =
      "read -ra MODEL_ARGS <<< \"$(python3 model_args.py small)\"\n"
      "python3 train.py --actor-num-nodes 1 ${MODEL_ARGS[@]} --global-batch-size 8 "
      "--rollout-max-response-len 64";
  CHECK(sizes_of(job_of_file("rl.sh", script)) ==
        "miles bf16 optimizer: 8 GPUs, tp 1 cp 1 pp 1 vp 1, 8 x 64 in 1 of 64");
  CHECK_CONTAINS(refusal([&] { job_of_file("rl.sh", script + " --train-backend fsdp"); }),
                 "back end 'fsdp' is not read");
}

const std::string verl_script = R"(python3 -m verl.trainer.main_ppo --config-name=ppo_megatron_trainer.yaml \
  data.max_prompt_length=1024 data.max_response_length=$((1024 * 3)) trainer.nnodes=2 \
  actor_rollout_ref.model.path=org/model actor_rollout_ref.rollout.n=4 \
  actor_rollout_ref.rollout.tensor_model_parallel_size=8 actor_rollout_ref.ref.megatron.context_parallel_size=8 \
  actor_rollout_ref.actor.ppo_mini_batch_size=8 actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=2 \
  actor_rollout_ref.actor.megatron.tensor_model_parallel_size=2 \
  actor_rollout_ref.actor.megatron.pipeline_model_parallel_size=2 \
  actor_rollout_ref.actor.megatron.param_offload=True "$@"
)";

TEST_CASE("of verl's models the actor is read, and a finding names its keys") {
  const auto verl = [](std::vector<std::string> words) {
    return job_of_file("rl.sh", verl_script, "", {.words = std::move(words)});
  };
  const Job job = verl({});
  CHECK(sizes_of(job) == "verl bf16 optimizer: 16 GPUs, tp 2 cp 1 pp 2 vp 1, 32 x 4096 in 4 of 8192");
  CHECK((job.not_modelled.empty() && job.sequence_parallel && judged(job) == "ok"));

  const std::string actor = "actor_rollout_ref.actor.";
  const Job packed = verl({actor + "use_dynamic_bsz=True", actor + "ppo_max_token_len_per_gpu=12000",
                           actor + "megatron.virtual_pipeline_model_parallel_size=2",
                           "+" + actor + "optim.override_optimizer_config.optimizer_cpu_offload=True"});
  CHECK(sizes_of(packed) == "verl bf16 optimizer: 16 GPUs, tp 2 cp 1 pp 2 vp 2, 32 x 4096 in 4 of 12000");
  CHECK((packed.offload.optimizer == 1 && judged(packed) == "ok"));
  CHECK(verl({"+" + actor + "megatron.override_transformer_config.num_layers_in_last_pipeline_stage=3"})
            .layout == Layout{"Ettttt", "tttL"});
  CHECK_CONTAINS(judged(verl({actor + "megatron.expert_model_parallel_size=2"})),
                 actor + "megatron.expert_model_parallel_size needs");
  CHECK(verl({"+actor_rollout_ref.model.override_config.num_hidden_layers=2"}).shape.layers == 2);
  CHECK(sizes_of(verl({"model_engine=dp"})) ==
        "verl bf16 weights: 16 GPUs, tp 1 cp 1 pp 1 vp 1, 32 x 4096 in 1 of 8192");
  CHECK_CONTAINS(refusal([&] { verl({"model_engine=veomni"}); }), "engine 'veomni' is not read");
}

TEST_CASE("verl has rules of its own for a layout, for its batch and for FSDP") {
  const auto verl = [](std::vector<std::string> words) {
    return job_of_file("rl.sh", verl_script, "", {.words = std::move(words)});
  };
  const std::string actor = "actor_rollout_ref.actor.";
  const std::string layout =
      "+" + actor + "megatron.override_transformer_config.pipeline_model_parallel_layout=Ett|tt|tt|ttL";
  const std::string chunks = actor + "megatron.virtual_pipeline_model_parallel_size";
  CHECK_CONTAINS(judged(verl({layout})), chunks + " to be 2");
  CHECK(judged(verl({layout, chunks + "=2"})) == "ok");
  CHECK_CONTAINS(judged(verl({chunks + "=2", actor + "ppo_mini_batch_size=2"})),
                 "`" + actor + "ppo_mini_batch_size=4`");

  const std::string offload = actor + "fsdp_config.offload_policy=True";
  CHECK_FALSE(verl({"model_engine=dp", offload}).offload.shards);
  CHECK(verl({"model_engine=dp", offload, actor + "strategy=fsdp2"}).offload.shards);
  CHECK_CONTAINS(judged(verl({"model_engine=dp", actor + "fsdp_config.fsdp_size=3"})),
                 "to divide the 16 replicas");
}

TEST_CASE("ms-swift has its own defaults, and its GPUs in variables") {
  const std::string command =
      "NNODES=2 NPROC_PER_NODE=4 megatron sft --model org/model --dataset a b --max_length 2048 "
      "--pipeline_model_parallel_size 2 --no_save_optim true --lora_rank 16 ";
  const Job full = job_of_file("sft.sh", command + "--packing true");
  CHECK(sizes_of(full) == "ms-swift bf16 optimizer: 8 GPUs, tp 1 cp 1 pp 2 vp 1, 16 x 2048 in 4 of 2048");
  CHECK((full.tuning.lora_rank == 0 && full.not_modelled.empty() && full.recompute.names() == "core_attn"));
  const Job muon =
      job_of_file("sft.sh", command + "--optimizer muon --freeze_llm true --attention_backend flash_3");
  CHECK((!muon.shards_optimizer() && !muon.tuning.frozen_language && muon.fused_attention));
  const Job pairs = job_of_file("dpo.sh", command + "--rlhf_type dpo");
  CHECK((pairs.batch.micro == 2 && pairs.batch.global == 32));
  const Tuning lora =
      job_of_file("sft.sh", command + "--tuner_type lora --target_modules q_proj v_proj").tuning;
  CHECK((lora.lora_rank == 16 && lora.adapts_mixer && !lora.adapts_mlp));
  CHECK_CONTAINS(judged(job_of_file(
                     "sft.sh", command + "--virtual_pipeline_model_parallel_size 2 --global_batch_size 4")),
                 "it works with `--global_batch_size 8`");
  CHECK_CONTAINS(refusal([] { job_of_file("sft.sh", "swift sft --model m --bf16 true"); }),
                 "has no pipeline");
}

TEST_CASE("NeMo-RL's features count only when they are enabled, and generation may take nodes") {
  const std::string file = R"(policy:
  model_name: org/model
  train_global_batch_size: 64
  train_micro_batch_size: 2
  max_total_sequence_length: 1024
  sequence_packing: {enabled: true, train_mb_tokens: "${mul:${policy.max_total_sequence_length}, 4}"}
  dtensor_cfg: {tensor_parallel_size: 4}
  megatron_cfg:
    enabled: true
    pipeline_model_parallel_size: 2
    activation_checkpointing: false
    recompute_granularity: full
    fp8_cfg: {enabled: false, fp8: e4m3}
    optimizer: {use_distributed_optimizer: true, lr: 1.0e-6}
    distributed_data_parallel_config: {grad_reduce_in_fp32: false, overlap_param_gather: true}
  generation: {colocated: {enabled: true, resources: {num_nodes: 1, gpus_per_node: 8}}}
cluster: {num_nodes: 3, gpus_per_node: 8}
)";
  const auto nemo = [&](std::vector<std::string> words) {
    return job_of_file("grpo.yaml", file, "", {.words = std::move(words)});
  };
  const Job apart = nemo({"policy.generation.colocated.enabled=false"});
  CHECK(sizes_of(apart) == "NeMo-RL bf16 optimizer: 16 GPUs, tp 1 cp 1 pp 2 vp 1, 64 x 1024 in 2 of 4096");
  CHECK(judged(apart) == "ok");
  CHECK(nemo({}).refusals.at(0).place.line == 3);
  CHECK((apart.recompute == Recompute() && apart.precision.gradient == 2 && apart.not_modelled.empty()));
  CHECK_CONTAINS(judged(nemo({})),
                 "Megatron needs policy.train_global_batch_size to be a multiple "
                 "of dp = 12");
  const Job more =
      nemo({"policy.megatron_cfg.activation_checkpointing=true", "policy.megatron_cfg.fp8_cfg.enabled=true"});
  CHECK((more.recompute.method == Recompute::uniform && more.precision.fp8));
  CHECK(sizes_of(nemo({"policy.megatron_cfg.enabled=false", "cluster.num_nodes=1"})) ==
        "NeMo-RL bf16 weights: 8 GPUs, tp 4 cp 1 pp 1 vp 1, 64 x 1024 in 8 of 4096");
}

Job titan(const std::string& parallelism, const std::string& training = "") {
  return job_of_file(
      "llama.toml",
      fmt::format("[model]\nname = 'llama3'\nflavor = '8B'\n[training]\n{}\n[parallelism]\n{}\n", training,
                  parallelism),
      "--world-size 16");
}

TEST_CASE("torchtitan runs PyTorch's schedules on its own split of the layers") {
  CHECK(sizes_of(titan("tensor_parallel_degree = 2")) ==
        "torchtitan bf16 weights: 16 GPUs, tp 2 cp 1 pp 1 vp 1, 64 x 2048 in 1 of 16384");
  const std::string four = "pipeline_parallel_degree = 4\n";
  CHECK(titan(four).layout == Layout{"Etttttttt", "ttttttttt", "tttttttt", "tttttttL"});
  const Job twice = titan(four, "global_batch_size = 64");
  CHECK((twice.microbatches() == 8 && twice.batch.rounds == 2));
  for (const auto& [name, family] : {std::pair{"GPipe", "torch-gpipe"},
                                     {"interleaved1f1b", "torch-interleaved"},
                                     {"LoopedBFS", "looped-bfs"},
                                     {"InterleavedZeroBubble", "interleaved-zb"},
                                     {"ZBVZeroBubble", "zbv"},
                                     {"DualPipeV", "torch-dualpipev"}}) {
    const Job job = titan(fmt::format("{}pipeline_parallel_schedule = '{}'", four, name));
    CHECK(job.schedule_name() == family);
    CHECK(judged(job) == "ok");
  }
}

TEST_CASE("torchtitan's older files have their degrees in other sections") {
  const Job old = job_of_file(
      "old.toml",
      "[training]\nbatch_size = 8\ntensor_parallel_degree = 2\n[experimental]\npipeline_parallel_degree = 2\n"
      "[float8]\nenable_float8_linear = true\n[model]\nflavor = '8B'\n",
      "--world-size 8");
  CHECK(sizes_of(old) == "torchtitan fp8 weights: 8 GPUs, tp 2 cp 1 pp 2 vp 1, 16 x 2048 in 2 of 8192");
  CHECK_CONTAINS(refusal([] { titan("", "max_context_length = 64"); }), "give training.seq_len");
}

TEST_CASE("a recipe of verl has a file of its own, over verl's defaults") {
  Files files(
      Files::Contents{{"dapo/config/mine.yaml",
                       "hydra: {searchpath: [pkg://verl]}\ndefaults: [ppo_megatron_trainer, _self_]\ndata: "
                       "{max_prompt_length: 100}\n"}});
  const std::string script =
      "python -m recipe.dapo.main --config-name mine "
      "actor_rollout_ref.actor.megatron.context_parallel_size=2";
  const Arguments arguments = read_job({script, "dapo/run.sh"}, files).arguments;
  CHECK((arguments.number("seq_length") == 612 && arguments.number("context_parallel_size") == 2));
}

TEST_CASE("what torchtitan would refuse is said in its own keys") {
  const std::string four = "pipeline_parallel_degree = 4\n";
  CHECK_CONTAINS(judged(titan(four, "local_batch_size = 2")),
                 "it works with `--training.local_batch_size 4`");
  CHECK_CONTAINS(judged(titan(four + "pipeline_parallel_microbatch_size = 8",
                              "local_batch_size = 12\nglobal_batch_size = 96")),
                 "the local batch, 12, to be a multiple of the microbatch, 8");
  CHECK_CONTAINS(judged(titan(four + "pipeline_parallel_layers_per_stage = 5")),
                 "torchtitan needs the stages");
  CHECK_CONTAINS(judged(titan(four + "pipeline_parallel_layers_per_stage = 3")),
                 "exactly 1 stage on each rank for 1F1B");
  CHECK_CONTAINS(judged(titan("tensor_parallel_degree = 2", "seq_len = 4098")),
                 "a multiple of 2 x tp x cp = 4");
  CHECK_CONTAINS(judged(job_of_file("moe.toml",
                                    "[model]\nname = 'deepseek_v3'\n[parallelism]\ntensor_parallel_degree = "
                                    "4\nexpert_parallel_degree = 2",
                                    "--world-size 8")),
                 "ep to be a multiple of 4");
  CHECK_CONTAINS(judged(titan("data_parallel_shard_degree = 4")), "to multiply to dp = 16");
  CHECK_CONTAINS(refusal([&] { titan(four + "pipeline_parallel_schedule = 'Interleaved1F1'"); }),
                 "did you mean Interleaved1F1B?");
}

TEST_CASE("FlagScale, Primus and Megatron Bridge hold Megatron's arguments in sections") {
  const Job flagscale = job_of_file(
      "7b.yaml",
      "system:\n  tensor_model_parallel_size: 2\n  precision: {bf16: true}\n"
      "  checkpoint: {load: '${experiment.load}'}\nmodel: {seq_length: 512, micro_batch_size: 1}\n",
      "--world-size 4");
  CHECK(sizes_of(flagscale) == "FlagScale bf16 none: 4 GPUs, tp 2 cp 1 pp 1 vp 1, 2 x 512 in 1 of 512");

  Files files({{"primus/configs/modules/megatron/pre.yaml",
                "seq_length: 64\nmicro_batch_size: 1\nenable_zero_bubble: true\nworld_size: 1\n"},
               {"primus/configs/models/megatron/tiny.yaml",
                "num_layers: 4\nhidden_size: 64\nnum_attention_heads: 4\n"}});
  Arguments primus = read_job({"modules:\n  pre_trainer:\n    framework: megatron\n    config: pre.yaml\n    "
                               "model: ${MODEL:tiny}.yaml\n"
                               "    overrides: {pipeline_model_parallel_size: '${PP:1}', bf16: 1}\n",
                               "exp.yaml"},
                              files, {.variables = {{"PP", "2"}}})
                         .arguments;
  CHECK_FALSE(primus.names("world_size"));
  primus.set("world_size", {"2"});
  CHECK(sizes_of(megatron::job_of(primus)) ==
        "Primus bf16 none: 2 GPUs, tp 1 cp 1 pp 2 vp 1, 1 x 64 in 1 of 64");
  CHECK(megatron::job_of(primus).warnings.empty());

  const std::string batch = "train: {global_batch_size: 8, micro_batch_size: 1}\n";
  const Job bridge = job_of_file("run_config.yaml", batch + R"(model:
  num_layers: 2
  hidden_size: 64
  num_attention_heads: 4
  num_query_groups: 2
  seq_length: 32
  bf16: true
  gated_linear_unit: true
  share_embeddings_and_output_weights: false
  attention_backend: {_name_: unfused, _args_: [3]}
  pipeline_model_parallel_size: 2
  pipeline_model_parallel_layout: [[embedding, decoder], [decoder, loss]]
optimizer: {use_precision_aware_optimizer: true, use_distributed_optimizer: true, exp_avg_dtype: {_target_: torch.bfloat16}}
)",
                                 "--world-size 2");
  CHECK(sizes_of(bridge) == "Megatron Bridge bf16 optimizer: 2 GPUs, tp 1 cp 1 pp 2 vp 1, 8 x 32 in 8 of 32");
  CHECK((bridge.shape.gated && !bridge.shape.tied && bridge.shape.kv_heads == 2 && !bridge.fused_attention));
  CHECK((bridge.precision.optimizer == 8 && bridge.layout == Layout{"Et", "tL"}));
  CHECK_CONTAINS(refusal([&] { job_of_file("changes.yaml", batch); }), "only changes to a recipe");
}

TEST_CASE("Megatron-DeepSpeed has experts in every second layer, and DeepSpeed's schedule") {
  const Job job =
      job_of_file("ds.sh",
                  "deepspeed --num_gpus 4 --num_nodes 2 pretrain_gpt.py --num-layers 4 --hidden-size 64 "
                  "--num-attention-heads 4 --seq-length 32 --micro-batch-size 1 --global-batch-size 8 --fp16 "
                  "--num-experts 8 "
                  "--moe-expert-parallel-size 4 --pipeline-model-parallel-size 2 --checkpoint-activations "
                  "--deepspeed --zero-stage 1");
  CHECK(sizes_of(job) == "Megatron-DeepSpeed fp16 optimizer: 8 GPUs, tp 1 cp 1 pp 2 vp 1, 8 x 32 in 2 of 32");
  CHECK((job.mesh.ep == 4 && !job.shape.specs[0].has_experts() && job.shape.specs[1].has_experts()));
  CHECK((job.schedule_name() == "deepspeed" && job.recompute.method == Recompute::uniform &&
         judged(job) == "ok"));
}

TEST_CASE("evaluation's batch, and each earlier batch, are checked like training's") {
  const auto says = [](const std::string& flags) {
    return judged(job_from(dense_model + "pp=4 vp=2 " + flags));
  };
  CHECK_CONTAINS(says("--eval-global-batch-size 4"),
                 "in evaluation, with a batch of 4, Megatron interleaves only");
  CHECK_CONTAINS(says("--eval-global-batch-size 4"), "`--eval-global-batch-size 32`");
  CHECK(says("--eval-global-batch-size 4 --eval-iters 0") == "ok");
  CHECK_CONTAINS(says("--eval-micro-batch-size 3"), "a multiple of micro batch x dp = 6");
  const std::string steps = "--global-batch-size None --step-batch-size-schedule ";
  CHECK_CONTAINS(says(steps + "0:16"), "in evaluation, with a batch of 2,");
  CHECK_CONTAINS(says(steps + "0:4,1B:16 --eval-global-batch-size 16"),
                 "at the batch of 4, Megatron interleaves only");
  CHECK(says(steps + "0:8,1B:16 --eval-global-batch-size 16") == "ok");
}

}  // namespace
}  // namespace pipevet::test
