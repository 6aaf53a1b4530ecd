// The ways of training that change whether a job fits, and the kinds of layer that change what it costs.

#include "schedules/layers/kinds/kinds.h"
#include "sim/plan/plan.h"
#include "tests/sim/cost/predicted.h"

namespace pipevet::test {
namespace {

const std::string sharded = dense_model + "--use-distributed-optimizer ";
/// The weights of the small model, and of its parts.
constexpr double table_weights = 32768.0 * 2048;
constexpr double layer_weights = 2048.0 * ((4 * 2048) + (3 * 8192) + 2);
constexpr double all_weights = (2 * table_weights) + (8 * layer_weights) + 2048;

doctest::Approx about(double bytes) { return doctest::Approx(bytes).epsilon(1e-4); }
Memory peak_of(const std::string& flags) { return predicted(flags).peaks.front(); }

TEST_CASE("FSDP keeps a share of everything, and two layers and the ends whole") {
  const std::string fsdp = sharded + "--use-megatron-fsdp --data-parallel-sharding-strategy ";
  const Memory all = peak_of(fsdp + "optim_grads_params");
  CHECK(all.weights == about(2 * ((all_weights / 8) + (2 * table_weights) + (2 * layer_weights))));
  CHECK(all.gradients == about(4 * ((all_weights / 8) + (2 * layer_weights))));
  CHECK(all.optimizer == about(12 * all_weights / 8));
  CHECK(peak_of(fsdp + "optim_grads").weights == about(2 * all_weights));
  CHECK(peak_of(fsdp + "optim").gradients == about(4 * all_weights));
  CHECK(peak_of(fsdp + "optim_grads_params --num-distributed-optimizer-instances 2").optimizer ==
        about(12 * all_weights / 4));

  // Its traffic comes with every microbatch, and so tells once the links are slow.
  Gpu slow = gpu_named("H100");
  slow.nvlink_gb_s = 5;
  const double bytes = 4 * all_weights * (2 + 2 + 4) * 7 / 8;
  CHECK(predicted(job_from(fsdp + "optim_grads_params"), slow).step_s ==
        doctest::Approx(bytes / (0.75 * 5e9)).epsilon(0.05).scale(0));
}

TEST_CASE("under PyTorch's runtime, unshard and reshard move a stage's weights") {
  const auto weights_over_time = [](const std::string& settings) {
    const Job job =
        job_of_file("titan.toml",
                    "[model]\nname = 'llama3'\nflavor = '8B'\n[parallelism]\npipeline_parallel_degree = 2\n"
                    "pipeline_parallel_schedule = 'LoopedBFS'\npipeline_parallel_layers_per_stage = 3\n" +
                        settings,
                    "--world-size 8");
    const BuiltProgram schedule = timed_schedule_of(job);
    const Gpu gpu = gpu_named("H200");
    const Forecast forecast(schedule, job, gpu, {});
    std::vector<double> held;
    track_memory(*forecast.report.analysis, *forecast.costs, 0,
                 [&](double, const Memory& memory) { held.push_back(memory.weights); });
    return held;
  };
  const std::vector<double> held = weights_over_time("");
  const double layer = 2 * 4096.0 * (4096 + 4096 + 2048 + (3 * 14336) + 2);
  const double first_stage = (2 * layer) + (2 * 4096.0 * 128256);
  // Of a rank's six stages, at most three are gathered at a time, and none by the optimizer's step.
  CHECK(std::ranges::max(held) - held.front() == about(first_stage + (6 * layer)));
  CHECK(held.back() == about(held.front()));
  const std::vector<double> always = weights_over_time("fsdp_reshard_after_forward = 'always'");
  CHECK(std::ranges::max(always) == always.front());
}

TEST_CASE("what is offloaded leaves the GPU, and takes the link's time") {
  const std::string offload = sharded + "--use-precision-aware-optimizer ";
  const Predicted kept = predicted(offload);
  const Predicted half = predicted(offload + "--optimizer-cpu-offload --optimizer-offload-fraction 0.5");
  CHECK(half.peaks[0].optimizer == about(kept.peaks[0].optimizer / 2));
  CHECK(half.step_s > kept.step_s + (all_weights / 16 * 6 / 64e9));

  const double qkv_bytes = 4096.0 * 3 * 2048 * 2;
  const Memory fine = peak_of(offload + "--fine-grained-activation-offloading --offload-modules core_attn");
  CHECK(kept.peaks[0].activations - fine.activations == about(8 * qkv_bytes));
  const Predicted layers = predicted(offload + "--cpu-offloading-num-layers 4");
  const double one_layer = kept.peaks[0].activations - peak_of(offload + "--num-layers 7").activations;
  CHECK(kept.peaks[0].activations - layers.peaks[0].activations == about(4 * one_layer));
  CHECK(layers.step_s > kept.step_s);
}

TEST_CASE("with LoRA only the adapters have gradients and an optimizer") {
  const Predicted full = predicted(dense_model);
  const Predicted lora = predicted(dense_model + "--adapter-rank 8 --adapter-targets linear_qkv linear_proj");
  const double adapters = 8 * 8.0 * ((2048 + 6144) + (2048 + 2048));
  CHECK(lora.peaks[0].gradients == about(4 * adapters));
  CHECK(lora.peaks[0].optimizer == about(12 * adapters));
  CHECK(lora.peaks[0].weights == about(2 * (all_weights + adapters)));
  CHECK(predicted(dense_model + "--adapter-rank 8 --micro-batch-size 4").step_s <
        predicted(dense_model + "--micro-batch-size 4").step_s);
  CHECK(lora.peak_gib() < full.peak_gib());
}

TEST_CASE("a vision tower is on the first stage alone, and saves nothing if it is frozen") {
  const auto peaks = [](const std::string& tower, const std::string& flags) {
    const std::string config = R"({"model_type": "qwen3_vl", "vision_config": {)" + tower +
                               R"(}, "text_config": {)" + llama_keys + "}}";
    return predicted(job_of_file("config.json", config,
                                 "--world-size 2 --seq-length 2048 --global-batch-size 4 pp=2 " + flags))
        .peaks;
  };
  const auto small = peaks(R"("depth": 1)", "");
  const auto large = peaks(R"("depth": 11)", "");
  const double added = 10 * 1152.0 * ((4 * 1152) + (2 * 4304));
  CHECK(large[0].weights - small[0].weights == doctest::Approx(2 * added).epsilon(2e-3));
  CHECK(large[1].total() == small[1].total());
  CHECK(peaks(R"("depth": 11)", "--image-tokens 1024")[0].activations > large[0].activations);
  const auto frozen = [&](const char* tower) { return peaks(tower, "--frozen-vision-tower")[0]; };
  CHECK(frozen(R"("depth": 11)").total() - frozen(R"("depth": 1)").total() ==
        about(large[0].weights - small[0].weights));
}

TEST_CASE("only attention to all tokens grows faster than the sequence") {
  const auto growth = [](const std::string& flags) {
    const auto seconds = [&](const char* seq) {
      return predicted(dense_model + flags + " --seq-length " + seq).step_s;
    };
    return seconds("131072") / seconds("32768");
  };
  CHECK(growth("") > 9);
  CHECK(growth("--window-size 1024,0") < 4.1);
  CHECK(growth("--experimental-attention-variant gated_delta_net --linear-attention-freq [1]*8") < 4.1);
  CHECK(growth("--spec megatron.core.models.mamba.mamba_layer_specs mamba_stack_spec --hybrid-layer-pattern "
               "M-M-M-") < 4.1);
  const std::string latent = "--multi-latent-attention --kv-lora-rank 512 ";
  CHECK(growth(latent + "--experimental-attention-variant dsa --dsa-indexer-n-heads 4 --dsa-indexer-head-dim "
                        "128 --dsa-indexer-topk 2048") < 0.6 * growth(latent));
}

TEST_CASE("NVLink reaches as far as the job's share of a node, or of a rack") {
  const auto domain = [](const char* gpu, const std::string& flags) {
    return Links(gpu_named(gpu), job_from(dense_model + flags)).node_gpus();
  };
  CHECK(domain("H100", "--world-size 64") == 8);
  CHECK(domain("H100", "--world-size 64 --node-gpus 4") == 4);
  CHECK(domain("B300", "--world-size 64") == 8);
  CHECK(domain("GB200", "--world-size 256 --node-gpus 4") == 64);
  CHECK(domain("GB300", "--world-size 144") == 72);
  CHECK(predicted(dense_model + "tp=8 --micro-batch-size 8 --node-gpus 4").step_s >
        predicted(dense_model + "tp=8 --micro-batch-size 8").step_s);

  const Job mxfp8 = job_from(dense_model + "--fp8-format e4m3 --fp8-recipe mxfp8");
  CHECK_CONTAINS(predicted(mxfp8).findings, "error[config] MXFP8 needs a Blackwell GPU");
  CHECK(predicted(mxfp8, gpu_named("GB200")).findings.empty());
}

TEST_CASE("plan turns to FSDP and offload only when nothing else fits") {
  const auto plans = [](double gib, const std::string& pins = "") {
    Gpu gpu = gpu_named("H100");
    gpu.memory_gib = gib;
    const Arguments pinned = arguments_from("tp=1 cp=1 " + pins);
    Arguments job = arguments_from(sharded + "--num-layers 64 --seq-length 512");
    job.override_with(pinned);
    std::string flags;
    for (const plan::Plan& plan : plan::find_plans(job, pinned, gpu, {}).plans) flags += plan.flags + "\n";
    return flags;
  };
  CHECK_FALSE((contains(plans(80), "fsdp") || contains(plans(80), "offload")));
  CHECK_CONTAINS(plans(12), "--optimizer-cpu-offload");
  CHECK_CONTAINS(plans(16, "pp=1"), "--use-megatron-fsdp");
  CHECK(plans(12, "--no-optimizer-cpu-offload").empty());
}

TEST_CASE("plan does not list a layout again with more context ranks and as much more micro batch") {
  const plan::Result result = plan::find_plans(arguments_from(sharded + "--global-batch-size 256"), {},
                                               gpu_named("H100"), {}, {.plans = 30});
  std::set<std::tuple<Id, Id, double>> seen;
  for (const plan::Plan& plan : result.plans) {
    const Job& job = plan.job;
    CHECK(seen.emplace(job.mesh.tp, job.pp, job.microbatch_tokens() / job.mesh.cp).second);
  }
  CHECK(seen.size() > 8);
}

}  // namespace
}  // namespace pipevet::test
