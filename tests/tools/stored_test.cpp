// Files that must always open, and inputs that once broke a parser.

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
           {"plan --gpu H10 -- --num-layers 2", "H100"}}) {
    CHECK_CONTAINS(shell("pipevet " + words).err, "did you mean " + guess + "?");
  }
}

}  // namespace
}  // namespace pipevet::test
