#include "sim/forecast.h"

#include <fmt/core.h>

#include "schedules/formats/files.h"
#include "schedules/layers/kinds/kinds.h"
#include "sim/plan/bounds.h"
#include "sim/plan/plan.h"
#include "tests/reference/dice.h"
#include "tests/sim/cost/predicted.h"

namespace pipevet::test {
namespace {

TEST_CASE("on a perfect GPU, a step takes its arithmetic") {
  Gpu gpu = gpu_named("H100");
  gpu.matmul_efficiency = gpu.attention_efficiency = 1;
  gpu.memory_gb_s = gpu.nvlink_gb_s = 1e9;
  gpu.launch_us = gpu.latency_us = gpu.speed_spread = gpu.sms = 0;
  for (const std::string& flags : {dense_model, dense_model + "tp=4", sparse_model + "ep=8 --expert-load 1",
                                   sparse_model + "tp=2 cp=2 --sequence-parallel"}) {
    // Attention's backward costs 3 of its forwards, where Megatron counts 2.
    const Job job = job_from(flags + " --micro-batch-size 4096 --global-batch-size 32768");
    const double flops = kinds::flops_per_token(job.shape, job.batch.seq);
    CHECK(predicted(job, gpu).tflops ==
          doctest::Approx(gpu.tflops * flops / (flops + (8 * 2.0 * 4096 * 2048))).epsilon(0.005));
  }
}

TEST_CASE("memory follows the textbook counts") {
  const double weights = kinds::parameters(job_from(dense_model).shape);
  const Memory plain = predicted(dense_model).peaks[0];
  CHECK(plain.weights == doctest::Approx(2 * weights).epsilon(1e-4));
  CHECK(plain.gradients == doctest::Approx(4 * weights).epsilon(1e-4));
  CHECK(plain.optimizer == doctest::Approx(12 * weights).epsilon(1e-4));
  CHECK(predicted(dense_model + "--use-distributed-optimizer").peaks[0].optimizer == plain.optimizer / 8);

  // Korthikanti et al.: a GPT layer saves s b h (34 + 5 a s / h) bytes, and the first stage has pp
  // microbatches.
  const std::string gpt = dense_model + "pp=4 --no-swiglu --hidden-dropout 0.1 --attention-backend unfused ";
  const auto layer = [&](const std::string& flags) {
    const Job job = job_from(gpt + flags);
    const Gpu gpu = gpu_named("A100");
    const BuiltProgram schedule = timed_schedule_of(job);
    const Forecast forecast(schedule, job, gpu, {});
    double most = 0;
    track_memory(*forecast.report.analysis, *forecast.costs, 0,
                 [&](double, const Memory& memory) { most = std::max(most, memory.activations); });
    return most / (2 * 4 * 4096 * 2048);
  };
  const auto near = [](double bytes) { return doctest::Approx(bytes).epsilon(1e-9); };
  CHECK(layer("") == near(34 + (5 * 16 * 2)));
  CHECK(layer("tp=2") == near(10 + ((24 + 160) / 2.0)));
  CHECK(layer("tp=2 --sequence-parallel --recompute-granularity selective") == near(34 / 2.0));
  CHECK(layer("--recompute-granularity full --recompute-method uniform --recompute-num-layers 1") == near(2));
}

TEST_CASE("each option moves time and memory the way it should") {
  const std::string dense = dense_model +
                            "--hidden-size 8192 --ffn-hidden-size 28672 --num-attention-heads 64 tp=2 pp=2 "
                            "--sequence-parallel --use-distributed-optimizer ";
  const std::string sparse =
      sparse_model + "--hidden-size 8192 --world-size 32 --global-batch-size 256 pp=2 vp=2 ep=16 ";
  const std::string selective = "--recompute-granularity selective --recompute-modules ";
  struct Case {
    const std::string& base;
    std::string flags;
    int time;
    int memory;
  };
  for (const auto& [base, flags, time, memory] : std::initializer_list<Case>{
           {dense, "vp=2", -1, +1},
           {dense, "--tp-comm-overlap", -1, 0},
           {dense, "--overlap-grad-reduce --overlap-param-gather", -1, 0},
           {dense, "--fp8-format hybrid --fp8-param-gather", -1, -1},
           {dense, "--fp8-format hybrid", -1, +1},
           {dense, "--grad-reduce-in-bf16", -1, -1},
           {dense, "--mtp-num-layers 1", +1, +1},
           {dense, selective + "mlp", +1, -1},
           {dense, "--recompute-granularity full --recompute-method block --recompute-num-layers 1", +1, -1},
           {sparse, "--moe-token-dispatcher-type flex", -1, 0},

           {sparse, "--moe-shared-expert-intermediate-size 2048", +1, +1},
           {sparse, "--overlap-moe-expert-parallel-comm", -1, +1},
           {sparse, "ep=8", -1, +1},
           {sparse, selective + "moe_act layernorm", +1, -1},
           {sparse, selective + "moe", +1, -1}}) {
    CAPTURE(flags);
    const auto sign = [](double after, double before) {
      return static_cast<int>(after > before) - static_cast<int>(after < before);
    };
    const Predicted before = predicted(base);
    const Predicted after = predicted(base + flags);
    CHECK(sign(after.step_s, before.step_s) == time);
    CHECK(sign(after.peak_gib(), before.peak_gib()) == memory);
  }
}

TEST_CASE("overlapped traffic takes compute away") {
  const Job job = job_from(sparse_model + "--hidden-size 8192 ep=8 --overlap-moe-expert-parallel-comm");
  Gpu gpu = gpu_named("H100");
  const double taken = predicted(job, gpu).step_s;
  gpu.overlap_cost = 0;
  CHECK(predicted(job, gpu).step_s < taken);
}

TEST_CASE("a job that does not fit is a fault, unless something unmodelled may save it") {
  const Job job = job_from(dense_model);
  const double peak = predicted(job).peak_gib();
  const auto on = [&](const Job& which, double capacity) {
    Gpu gpu = gpu_named("H100");
    gpu.memory_gib = capacity;
    return predicted(which, gpu).findings;
  };
  CHECK(on(job, peak * 2).empty());
  CHECK_CONTAINS(on(job, peak + 1), "warning[out-of-memory]");
  CHECK_CONTAINS(on(job, peak * 0.99), "warning[undecided]");
  CHECK_CONTAINS(on(job, peak * 0.9), "error[out-of-memory] rank 0 needs");
  CHECK_CONTAINS(on(job_from(dense_model + "--optimizer muon"), peak * 0.9), "warning[undecided]");
}

std::string random_job(reference::Dice& dice) {
  const bool sparse = dice.one_in(2);
  std::string flags = (sparse ? sparse_model : dense_model) + "--world-size 32";
  const auto add = [&](std::initializer_list<const char*> options) {
    flags += fmt::format(" {}", dice.pick(options));
  };
  add({"pp=1", "pp=2", "pp=4", "pp=2 vp=2", "pp=2 vp=4", "pp=4 vp=2"});
  add({"", "tp=2 --sequence-parallel", "tp=2 --sequence-parallel --tp-comm-overlap", "tp=2"});
  add({"", "", "cp=2", "cp=2 --cp-comm-type a2a"});
  add({"", "--mtp-num-layers 1"});
  add({"--global-batch-size 32", "--global-batch-size 128"});
  add({"", "--no-untie-embeddings-and-output-weights"});
  add({"", "--use-distributed-optimizer",
       "--use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather"});
  add({"", "", "--recompute-granularity selective --recompute-modules mlp layernorm",
       "--recompute-granularity full --recompute-method block --recompute-num-layers 1"});
  if (!sparse) return flags;
  add({"ep=2", "ep=4", "ep=8 --expert-tensor-parallel-size 1"});
  add({"", "--moe-layer-freq [0]*3+[1]*5"});
  add({"", "--overlap-moe-expert-parallel-comm", "--overlap-moe-expert-parallel-comm --delay-wgrad-compute"});
  return flags;
}

TEST_CASE("the planner's bounds hold against the engine") {
  const Gpu gpu = gpu_named("H100");
  int tried = 0;
  reference::Dice dice(7);
  for (int round = 0; round < scaled(300); ++round) {
    const std::string flags = random_job(dice);
    CAPTURE(flags);
    const Job job = job_from(flags);
    const auto is_error = [](const Finding& finding) { return finding.severity == Severity::error; };
    if (std::ranges::any_of(timed_schedule_of(job).findings, is_error)) continue;
    ++tried;
    const Predicted engine = predicted(job, gpu);
    CHECK(!contains(engine.findings, "error"));
    const ModelCost model_cost(job, gpu);
    const std::vector<Stage> stages = job.shape.stages(job.layout);
    const plan::Bounds bounds(model_cost, stages);
    CHECK(bounds.step_s() <= engine.step_s * (1 + 1e-9));
    CHECK(bounds.peak_gib() ==
          doctest::Approx(engine.peak_gib()).epsilon(job.schedule.combined ? 0.2 : 1e-9));
    // With one stage and no replicas to wait for, every node is on the critical path.
    if (job.pp == 1 && !job.schedule.combined && !job.shards_optimizer()) {
      CHECK(bounds.step_s() == doctest::Approx(engine.step_s).epsilon(1e-3));
    }
  }
  CHECK(tried > scaled(150));
}

TEST_CASE("pruning loses no plan, and threads change none") {
  Gpu gpu = gpu_named("H100");
  gpu.memory_gib = 14;
  const Arguments arguments =
      arguments_from(sparse_model + "--num-layers 6 --global-batch-size 8 --use-distributed-optimizer");
  const plan::Result result = plan::find_plans(arguments, {}, gpu, {}, {.plans = 3, .threads = 1});
  REQUIRE(result.plans.size() == 3);
  CHECK(result.rejections[plan::Reason::bound] > 0);
  CHECK(!result.untimed_bound_s);
  CHECK(plan::find_plans(arguments, {}, gpu, {}, {.plans = 3, .threads = 4}).plans.back().flags ==
        result.plans.back().flags);

  const plan::Space space(arguments, {}, gpu);
  plan::Rejections ignored;
  double best = never;
  for (const plan::Sizes& sizes : space.all_sizes()) {
    for (const plan::Candidate& candidate : sizes.tp <= 2 && sizes.micro_batch == 1
                                                ? space.candidates(sizes, ignored)
                                                : std::vector<plan::Candidate>()) {
      const Predicted figures = predicted(space.job_of(candidate), gpu);
      if (figures.peak_gib() <= gpu.usable_gib()) best = std::min(best, figures.step_s);
    }
  }
  CHECK(result.plans.front().prediction.step_s <= best);
  CHECK(best < never);
}

TEST_CASE("a plan keeps what is pinned of a recomputation, and searches the rest") {
  const Gpu gpu = gpu_named("H100");
  const auto planned = [&](const std::string& flags) {
    const Arguments pinned = arguments_from("tp=1 cp=1 pp=2 vp=1 --micro-batch-size 1 " + flags);
    const plan::Result result = plan::find_plans(arguments_from(dense_model), pinned, gpu, {}, {.plans = 1});
    REQUIRE(result.plans.size() == 1);
    return result.plans.front().job.recompute;
  };
  CHECK(planned("--recompute-granularity full") == Recompute{Recompute::block, 1});
  CHECK(planned("--recompute-method block") == Recompute{Recompute::block, 1});
  CHECK(planned("--recompute-method uniform") == Recompute{Recompute::uniform, 1});
  CHECK(planned("--recompute-granularity full --recompute-num-layers 2") == Recompute{Recompute::block, 2});
  CHECK(planned("--recompute-method uniform --recompute-num-layers 2") == Recompute{Recompute::uniform, 2});
  CHECK(planned("--recompute-modules mlp").names() == "mlp");
}

TEST_CASE("a GPU's file may borrow from a built-in one, and is checked") {
  const Scratch folder;
  const Gpu own = gpu_named(folder.write("H800.json", R"({"like": "H200", "nvlink_gb_s": 200})"));
  CHECK((own.name == "H800" && own.nvlink_gb_s == 200 && own.memory_gb_s == 4800 &&
         own.launch_us == gpu_named("h100").launch_us));
  const auto cause = [&](const char* text) {
    return refusal([&] { gpu_named(folder.write("gpu.json", text)); });
  };
  CHECK_CONTAINS(cause(R"({"like": "H100", "tflop": 1})"), "a GPU has no 'tflop'");
  CHECK_CONTAINS(cause(R"({"like": "H100", "tflops": 0})"), "`tflops` must be from 1");
  CHECK_CONTAINS(cause(R"({"tflops": 100})"), "`memory_gib` is missing");
  CHECK_CONTAINS(refusal([] { gpu_named("V100"); }), "GB200, GB300, H100 or H200");
}

}  // namespace
}  // namespace pipevet::test
