// The program as a shell sees it.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tests/shell.h"

namespace pipevet::test {
namespace {

using nlohmann::json;

constexpr const char* swapped =
    "0F0,0F1,0SEND_F1,0SEND_F0,0RECV_B0,0B0,0RECV_B1,0B1,0REDUCE_GRAD\n"
    "1RECV_F0,1F0,1RECV_F1,1F1,1B0,1SEND_B0,1B1,1SEND_B1,1REDUCE_GRAD\n";

TEST_CASE("a block's findings and errors come with line and caret") {
  const Shell shell;
  const std::string head = "mesh tp = 2\ndims h = 4\nparam w: [h] grad_sum(tp)\n";
  shell.write("a.block", head + "loss sum(w)\n");
  CHECK(shell("pipevet check a.block --set tp=8").out ==
        "a.block:3:7: error[grad-scale]: the gradient of w is tp = 8 times too large\n"
        "  3 | param w: [h] grad_sum(tp)\n"
        "    |       ^\n"
        "  it is already complete on every tp rank, and grad_sum(tp) adds 8 copies\n"
        "1 error in a block on 8 ranks\n");
  CHECK(shell("pipevet check - --tp 4 --json < a.block").answer()["findings"].at(0)["factor"] == 4);
  CHECK(shell("pipevet check a.block --tp 1 --json").answer()["sizes"] ==
        json{{"all", true}, {"conditions", {"tp = 1"}}});

  shell.write("b.block", head + "loss sum(v)\n");
  const auto invalid = shell("pipevet check b.block");
  CHECK(invalid.status == 2);
  CHECK(invalid.err == "b.block:4:10: error: 'v' has no value here\n  4 | loss sum(v)\n    |          ^\n");

  shell.write("c.block", head + "loss fft(w)\n");
  CHECK(shell("pipevet check c.block").status == 3);
  CHECK(shell("pipevet check --schedule 1f1b --pp 1 --microbatches 2 --block c.block").status == 3);
  CHECK(shell("pipevet sim --schedule 1f1b --pp 1 --microbatches 2 --block a.block").status == 1);
  CHECK_CONTAINS(shell("pipevet sim a.block").err, "give this as --block");
}

TEST_CASE("a finding gives its place, the cause, the evidence and a hint") {
  const Shell shell;
  shell.write("schedule.csv", swapped);
  const auto result = shell("pipevet check schedule.csv");
  CHECK(result.status == 1);
  CHECK(result.out ==
        "schedule.csv:2:1: error[wrong-tensor]: stage 1 runs microbatch 0 on the activation of microbatch 1\n"
        "  rank 0, send 1 to rank 1:       0SEND_F1   (schedule.csv:1:3)\n"
        "  rank 1, receive 1 from rank 0:  1RECV_F0   (schedule.csv:2:1)\n"
        "  NCCL pairs them by order alone, so this trains on wrong data with no error.\n"
        "  It also misleads 1 other pass.\n"
        "  hint: post 0SEND_F0 before 0SEND_F1\n"
        "1 error in 26 steps on 2 ranks (runtime torch-lazy)\n");

  const json answer = shell("pipevet check - --json < schedule.csv").answer();
  CHECK(answer["verdict"] == "fault");
  CHECK(answer["steps"] == 26);
  const json& finding = answer["findings"].at(0);
  CHECK(finding["rule"] == "wrong-tensor");
  CHECK(finding["severity"] == "error");
  CHECK(finding["rank"] == 1);
  CHECK(finding["step"] == 2);
  CHECK(finding["line"] == 2);
}

TEST_CASE("sim gives time, bubble, memory and the critical path") {
  const Shell shell;
  const auto result = shell(
      "pipevet sim --schedule 1f1b --pp 2 --microbatches 3 --cost F=1 --cost B=3 --trace t.json --json");
  CHECK(result.status == 0);
  const json answer = result.answer();
  CHECK(answer["makespan"] == 16);
  CHECK(answer["bubble"] == 0.25);
  CHECK(answer["ranks"][0]["busy"] == 12);
  CHECK(answer["ranks"][0]["peak_activations"] == 2);
  CHECK(answer["critical_path"].back()["name"] == "0B2");
  CHECK(json::parse(read_file(shell.path("t.json"))).contains("traceEvents"));

  const std::string text = shell("pipevet sim --schedule 1f1b --pp 2 --microbatches 3").out;
  CHECK_CONTAINS(text, "makespan 12, bubble 25.0%");
  CHECK_FALSE(contains(text, "\x1b"));
}

TEST_CASE("a program that hangs has no makespan") {
  const json answer = Shell()(
                          "pipevet sim --schedule interleaved --pp 4 --microbatches 8 --runtime torch-eager "
                          "--set overlap_p2p_comm_warmup_flush=true --json")
                          .answer();
  CHECK(answer["findings"][0]["rule"] == "deadlock");
  CHECK_FALSE(answer.contains("makespan"));
}

TEST_CASE("a sweep's smallest failure is a command that fails when pasted") {
  const Shell shell;
  const auto result = shell(
      "pipevet check --schedule combined --pp 2..4 --microbatches 1..12 --runtime torch-eager "
      "--assert 'forward is None or forward.mb < 5' --json");
  CHECK(result.status == 1);
  const std::string command = result.answer()["sweep"]["command"];
  CHECK_CONTAINS(command, "--pp 2 --microbatches 6 --runtime torch-eager");
  CHECK(shell(command + " --json").answer()["findings"] == result.answer()["findings"]);
  CHECK(shell("pipevet check --schedule interleaved --pp 4 --microbatches 1..3").status == 3);
}

TEST_CASE("export writes even where there are findings, and tells of them on standard error") {
  const Shell shell;
  shell.write("in.csv", swapped);
  const auto result = shell("pipevet export in.csv --to comms-csv");
  CHECK(result.status == 1);
  CHECK(result.out == swapped);
  CHECK_CONTAINS(result.err, "error[wrong-tensor]");
  CHECK(shell("pipevet export in.csv --to comms-csv --json").answer()["output"] == swapped);
  CHECK(shell("pipevet export --schedule combined --pp 2 --microbatches 4 --to program | pipevet check -")
            .status == 0);
}

TEST_CASE("bad usage exits with 2 and a message, and with one JSON object if asked") {
  const Shell shell;
  shell.write("bad.csv", "0F0,0B0\n1F0,oops\n");
  shell.write("noted.json", "// saved with --to program\n{}");
  shell.write("fenced.json", "```json\n{}\n```");
  const std::string sized = " --schedule 1f1b --pp 2 --microbatches 2";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "pipevet --help"},
      {"frobnicate", "frobnicate"},
      {"check", "give a file"},
      {"check bad.csv", "bad.csv:2:2: error: 'oops' is not an action"},
      {"check absent.csv", "absent.csv: error: cannot open it"},
      {"check .", "cannot read it"},
      {"check /dev/zero", "not a text file"},
      {"check noted.json", "noted.json:1: error: JSON takes no comment"},
      {"check fenced.json", "no Markdown fence"},
      {"check bad.csv --pp 2", "a file has its own"},
      {"check --frob" + sized, "--frob"},
      {"check --set x" + sized, "KEY=VALUE"},
      {"check --layout ''" + sized, "needs a value"},
      {"check --runtime gloo" + sized, "no runtime 'gloo'"},
      {"check --lowering best" + sized, "best"},
      {"check --schedule 1f1b --pp 4..2 --microbatches 2", "is no range"},
      {"sim --schedule 1f1b --pp 2..4 --microbatches 2", "only `check`"},
      {"sim --trace no/t.json" + sized, "cannot write it"},
      {"sim bad.csv --trace bad.csv", "this is the input"},
      {"export --to yaml" + sized, "no format 'yaml'"},
  };
  for (const auto& [arguments, cause] : cases) {
    const auto result = shell("pipevet " + arguments);
    CHECK(result.status == 2);
    CHECK(result.out.empty());
    CHECK_CONTAINS(result.err, cause);
    CHECK(shell("pipevet " + arguments + " --json").answer()["verdict"] == "invalid");
  }
}

TEST_CASE("an endless pipe is refused") {
  const auto result = Shell()("yes 0F0 | pipevet check -");
  CHECK(result.status == 2);
  CHECK_CONTAINS(result.err, "too many bytes from a pipe");
}

TEST_CASE("a write that fails or is refused spoils no file") {
  const Shell shell;
  shell.write("kept", "old");
  const std::string command = "pipevet export --schedule 1f1b --pp 8 --microbatches 512 ";
  CHECK(shell(command + "--to comms-csv -o kept").status == 2);
  CHECK(shell("ulimit -f 8; " + command + "--to program -o kept").status == 2);
  CHECK(shell("pipevet export --schedule interleaved --pp 4 --microbatches 7 --to program -o kept").status ==
        1);
  CHECK(read_file(shell.path("kept")) == "old");
  CHECK(shell.size() == 1);
  CHECK(shell(command + "--to program >/dev/full").status == 2);
}

TEST_CASE("names from a file cannot drive the terminal") {
  const Shell shell;
  shell.write("p.json", program(0, 0, {R"(k: kernel a> {"name":"\u001b[2J"})"}));
  CHECK_CONTAINS(shell("pipevet check p.json").out, "?[2J reads buffer a");
}

TEST_CASE("every command has help with an example") {
  for (const std::string command : {"check", "sim", "export"}) {
    const auto result = Shell()("pipevet " + command + " --help");
    CHECK(result.status == 0);
    CHECK_CONTAINS(result.out, "pipevet " + command + " ");
    CHECK_CONTAINS(result.out, "Example:");
  }
}

}  // namespace
}  // namespace pipevet::test
