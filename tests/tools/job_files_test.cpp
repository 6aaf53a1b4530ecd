// Jobs of several files, and what they leave to their user, as a shell sees them.

#include "tests/schedules/job/jobs.h"
#include "tests/shell.h"

namespace pipevet::test {
namespace {

struct SwiftJob : Shell {
  SwiftJob() {
    write("llama.json", "{" + llama_keys + "}");
    write(
        "sft.sh",
        "NPROC_PER_NODE=${GPUS:-4} megatron sft --model org/small --max_length 1024 --packing true \"$@\"\n");
  }
};

TEST_CASE("a model's config may come before the script, after it, or by --model") {
  const SwiftJob shell;
  const auto first = shell("pipevet sim sft.sh llama.json --gpu H100");
  CHECK(first.status == 0);
  CHECK_CONTAINS(first.out, "framework     ms-swift; bf16; optimizer sharded\n");
  CHECK(shell("pipevet sim llama.json sft.sh --gpu H100").out == first.out);
  CHECK(shell("mkdir m; cp llama.json m/config.json; pipevet sim sft.sh --model m --gpu H100").out ==
        first.out);
  CHECK(shell("pipevet compare sft.sh --model m --gpu H100 --with=--sequence-parallel").status == 0);
}

TEST_CASE("a model that a job names is found in its folder, or in the Hugging Face cache") {
  const SwiftJob shell;
  const std::string check = "HOME=$PWD HF_HOME= HF_HUB_CACHE= XDG_CACHE_HOME= pipevet check sft.sh";
  CHECK_CONTAINS(shell(check).err, "'org/small' is neither a folder here nor in the Hugging Face cache");
  shell(
      "m=.cache/huggingface/hub/models--org--small; mkdir -p $m/refs $m/snapshots/a $m/snapshots/b; printf b "
      ">$m/refs/main; "
      "echo '{}' >$m/snapshots/a/config.json; cp llama.json $m/snapshots/b/config.json");
  CHECK_CONTAINS(shell(check + " --json").answer()["job"]["assumed"].dump(),
                 "snapshots/b/config.json is the config of org/small");
  shell("mkdir -p org/small; sed 's/layers\": 8/layers\": 2/' llama.json >org/small/config.json");
  CHECK(shell(check + " --json").answer()["job"]["layers"] == 2);
}

TEST_CASE("all that is missing is asked for at once, with a command") {
  const Shell shell;
  shell.write("train.sh",
              "python t.py --num-layers 8 --hidden-size 64 --num-attention-heads 4 --micro-batch-size $MICRO "
              "--bf16\n");
  const auto asked = shell("pipevet sim train.sh --gpu H100 -- --swiglu");
  CHECK(asked.status == 2);
  CHECK_CONTAINS(asked.err, "train.sh: error: the job leaves 4 things open\n");
  CHECK_CONTAINS(
      asked.err,
      "run: pipevet sim train.sh --gpu H100 --gpus N --seq N --env MICRO=VALUE -- --swiglu --vocab-size N\n");
  CHECK(shell("pipevet sim train.sh --gpu H100 --gpus 1 --seq 8 --env MICRO=1 -- --swiglu --vocab-size 9")
            .status == 0);
  CHECK(shell("pipevet plan train.sh --gpu H100 --json").answer()["findings"][0]["details"].size() == 4);
}

TEST_CASE("words after a script are its arguments, and a script that lacks them says which") {
  const Shell shell;
  shell.write("train.sh",
              "[ $# -eq 2 ] || exit 1\nOUT=$1; shift\nPP=$1\n[ -n \"$TOKEN\" ] || exit 1\npython t.py " +
                  dense_model + "--pipeline-model-parallel-size $PP --save $OUT\n");
  CHECK_CONTAINS(shell("pipevet check train.sh").err, "run: pipevet check train.sh OUT PP\n");
  const nlohmann::json job = shell("pipevet check train.sh out 4 --json").answer()["job"];
  CHECK(job["pp"] == 4);
  CHECK_CONTAINS(job["assumed"].dump(), "TOKEN set, as the script demands");
  CHECK_CONTAINS(shell("pipevet check train.sh out 4 --env 2=2").err, "both after the script and by --env");
  shell.write("plain.sh", "python t.py " + dense_model);
  CHECK_CONTAINS(shell("pipevet check plain.sh confg.json").out, "from 'confg.json' on, have no effect");
}

TEST_CASE("beside flags that describe the model, a config gives only its vocabulary") {
  const SwiftJob shell;
  shell.write(
      "train.flags",
      "--num-layers 4 --hidden-size 1024 --num-attention-heads 16 --seq-length 64 --micro-batch-size 1");
  const auto checked = shell("pipevet check train.flags llama.json --gpus 1 --gpu H100");
  CHECK(checked.status == 0);
  CHECK_CONTAINS(checked.out, "--num-layers is 4, and the config has 8");
}

TEST_CASE("a framework's own overrides work after the file, after -- and in a variant") {
  const Shell shell;
  shell.write(
      "titan.toml",
      "[model]\nname = 'llama3'\nflavor = 'debugmodel'\n[parallelism]\npipeline_parallel_degree = 2\n");
  shell.write("run.sh",
              "torchrun --nproc_per_node=4 -m torchtitan.train --job.config_file ./titan.toml "
              "--training.seq_len 512\n");
  CHECK(shell("pipevet check titan.toml parallelism.pipeline_parallel_degree=4 --gpus 4 --json")
            .answer()["job"]["pp"] == 4);
  const nlohmann::json job =
      shell("pipevet check run.sh --json -- --parallelism.pipeline-parallel-schedule ZBVZeroBubble")
          .answer()["job"];
  CHECK((job["schedule"] == "zbv" && job["seq"] == 512 && job["gpus"] == 4));
  const nlohmann::json rows =
      shell("pipevet compare run.sh --gpu A100 --with='--training.local_batch_size 4' --json")
          .answer()["jobs"];
  CHECK((rows[0]["job"]["microbatches"] == 8 && rows[1]["job"]["microbatches"] == 4));
  CHECK_CONTAINS(shell("pipevet check run.sh -- --delay-wgrad-compute").out,
                 "--delay-wgrad-compute is ignored");
  CHECK_CONTAINS(shell("pipevet plan run.sh --gpu A100").out, "the plans are for Megatron");
}

TEST_CASE("a plan's flags are the framework's own, and give the plan when they are pasted") {
  const SwiftJob shell;
  shell.write("small.json", R"({"like": "H100", "memory_gib": 4.8})");
  shell.write("dpo.sh", "NPROC_PER_NODE=4 megatron rlhf --rlhf_type dpo --max_length 2048 \"$@\"\n");
  shell.write(
      "verl.sh",
      "python -m verl.trainer.main_ppo model_engine=megatron trainer.n_gpus_per_node=4 "
      "data.max_response_length=3584 "
      "actor_rollout_ref.actor.use_dynamic_bsz=True actor_rollout_ref.actor.ppo_max_token_len_per_gpu=4096 "
      "actor_rollout_ref.actor.ppo_mini_batch_size=16 \"$@\"\n");
  shell.write(
      "nemo.yaml",
      "policy: {model_name: m, train_global_batch_size: 16, train_micro_batch_size: 1, "
      "max_total_sequence_length: 4096,\n"
      "  megatron_cfg: {enabled: true, pipeline_model_parallel_size: 2, num_layers_in_first_pipeline_stage: "
      "3,\n"
      "    optimizer: {use_distributed_optimizer: true}}}\ncluster: {num_nodes: 1, gpus_per_node: 4}\n");
  for (const std::string file : {"sft.sh", "dpo.sh", "verl.sh", "nemo.yaml"}) {
    const std::string job = " " + file + " llama.json --gpu small.json --json ";
    const nlohmann::json plans = shell("pipevet plan" + job).answer()["plans"];
    REQUIRE_MESSAGE(plans.size() > 1, file);
    for (const nlohmann::json& plan : plans) {
      const std::string flags = plan["flags"];
      CHECK_MESSAGE(flags.find("--pipeline-model") == std::string::npos, flags);
      const nlohmann::json pasted = shell(fmt::format("pipevet sim{}-- {}", job, flags)).answer();
      CHECK_MESSAGE((pasted["step_s"] == plan["step_s"] && pasted["peak_gib"] == plan["peak_gib"]), flags);
    }
  }
}

TEST_CASE("a trainer's own flags count after --, and an override that changes nothing is named") {
  const SwiftJob shell;
  CHECK(shell("pipevet check sft.sh llama.json --json -- --max_length 64").answer()["job"]["seq"] == 64);
  const nlohmann::json rows =
      shell("pipevet compare sft.sh --model llama.json --gpu H100 --with='--tuner_type lora' --json")
          .answer()["jobs"];
  CHECK(rows[1]["peak_gib"] < rows[0]["peak_gib"]);
  shell.write("rl.sh",
              "python train.py --actor-num-nodes 1 --rollout-max-response-len 64 --rollout-batch-size 4 "
              "--n-samples-per-prompt 8 "
              "--global-batch-size 32\n");
  CHECK(shell("pipevet check rl.sh llama.json --json -- --actor-num-nodes 2").answer()["job"]["gpus"] == 16);
  CHECK_CONTAINS(shell("pipevet check rl.sh llama.json -- --num-steps-per-rollout 2").out,
                 "over its steps, 16, and it is 32");
  CHECK_CONTAINS(shell("pipevet check rl.sh llama.json -- --rollout-batch-size 2").out,
                 "a rollout to fill a batch of 32");
  shell.write("titan.toml", "[training]\nseq_len = 512\n");
  const std::string said =
      shell("pipevet check titan.toml --gpus 1 training.seqlen=9 training.local_batch_size=1_0").out;
  CHECK_CONTAINS(said, "the override of 'training.seqlen' changes nothing");
  CHECK_CONTAINS(said, "1 warning");
  CHECK_CONTAINS(said, "10 sequences");
}

TEST_CASE("an unknown architecture is checked, and only its price is undecided") {
  const Shell shell;
  shell.write("config.json", "{" + llama_keys + R"(, "model_type": "future"})");
  const std::string job = " config.json --gpus 4 --global-batch 8 --seq 128 ";
  CHECK(shell("pipevet check" + job).status == 0);
  CHECK(shell("pipevet sim" + job + "--cost F=1,B=2").status == 0);
  for (const std::string command : {"check", "sim", "plan", "compare"}) {
    const auto priced = shell(fmt::format("pipevet {}{}--gpu H100", command, job));
    CHECK(priced.status == 3);
    CHECK_CONTAINS(priced.out, "cannot price the architecture 'future'");
  }
  const nlohmann::json answer = shell("pipevet sim" + job + "--gpu H100 --json").answer();
  CHECK(
      (answer["job"]["parameters"].is_null() && !answer.contains("step_s") && !answer.contains("makespan")));
}

TEST_CASE("a recipe in Python is told how to give its settings") {
  const Shell shell;
  shell.write("recipe.py", "def recipe():\n    return f'--num-layers {n}'\n");
  CHECK_CONTAINS(shell("pipevet check recipe.py").err, "this is Python code");
  CHECK_CONTAINS(shell("pipevet sim recipe.py --gpu H100").err, "run_config.yaml");
}

TEST_CASE("a job's hint names the flag that causes the hang") {
  const auto checked =
      Shell()("pipevet check -- " + dense_model +
              "--pipeline-model-parallel-size 4 "
              "--num-virtual-stages-per-pipeline-rank 2 --overlap-p2p-communication-warmup-flush");
  CHECK_CONTAINS(checked.out, "it works with `--overlap-p2p-communication-warmup-flush left out`");
}

}  // namespace
}  // namespace pipevet::test
