// What users hand the program: files that must always open, odd ones, and mistyped names.

#include "schedules/formats/formats.h"
#include "tests/shell.h"
#include "tools/fuzz/targets.h"

namespace pipevet::test {
namespace {

TEST_CASE("version 1 of each stored format opens, and means what it did") {
  const Shell shell;
  const auto answer = [&](std::string_view words) {
    return shell(fmt::format("cd '{}'; pipevet {} --json", in_repository("tests/fixtures/version-1").string(),
                             words))
        .answer();
  };
  const nlohmann::json program = answer("sim program.json");
  CHECK(program["findings"].empty());
  CHECK(program["steps"] == 838);
  CHECK(program["makespan"] == 23);
  CHECK(answer("sim order.csv")["makespan"] == 26);
  CHECK(answer("sim comms.csv")["makespan"] == 26);
  CHECK(answer("check captured.json")["verdict"] == "undecided");
  CHECK(answer("check captured.json")["findings"][0]["line"] == 5);
  CHECK(answer("check mlp.block")["verdict"] == "ok");
  CHECK(answer("compare trace.json")["measured"]["makespan"] == 10);
  CHECK(answer("sim --schedule 1f1b --pp 2 --microbatches 2 --lowering ideal --cost costs.txt")["makespan"] ==
        10);
  CHECK(answer("sim ../../../examples/jobs/qwen3-235b.sh --gpu gpu.json")["step_s"].is_number());
}

TEST_CASE("what release 0.2.0 added to the stored formats still opens") {
  const Shell shell;
  const auto answer = [&](std::string_view words) {
    return shell(fmt::format("cd '{}'; pipevet {} --json",
                             in_repository("tests/fixtures/release-0.2.0").string(), words))
        .answer();
  };
  const nlohmann::json captured = answer("check captured.json");
  CHECK(captured["torch"] == "2.16");
  CHECK(captured["findings"][0]["rule"] == "grad-scale");
  CHECK(captured["findings"][0]["factor"] == 2);
  CHECK(answer("sim waits.csv --torch 2.16")["makespan"] == 26);
  CHECK(answer("sim --schedule 1f1b --pp 2 --microbatches 5 --lowering ideal --cost costs.txt")["makespan"] ==
        23);
  const nlohmann::json job = answer("sim job.flags --gpus 2 --gpu gpu.json --lengths lengths.txt");
  CHECK(job["findings"].empty());
  CHECK(job["error_band"]["step_s"] == 0.134);
  CHECK_CONTAINS(job["job"]["assumed"].dump(), "5480 tokens");
}

TEST_CASE("a fuzzer's input is read or refused") {
  int inputs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(in_repository("tests/fixtures/fuzz"))) {
    const std::string name = entry.path().filename();
    CAPTURE(name);
    const auto target =
        std::ranges::find(fuzz::targets(), name.substr(0, name.find('-')), &fuzz::Target::name);
    REQUIRE(target != fuzz::targets().end());
    const std::string outcome = refusal([&] { target->run(read_file(entry.path())); });
    if (name.ends_with("-seed")) CHECK(outcome == "accepted");
    ++inputs;
  }
  CHECK(inputs >= 7);
}

TEST_CASE("a comment with flags does not make a CSV a script, and any colour code leaves a log as it is") {
  const Shell shell;
  shell.write("my order é.csv", "# made with --num-layers 8\n0F0,0B0\n");
  CHECK(shell("pipevet check 'my order é.csv'").status == 0);
  CHECK(plain_text({"\x1b[38:5:7m4\x1b(B\x1b[m\r\n", ""}) == "4\n");
}

TEST_CASE("a million faults are counted, and the first few are told") {
  std::string cells = "0B0";
  for (int i = 0; i < 1'000'000; ++i) cells.insert(cells.size() - 3, "0F0,");
  const Outcome outcome = run(cells);
  CHECK(outcome.error_count >= 999'999);
  CHECK(outcome.findings.size() < 20);
}

TEST_CASE("a name that is nearly right gets its correction") {
  const Shell shell;
  const std::string sizes = " --pp 2 --microbatches 4";
  for (const auto& [words, guess] : std::initializer_list<std::pair<std::string, std::string>>{
           {"chek", "check"},
           {"sim --schedule zbv --pp 2 --microbatchs 4", "--microbatches"},
           {"sim --schedule Interleved" + sizes, "interleaved"},
           {"sim --schedule zbv --set defer_pp_rcv=1" + sizes, "defer_pp_recv"},
           {"sim --schedule zbv --runtime torch_eager" + sizes, "torch-eager"},
           {"run --schedule zbv --backend ncl" + sizes, "nccl"},
           {"export --schedule zbv --to comm-csv" + sizes, "comms-csv"},
           {"sim --schedule zbv --cost P2P=1" + sizes, "p2p"},
           {"sim --schedule zbv --assert foward" + sizes, "forward"},
           {"plan --gpu H10 -- --num-layers 2", "H100"}}) {
    CHECK_CONTAINS(shell("pipevet " + words).err, "did you mean " + guess + "?");
  }
}

}  // namespace
}  // namespace pipevet::test
