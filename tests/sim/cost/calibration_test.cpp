// The band around a prediction, and what a measured run does to the prediction.

#include "sim/calibration.h"

#include <cmath>

#include "tests/shell.h"
#include "tests/sim/cost/predicted.h"
#include "tests/tools/small_job.h"

namespace pipevet::test {
namespace {

const std::string large_batch = dense_model + "--micro-batch-size 4 --global-batch-size 256 ";
const std::string across_nodes = sparse_model + "--world-size 16 ep=16 --micro-batch-size 2 ";

double error_on(const Gpu& gpu, const Gpu& real, const std::string& flags) {
  return std::abs((predicted(job_from(flags), gpu).step_s / predicted(job_from(flags), real).step_s) - 1);
}

MeasuredRun run_on(const Gpu& real, const std::string& flags) {
  return {"run", job_from(flags), predicted(job_from(flags), real).step_s};
}

TEST_CASE("the band is that of what bounds the job, and widens with what is not modelled") {
  const Gpu gpu = gpu_named("H100");
  const ErrorBand plain = predicted(large_batch).band;
  CHECK((plain.bound_by == Bottleneck::gpu && plain.step_s == gpu.gpu_bound_error));
  const ErrorBand far = predicted(across_nodes).band;
  CHECK((far.bound_by == Bottleneck::network && far.step_s == gpu.network_bound_error));
  const ErrorBand tiny = predicted(dense_model + "--seq-length 128 --global-batch-size 512").band;
  CHECK((tiny.bound_by == Bottleneck::host && tiny.step_s == gpu.host_bound_error));
  CHECK(predicted(large_batch + "--deterministic-mode").band.step_s == std::hypot(plain.step_s, 0.05));
}

TEST_CASE("a GPU's file with one band for all jobs keeps it, and any GPU is read back as it was saved") {
  const Gpu old = read_gpu({R"({"like": "H100", "worst_error": 0.07, "host_bound_error": 0.3})", "old.json"});
  CHECK((old.gpu_bound_error == 0.07 && old.network_bound_error == 0.07 && old.host_bound_error == 0.3));
  for (const std::string& name : gpu_names()) {
    const std::string text = gpu_file(gpu_named(name));
    const Gpu again = read_gpu({text, "saved.json"});
    CHECK(gpu_file(again) == text);
    CHECK(predicted(job_from(across_nodes), again).step_s ==
          predicted(job_from(across_nodes), gpu_named(name)).step_s);
  }
}

TEST_CASE("compare does not call a setting free that it cannot price") {
  const Shell shell;
  const std::string compare =
      "pipevet compare --gpu H100 --with=--deterministic-mode --with='--lr 1' {} -- " + small_job;
  const std::string text = shell(fmt::format(fmt::runtime(compare), "")).out;
  CHECK(text.find("not modelled", text.find("2 ok")) < text.find("3 ok"));
  CHECK(text.find("+0.0%", text.find("3 ok")) != std::string::npos);
  CHECK(shell(fmt::format(fmt::runtime(compare), "--json")).answer()["jobs"][1]["unmodelled_changes"] ==
        nlohmann::json::array({"--deterministic-mode"}));
}

TEST_CASE("a run corrects the figures that it depends on, and so other jobs on that cluster") {
  const Gpu built_in = gpu_named("H100");
  Gpu real = built_in;
  real.network_gb_s /= 2;
  const Gpu found = calibrate(built_in, std::array{run_on(real, across_nodes)}).gpu;
  const std::string other = across_nodes + "--moe-router-topk 8 --global-batch-size 64";
  CHECK(error_on(built_in, real, other) > 0.25);
  CHECK(error_on(found, real, other) < 0.05);

  // A second run tells the slow network from slow kernels.
  const Gpu better =
      calibrate(built_in, std::array{run_on(real, across_nodes), run_on(real, large_batch)}).gpu;
  CHECK(error_on(better, real, large_batch) < 0.02);
  CHECK(better.network_gb_s == doctest::Approx(real.network_gb_s).epsilon(0.1));

  // A job within one node says nothing of the network, and a run as predicted changes nothing.
  real.matmul_efficiency *= 0.7;
  CHECK(calibrate(built_in, std::array{run_on(real, large_batch)}).gpu.network_gb_s == built_in.network_gb_s);
  CHECK(calibrate(built_in, std::array{run_on(built_in, large_batch)}).changes.empty());
}

TEST_CASE("--calibrate reads a log, says what it changed, and saves the GPU") {
  const Shell shell;
  const double before = shell("pipevet sim --json --gpu H100 -- " + small_job).answer()["step_s"];
  const std::string iteration = fmt::format("elapsed time per iteration (ms): {:.1f} |\n", 1500 * before);
  shell.write("run.log", small_log + iteration + iteration + iteration);
  const auto answer =
      shell("pipevet sim --json --gpu H100 --calibrate run.log --save-gpu ours.json -- " + small_job)
          .answer();
  CHECK(answer["step_s"].get<double>() == doctest::Approx(1.5 * before).epsilon(0.03).scale(0));
  CHECK(answer["calibration"]["runs"][0]["before_s"].get<double>() == doctest::Approx(before));
  CHECK(shell("pipevet sim --json --gpu ours.json -- " + small_job).answer()["step_s"] == answer["step_s"]);
  for (const char* command : {"sim", "compare", "plan"}) {
    CHECK_CONTAINS(shell(fmt::format("pipevet {} run.log --gpu H100 --calibrate run.log", command)).out,
                   "launch_us from");
  }

  shell.write("job.flags", small_job);
  const auto error = [&](const std::string& options) {
    return shell("pipevet sim job.flags " + options).err;
  };
  const auto taking = [&](double times) {
    return fmt::format("--gpu H100 --calibrate job.flags={} ", times * before);
  };
  CHECK(error(taking(8)) == "");
  CHECK_CONTAINS(error(taking(1000)), "that the time is in seconds");
  CHECK_CONTAINS(shell("pipevet sim job.flags --calibrate run.log " + taking(1)).out, "does not explain");
  shell.write("part.flags", "--num-layers 4 --hidden-size 256 --num-attention-heads 4");
  CHECK_CONTAINS(error("--gpu H100 --calibrate part.flags=1"), "must be a whole job by itself");
  CHECK_CONTAINS(error("--gpu H100 --calibrate job.flags"), "as in `--calibrate job.flags=12.5`");
  CHECK_CONTAINS(error("--gpu H100 --calibrate job.flags=-1"), "needs the time of a step");
  CHECK_CONTAINS(error("--cost F=1 --calibrate run.log"), "needs the --gpu");
  CHECK_CONTAINS(error("--gpu H100 --save-gpu x.json"), "saves what --calibrate finds");
  CHECK_CONTAINS(error("--gpu H100 --calibrate run.log --save-gpu run.log"), "run.log");
}

}  // namespace
}  // namespace pipevet::test
