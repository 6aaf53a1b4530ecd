// Jobs, as a shell sees them.

#include "tests/schedules/job/jobs.h"
#include "tests/shell.h"

namespace pipevet::test {
namespace {

const std::string small_config =
    R"({"model_type": "qwen3_moe", "hidden_size": 2048, "intermediate_size": 6144, "num_attention_heads": 16, "num_key_value_heads": 4,
        "num_hidden_layers": 10, "vocab_size": 65536, "num_experts": 64, "num_experts_per_tok": 8, "moe_intermediate_size": 4096})";

TEST_CASE("check takes a script with no GPU, and sim asks for one") {
  const Shell shell;
  shell.write("train.sh", "#!/bin/bash\nPP=${PP:-2}\npython t.py " + dense_model +
                              "\\\n --pipeline-model-parallel-size $PP\n");
  const auto checked = shell("pipevet check train.sh --gpus 16");
  CHECK(checked.status == 0);
  CHECK_CONTAINS(checked.out,
                 "1f1b; tp 1, cp 1, pp 2, vp 1, ep 1, dp 8; 4 microbatches of 1\nassumed       PP unset");
  CHECK_CONTAINS(shell("pipevet check train.sh --gpus 24 --global-batch 8 --env PP=3").out,
                 "train.sh:4: error[config]: Megatron cannot split 8 layers");
  CHECK_CONTAINS(shell("pipevet sim train.sh").err, "give either --gpu");
  CHECK(shell("pipevet sim train.sh --cost F=1,B=2 --json").answer()["makespan"] == 27);
  CHECK_CONTAINS(shell("pipevet check train.sh --pp 4").err, "Megatron's own terms");
  CHECK_CONTAINS(shell("pipevet list -- --bf16").err, "takes no job");
  CHECK(shell("pipevet run train.sh --gpus 2 --global-batch 2").status == 0);
}

TEST_CASE("sim of a job gives time and memory by kind, also in the trace") {
  const Shell shell;
  const std::string command =
      "pipevet sim --gpu H100 {} -- " + dense_model + "--pipeline-model-parallel-size 2";
  const nlohmann::json answer = shell(fmt::format(fmt::runtime(command), "--json --trace t.json")).answer();
  CHECK(answer["job"]["microbatches"] == 8);
  CHECK(answer["step_s"].get<double>() * 1000 == doctest::Approx(answer["makespan"].get<double>()));
  double most = 0;
  const nlohmann::json trace = nlohmann::json::parse(read_file(shell.path("t.json")));
  for (const nlohmann::json& event : trace["traceEvents"]) {
    if (event["name"] != "GiB") continue;
    double total = 0;
    for (const nlohmann::json& kind : event["args"]) total += kind.get<double>();
    most = std::max(most, total);
  }
  CHECK(most == doctest::Approx(answer["peak_gib"].get<double>()).epsilon(1e-3));
  CHECK(answer["ranks"][0]["memory_gib"]["activations"] > answer["ranks"][1]["memory_gib"]["activations"]);
  CHECK_CONTAINS(shell(fmt::format(fmt::runtime(command), "")).out,
                 "weights  gradients  optimizer  activations  workspace  peak GiB");
}

TEST_CASE("a log's own figures stand beside the prediction, until the job is changed") {
  const Shell shell;
  std::string log = "---- arguments ----\n";
  const Arguments arguments = arguments_from(dense_model);
  for (const auto& [name, argument] : arguments.all()) {
    log += fmt::format("  {} .... {}\n", name, argument.value);
  }
  shell.write("train.log", log +
                               "---- end of arguments ----\nelapsed time per iteration (ms): 900.0 "
                               "|\nelapsed time per iteration (ms): 250.0 |\n");
  CHECK_CONTAINS(shell("pipevet sim train.log --gpu H100 --gpus 8").out, "; measured 0.25 s, so ");
  CHECK(!shell("pipevet sim train.log --gpu H100 --gpus 16 --json").answer().contains("measured"));
}

TEST_CASE("compare puts a job beside its variants") {
  const Shell shell;
  const std::string command = fmt::format(
      "pipevet compare '{}' --gpu H100 --global-batch 256 --with=--overlap-moe-expert-parallel-comm ",
      in_repository("examples/jobs/qwen3-235b.sh").string());
  const nlohmann::json jobs = shell(command + "--json").answer()["jobs"];
  CHECK(jobs[1]["job"]["schedule"] == "combined");
  CHECK(jobs[1]["step_s"] < jobs[0]["step_s"]);
  const auto refused = shell(command + "--with='--pipeline-model-parallel-layout Et|(ttt|)*30tL'");
  CHECK(refused.status == 1);
  CHECK_CONTAINS(refused.out, "the layout has 92 decoder layers, and the model 94");
  CHECK_CONTAINS(refused.out, "\n3 fault ");
}

TEST_CASE("a plan's flags give the figures that it shows") {
  const Shell shell;
  shell.write("config.json", small_config);
  const std::string job = "config.json --gpu H100 --gpus 16 --global-batch 32 --seq 4096 --json";
  const nlohmann::json answer = shell("pipevet plan " + job).answer();
  REQUIRE(answer["plans"].size() == 8);
  double before = 0;
  for (const nlohmann::json& plan : answer["plans"]) {
    const std::string flags =
        fmt::format("{} {}", answer["model_flags"].get<std::string>(), plan["flags"].get<std::string>());
    const nlohmann::json simulated = shell("pipevet sim --gpu H100 --gpus 16 --json -- " + flags).answer();
    CHECK(simulated["verdict"] == "ok");
    CHECK(simulated["step_s"] == plan["step_s"]);
    CHECK(simulated["peak_gib"] == plan["peak_gib"]);
    CHECK(std::exchange(before, plan["step_s"]) <= plan["step_s"]);
  }
  const nlohmann::json pinned =
      shell("pipevet plan " + job +
            " -- --pipeline-model-parallel-size 4 --no-overlap-moe-expert-parallel-comm")
          .answer();
  REQUIRE(!pinned["plans"].empty());
  for (const nlohmann::json& plan : pinned["plans"]) {
    CHECK((plan["pp"] == 4 && plan["schedule"] != "combined"));
  }
}

TEST_CASE("plan says why nothing fits") {
  const Shell shell;
  shell.write("config.json", small_config);
  const auto result = shell("pipevet plan config.json --gpu H100 --gpus 1 --global-batch 32 --seq 4096");
  CHECK(result.status == 1);
  CHECK_CONTAINS(result.out, "need more than 72.6 GiB");
  CHECK_CONTAINS(result.out, "error[out-of-memory]: nothing fits: the leanest layout needs");
  CHECK_CONTAINS(shell("pipevet plan config.json --gpu H100 --gpus 2 --seq 4096").err,
                 "give --global-batch N");
}

}  // namespace
}  // namespace pipevet::test
