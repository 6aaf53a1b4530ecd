#include <fmt/core.h>

#include "schedules/formats/detect.h"
#include "schedules/job/megatron/stages.h"
#include "schedules/job/readers.h"
#include "schedules/job/schedule.h"
#include "tests/schedules/job/jobs.h"

namespace pipevet::test {
namespace {

JobFile job_in(const Source& source) {
  Files files;
  return read_job(source, files);
}

/// The first reason why Megatron would refuse it, with its hint.
std::string megatron_says(const std::string& flags) {
  const Outcome outcome = run(schedule_of(job_from(flags)));
  return outcome.error_count == 0 ? "ok" : outcome.text();
}

TEST_CASE("each of Megatron's ways to deal layers gives its layout") {
  const auto layout = [](const std::string& flags) {
    return megatron::layout_notation(job_from(dense_model + flags).layout);
  };
  CHECK(layout("") == "Et*8L");
  CHECK(layout("pp=4 --mtp-num-layers 1") == "Ett|tt|tt|ttmL");
  CHECK(layout("pp=2 vp=4") == "Et|(t|)*6tL");
  CHECK(layout("pp=2 --num-layers-per-virtual-pipeline-stage 2") == "Ett|tt|tt|ttL");
  CHECK(layout("pp=2 vp=2 --num-layers 6 --account-for-embedding-in-pipeline-split "
               "--account-for-loss-in-pipeline-split") == "Et|tt|tt|tL");
  CHECK(layout("pp=4 vp=2 --num-layers 14 --decoder-first-pipeline-num-layers 4 "
               "--decoder-last-pipeline-num-layers 2") == "Ett|tt|tt|t|(tt|)*3tL");
  const Layout uneven = parse_layout("E|(ttttt|)*3|||tm|L");
  CHECK(parse_layout(megatron::layout_notation(uneven)) == uneven);
}

TEST_CASE("a job is refused as Megatron would refuse it, in Megatron's terms") {
  CHECK(megatron_says(dense_model + "tp=2 pp=2 vp=2 --sequence-parallel --tp-comm-overlap") == "ok");
  CHECK(megatron_says(sparse_model + "pp=2 vp=2 ep=4 --overlap-moe-expert-parallel-comm") == "ok");
  for (const auto& [flags, words] : std::initializer_list<std::pair<std::string, const char*>>{
           {"tp=2 pp=8", "the number of GPUs to be a multiple of tp x cp x pp = 16, and it is 8"},
           {"--global-batch-size 36", "the nearest are 32 and 40"},
           {"pp=4 --num-layers 10", "cannot split 10 layers evenly among 4 pipeline ranks"},
           {"pp=2 vp=3", "a rank's 4 layers evenly among 3 chunks"},
           {"pp=2 --pipeline-model-parallel-layout Et*3|t*4L",
            "the layout has 7 decoder layers, and the model 8"},
           {"pp=2 --pipeline-model-parallel-layout Et*4|t*4mL",
            "the layout has 1 MTP layer, and the model 0"},
           {"pp=2 vp=2 --pipeline-model-parallel-layout Et*4|t*4L", "no other flag"},
           {"pp=4 vp=2 --global-batch-size 12", "`--global-batch-size 8`, `--global-batch-size 16` or"},
           {"pp=2 vp=2 --no-overlap-p2p-communication", "refuses interleaving at pp = 2"},
           {"tp=8 --num-attention-heads 4", "--num-attention-heads to be a multiple of tp"},
           {"cp=2 --seq-length 4098", "2 x cp"},
           {"--max-position-embeddings 2048", "at least the sequence length"},
           {"--tp-comm-overlap", "--sequence-parallel"},
           {"--overlap-param-gather", "--use-distributed-optimizer"},
           {"--recompute-granularity full", "--recompute-method"},
           {"--recompute-granularity selective --recompute-modules mla_up_proj", "--multi-latent-attention"},
           {"ep=2", "needs --num-experts"},
           {"--exp-avg-dtype bf16", "--use-precision-aware-optimizer"},
           {"pp=2 --use-torch-fsdp2", "pp and ep of 1"},
           {"--checkpoint-activations", "no longer takes"},
           {sparse_model + "--moe-router-topk 1", "--moe-router-pre-softmax"},
           {sparse_model + "ep=8 --num-experts 12", "--num-experts to be a multiple of ep"},
           {sparse_model + "ep=8 pp=2", "expert tp x ep x pp = 16"},
           {sparse_model + "--moe-layer-freq [0]*2+[1]*5", "each of the 8 layers, not 7"},
           {sparse_model + "pp=2 ep=4 --overlap-moe-expert-parallel-comm", "needs interleaving"},
       }) {
    CAPTURE(flags);
    CHECK_CONTAINS(megatron_says(dense_model + flags), words);
  }
}

TEST_CASE("flags are read in all their spellings, and bad ones are named") {
  const Job job = job_from(
      dense_model +
      "--tensor_model_parallel_size=2 --sequence_parallel true --no-bf16 --fp16 --swiglu false "
      "--recompute-granularity selective --recompute-modules mlp core_attn --lr -1 --fp8-format hybrid");
  CHECK((job.mesh.tp == 2 && job.sequence_parallel && !job.shape.gated && job.precision.fp8 &&
         job.precision.gradient == 2));
  CHECK(job.recompute.names() == "core_attn mlp");
  CHECK(job.not_modelled.empty());
  const auto cause = [](const std::string& flags) { return refusal([&] { job_from(dense_model + flags); }); };
  CHECK_CONTAINS(cause("--num-layers eight"), "--num-layers takes a whole number from 1");
  CHECK_CONTAINS(cause("--num-layers --bf16"), "it is given no value");
  CHECK_CONTAINS(cause("--num-layers 8 9"), "'9' is no flag");
  CHECK_CONTAINS(cause("--decoder-num-layers 4"), "the model has an encoder and a decoder");
}

TEST_CASE("what is not modelled is listed, and another schedule is never called ok") {
  CHECK(job_from(sparse_model + "ep=2 --rampup-batch-size 8 --cuda-graph-impl none --deterministic-mode "
                                "--my-fork-flag 3 --log-interval 1")
            .not_modelled ==
        std::vector<std::string>{"--deterministic-mode", "--my-fork-flag 3", "--rampup-batch-size 8"});
  CHECK(verify(schedule_of(job_from(dense_model + "pp=2 --enable-zero-bubble"))).verdict() ==
        Verdict::undecided);
}

TEST_CASE("a flag that seems mistyped leaves the verdict open") {
  const BuiltProgram schedule = schedule_of(job_from(dense_model + "--tensor-model-paralel-size 4"));
  CHECK(verify(schedule).verdict() == Verdict::undecided);
  CHECK_CONTAINS(run(schedule).text(), "did you mean --tensor-model-parallel-size?");
}

TEST_CASE("a later way to deal layers replaces an earlier one") {
  Arguments arguments = arguments_from(dense_model + "pp=2 --num-layers-per-virtual-pipeline-stage 1");
  arguments.override_with(arguments_from("vp=2"));
  CHECK(megatron::job_of(arguments).vp() == 2);
  CHECK(megatron::job_of(arguments).refusals.empty());
}

std::string log_text(const std::string& prefix) {
  std::string text = "using world size: 16\n------------------------ arguments ------------------------\n";
  for (const auto& [name, value] : std::initializer_list<std::pair<std::string, const char*>>{
           {"attention_backend", "AttnBackend.auto"},
           {"bf16", "True"},
           {"config_logger_dir", ""},
           {"cp_comm_type", "['p2p']"},
           {"expert_tensor_parallel_size", "2"},
           {"global_batch_size", "32"},
           {"hidden_size", "1024"},
           {"main_grads_dtype", "torch.float32"},
           {"micro_batch_size", "1"},
           {"num_attention_heads", "8"},
           {"num_experts", "None"},
           {"num_layers", "8"},
           {"optimizer", "adam"},
           {"pipeline_model_parallel_size", "4"},
           {"recompute_granularity", "selective"},
           {"recompute_modules", "['mlp', 'core_attn']"},
           {"seq_length", "2048"},
           {"some_forks_default", "7"},
           {"tensor_model_parallel_size", "2"},
           {"virtual_pipeline_model_parallel_size", "2"},
           {"vocab_size", "None"},
           {"world_size", "16"}}) {
    text += fmt::format("{}  {} {} {}\nanother rank is loading ...\n", prefix, name,
                        std::string(48 - name.size(), '.'), value);
  }
  text += prefix +
          "-------------------- end of arguments ---------------------\n > padded vocab (size: 50257) with "
          "175 dummy tokens\n";
  for (const char* ms : {"9000.0", "1300.0", "1100.5", "1200.0"}) {
    text +=
        fmt::format("{} iteration 1/9 | elapsed time per iteration (ms): {} | lm loss: 9.1 |\n", prefix, ms);
  }
  return text +
         "[Rank 0] memory (MB) | allocated: 9000.0 | max allocated: 10240.0 | max reserved: 20000.0\n[Rank "
         "4] max allocated: 5120.0\n";
}

TEST_CASE("a log gives the job and its measured figures, behind any prefix") {
  for (const char* prefix :
       {"", "[default0]:", " 0: ", "2026-01-02T03:04:05.678Z \x1b[36m(worker pid=7)\x1b[0m "}) {
    const std::string text = log_text(prefix);
    CHECK(format_of({text, ""}) == Format::log);
    const JobFile file = job_in({text, "train.log"});
    const Job job = megatron::job_of(file.arguments);
    CHECK((job.mesh.tp == 2 && job.pp == 4 && job.vp() == 2 && job.mesh.dp == 2 && job.microbatches() == 16 &&
           job.shape.vocab == 50257));
    CHECK(job.recompute.names() == "core_attn mlp");
    CHECK(job.not_modelled.empty());
    CHECK(file.measured.step_s == 1.2);
    CHECK(file.measured.peak_gib == 10);
  }
  CHECK(refusal([] { job_in({log_text("").substr(0, 900), "train.log"}); }) ==
        "train.log:2: the arguments that start here are cut off before their end");
}

}  // namespace
}  // namespace pipevet::test
