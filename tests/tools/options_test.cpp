// Every option of every command, with every kind of input, takes effect, is refused, or gets `ignored-input`.
// The options come from the commands' own help, so a new one fails here until it has a sample.

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "schedules/base/text.h"
#include "tests/shell.h"
#include "tests/tools/small_job.h"

namespace pipevet::test {
namespace {

/// Flags in the order of a command line: each flag with its value, if it has one.
using FlagList = std::vector<std::pair<std::string, std::string>>;

struct InputSample {
  std::string name;
  std::string file;
  FlagList flags{};
  std::string megatron_flags{};
  bool has_mesh = false;
};

const FlagList size_flags{{"--pp", "2"}, {"--microbatches", "4"}};
const std::vector<InputSample> input_samples{
    {"an order", "", {{"--schedule", "looped-bfs"}, size_flags[0], size_flags[1]}},
    {"a whole schedule", "", {{"--schedule", "interleaved"}, size_flags[0], size_flags[1]}},
    {"a sweep", "", {{"--schedule", "looped-bfs"}, size_flags[0], {"--microbatches", "3..4"}}},
    {"sizes alone", "", size_flags},
    {"a CSV", "order.csv"},
    {"a program", "program.json"},
    {"a block", "mlp.block", {{"--set", "scale_grads=false"}, {"--microbatches", "2"}}},
    {"a script", "train.sh", {{"--gpu", "H100"}}, "", true},
    {"a log", "train.log", {{"--gpu", "H100"}}, "", true},
    {"a config",
     "config.json",
     {{"--gpu", "H100"}, {"--gpus", "2"}, {"--global-batch", "4"}, {"--seq", "128"}},
     "--pipeline-model-parallel-size 2"},
    {"flags alone", "", {{"--gpu", "H100"}}, small_job, true},
    {"a trace", "trace.json"},
};

struct OptionSample {
  /// Each must show an effect. Every value differs from the default, and from that of any input.
  std::vector<std::string> values;
  FlagList context{};  ///< Flags without which it has nothing to act on.
};

const std::map<std::string, OptionSample> option_samples{
    {"--", {{"--global-batch-size 16"}}},
    {"--assert", {{"'rank < 0'"}}},
    {"--backend", {{"nccl"}, {{"--dtype", "f64"}}}},
    {"--block", {{"faulty.block"}}},
    {"--calibrate", {{"train.log=0.05"}}},
    {"--cost", {{"F=3"}}},
    {"--cp", {{"4"}}},
    {"--dp", {{"4"}}},
    {"--dtype", {{"f32"}}},
    {"--effort", {{"0.01"}, {{"--max-activations", "3"}, {"--vp", "2"}, {"--cost", "F=7,I=5,W=3,p2p=2"}}}},
    {"--env", {{"BATCH=16", "UNREAD=1"}}},
    {"--ep", {{"2"}}},
    {"--expand", {{""}}},
    {"--force", {{""}, {{"--assert", "'rank < 0'"}}}},
    {"--format", {{"log"}}},
    {"--global-batch", {{"16"}}},
    {"--gpu", {{"tiny-gpu.json"}}},
    {"--gpus", {{"8"}}},
    {"--hidden", {{"8"}}},
    {"--html", {{"out"}}},
    {"--iterations", {{"2"}}},
    {"--json", {{""}}},
    {"--launch", {{"2"}}},
    {"--layers", {{"8"}}},
    {"--layout", {{"'Et|t|t|tL'"}}},
    {"--lengths", {{"lengths.txt"}}},
    {"--lowering", {{"ideal"}}},
    {"--max-activations", {{"1"}}},
    {"--megatron", {{"0.21"}}},
    {"--microbatches", {{"6"}}},
    {"--model", {{"config.json"}}},
    {"--nproc", {{"2"}}},
    {"--output", {{"out"}}},
    {"--placement", {{"v"}}},
    {"--pp", {{"4"}}},
    {"--runtime", {{"torch-eager,blocking"}}},
    {"--save-gpu", {{"out"}, {{"--calibrate", "train.log=0.05"}}}},
    {"--schedule", {{"zbv"}}},
    {"--seed",
     {{"1"},
      {{"--max-activations", "3"}, {"--vp", "2"}, {"--cost", "F=7,I=5,W=3,p2p=2"}, {"--effort", "0.01"}}}},
    {"--seq", {{"64"}}},
    {"--set", {{"pp=4", "num_microbatches=6", "tp=4", "sequence_parallel=true", "no_such_option=1"}}},
    {"--svg", {{"out"}}},
    {"--tokens", {{"4"}}},
    {"--torch", {{"2.16"}}},
    {"--tp", {{"4"}}},
    {"--to", {{"order-csv"}}},
    {"--trace", {{"out"}}},
    {"--vp", {{"3"}}},
    {"--with", {{"'--seq-length 64'"}}},
    {"--work", {{"replay"}}},
};

void write_inputs(const Shell& shell) {
  shell.write("train.log", small_log);
  shell.write("train.sh", "python pretrain_gpt.py " + small_job + " --global-batch-size ${BATCH:-8}\n");
  shell.write("config.json", R"({"model_type": "llama", "hidden_size": 256, "intermediate_size": 512,
                                 "num_attention_heads": 4, "num_hidden_layers": 4, "vocab_size": 1024})");
  shell.write("lengths.txt", "9\n9\n9\n9\n9\n9\n9\n9\n");
  shell.write("tiny-gpu.json", R"({"like": "H100", "memory_gib": 4, "tflops": 1})");
  shell.write("mlp.block", read_file(in_repository("examples/blocks/mlp.block")));
  shell.write("faulty.block", read_file(in_repository("examples/faults/sp-norm-grad.block")));
  shell(
      "s='--schedule looped-bfs --pp 2 --microbatches 4'\n"
      "pipevet export $s --to order-csv -o order.csv; pipevet export $s --to program -o program.json\n"
      "pipevet sim $s --cost p2p=0.5 --trace trace.json");
}

/// The long flags in a command's help, and `--` if it takes a job.
std::set<std::string> flags_in_help(const Shell& shell, const std::string& command) {
  const std::string listed =
      shell("pipevet " + command + R"( --help | sed -nE 's/^  (-.,)?(--[a-z-]+).*/\2/p')").out;
  std::set<std::string> flags;
  for (const std::string_view flag : split(trim(listed), '\n')) flags.emplace(flag);
  if (flags.contains("--gpu")) flags.insert("--");
  return flags;
}

/// What a user can see of a command, without the times that differ from one run to the next.
struct Effect {
  int status = 0;
  std::string output{};
};

/// Flags that bring out effects which a plain report does not show.
const std::vector<FlagList> lenses{
    {}, {{"--json", ""}}, {{"--assert", "'rank < 0'"}}, {{"--cost", "p2p=1,attn.F=4,collective=1"}}};

class Trial {
 public:
  Trial(const Shell& shell, std::string command, InputSample input)
      : shell_(shell), command_(std::move(command)), input_(std::move(input)) {}

  const Effect& effect_of(const FlagList& more) {
    const std::string line = line_with(more);
    if (!effects_.contains(line)) {
      const auto result = shell_(fmt::format(
          "rm -f out; {} >text; status=$?; ls out\n"
          R"(sed -E 's/^step [^ ]+ ms//; s/run took .*//; s/"step_s":[^,]*,"clock_error_s"//' text; exit $status)",
          line));
      effects_[line] = {result.status, result.out + result.err};
    }
    return effects_.at(line);
  }

  /// A refusal and a warning both change the output.
  bool shows(const FlagList& context, const std::string& flag, const std::string& value) {
    return std::ranges::any_of(lenses, [&](FlagList flags) {
      flags.insert(flags.end(), context.begin(), context.end());
      const Effect& before = effect_of(flags);
      flags.emplace_back(flag, value);
      return effect_of(flags).output != before.output;
    });
  }

 private:
  std::string line_with(const FlagList& more) const {
    InputSample input = input_;
    for (const auto& given : more) {
      if (given.first == "--") {
        input.megatron_flags += " " + given.second;
        continue;
      }
      std::erase_if(input.flags,
                    [&](const auto& old) { return old.first == given.first && old.first != "--set"; });
      input.flags.push_back(given);
    }
    std::string line = fmt::format("pipevet {} {}", command_, input.file);
    for (const auto& [flag, value] : input.flags) line += fmt::format(" {} {}", flag, value);
    return line + " -- " + input.megatron_flags;
  }

  const Shell& shell_;
  std::string command_;
  InputSample input_;
  std::map<std::string, Effect> effects_;
};

bool is_no_change(const std::string& command, const InputSample& input, const std::string& flag) {
  if (flag == "--format") return input.name == "a log";  // The sample names a log's own format.
  // A job's mesh has the same verdict and times when it is written out, so only a list of ranks differs.
  return flag == "--expand" && input.has_mesh && command != "sim" && command != "export";
}

void check_every_option(const std::string& command, const FlagList& required = {}) {
  const Shell shell;
  write_inputs(shell);
  std::set<std::string> flags = flags_in_help(shell, command);
  // A timeout shows only in a run that hangs, unrolling only in a long program, and --each only with several
  // files. All have tests of their own.
  for (const char* exempt : {"--help", "--timeout", "--unroll", "--each"}) flags.erase(exempt);
  std::set<std::string> never_accepted = flags;

  for (InputSample input : input_samples) {
    input.flags.insert(input.flags.end(), required.begin(), required.end());
    Trial trial(shell, command, input);
    const Effect& plain = trial.effect_of({});
    if (plain.status == 2) continue;
    REQUIRE_MESSAGE(!contains(plain.output, "ignored-input"), input.name, ": ", plain.output);
    for (const std::string& flag : flags) {
      REQUIRE_MESSAGE(option_samples.contains(flag), flag, " has no sample");
      const OptionSample& sample = option_samples.at(flag);
      if (is_no_change(command, input, flag)) continue;
      if (flag == "--save-gpu" && trial.effect_of(sample.context).status == 2)
        continue;  // Nothing is calibrated.
      for (const std::string& value : sample.values) {
        CHECK_MESSAGE(trial.shows(sample.context, flag, value),
                      fmt::format("`{}` of {} ignores {} {}", command, input.name, flag, value));
        FlagList given = sample.context;
        given.emplace_back(flag, value);
        if (trial.effect_of(given).status != 2) never_accepted.erase(flag);
      }
    }
  }
  // The samples of these are refused by design: they need a GPU, a second launch or another file.
  for (const char* flag : {"--backend", "--nproc", "--launch", "--format"}) never_accepted.erase(flag);
  CHECK_MESSAGE(never_accepted.empty(),
                fmt::format("`{}` always refuses {}", command, fmt::join(never_accepted, " ")));
}

TEST_CASE("check ignores no option") { check_every_option("check"); }
TEST_CASE("sim ignores no option") { check_every_option("sim"); }
TEST_CASE("export ignores no option") { check_every_option("export", {{"--to", "program"}}); }
TEST_CASE("compare ignores no option") { check_every_option("compare"); }
TEST_CASE("plan ignores no option") { check_every_option("plan"); }
TEST_CASE("search ignores no option") { check_every_option("search"); }
TEST_CASE("run ignores no option") {
  check_every_option("run", {{"--iterations", "1"}, {"--tokens", "2"}, {"--hidden", "4"}});
}

TEST_CASE("every command with options is tried") {
  // The one option of `diagnose` is tried with its dumps, in tests/traces/hangs.
  CHECK(Shell()(R"(pipevet --help | sed -nE 's/^  ([a-z]+)  .*/\1/p' | xargs)").out ==
        "check sim compare search plan run diagnose export list completion\n");
}

TEST_CASE("a run that hangs waits as long as it is told to") {
  CHECK_CONTAINS(
      Shell()("pipevet run --force --timeout 0.05 " + in_repository("examples/hang.csv").string()).out,
      "nothing has ended for 0.05 s");
}

TEST_CASE("a value that another option overrides is named") {
  const Shell shell;
  CHECK_CONTAINS(shell("pipevet check --schedule 1f1b --pp 2 --microbatches 4 --set num_microbatches=8").out,
                 "the value '4' of microbatches is ignored");
  CHECK_CONTAINS(shell("pipevet check --seq 64 -- " + small_job).out,
                 "--seq is ignored, because --seq-length");
  CHECK_FALSE(
      contains(shell("pipevet compare --schedule 1f1b:pp=4,zbv --pp 2 --microbatches 4").out, "ignored"));
}

TEST_CASE("--format names a file's format in place of the detected one") {
  const Shell shell;
  shell.write("train", "python pretrain_gpt.py " + small_job + " | grep 'elapsed time per iteration'\n");
  CHECK(shell("pipevet check train").status == 2);
  CHECK(shell("pipevet check train --format script").status == 0);
}

}  // namespace
}  // namespace pipevet::test
