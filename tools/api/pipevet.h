#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

/// The installed library. What this header declares keeps working in every later release.
namespace pipevet::api {

/// Further words of the command line, such as {"--cost", "F=1,B=2"}.
using Flags = std::vector<std::string>;

/// What any call throws for bad options, or for input that is unreadable or past a limit.
class InvalidInput : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

enum class Verdict : std::uint8_t { ok = 0, fault = 1, undecided = 3 };

struct Finding {
  std::string rule;      ///< The rule's name, such as `deadlock`.
  bool is_error = true;  ///< False for a warning.
  std::string message;
  std::optional<unsigned> rank;
};

struct Report {
  Verdict verdict = Verdict::undecided;
  std::vector<Finding> findings;
  std::optional<double> makespan;  ///< The time of the step, from `simulate`, unless the program hangs.
  std::string text;                ///< What the command prints.
  std::string json;                ///< What the command prints with --json.
};

/// A built-in schedule, such as {"interleaved", 4, 8}.
struct BuiltIn {
  std::string name;
  unsigned pp = 1;
  unsigned microbatches = 1;
  std::optional<unsigned> vp{};  ///< The chunks on each rank. By default, the schedule's own number.
};

/// A file with a program, a PyTorch CSV, a block or a job.
struct File {
  std::string path;
  std::optional<std::string> text{};  ///< The content to use in place of reading `path`.
};

/// The layers and the mesh that a schedule or a block is given.
struct Model {
  std::optional<unsigned> layers{};
  std::optional<unsigned> tp{};
  std::optional<unsigned> cp{};
  std::optional<unsigned> ep{};
  std::optional<unsigned> dp{};
  std::vector<std::string> blocks{};  ///< The paths of one block for all stages, or of three.
};

/// What a job's file does not say, or what is to differ from it.
struct Job {
  std::optional<std::string> gpu{};  ///< The name of a built-in GPU, such as `H100`, or the path of a file.
  std::optional<unsigned> gpus{};
  std::optional<unsigned> global_batch{};    ///< Sequences in one step.
  std::optional<unsigned> seq{};             ///< Tokens in a sequence.
  std::map<std::string, std::string> env{};  ///< A launch script's variables.
  Flags megatron_flags{};                    ///< Words of Megatron's command line, which override the file.
  std::vector<std::string> words{};          ///< A launch script's arguments, or overrides such as `a.b=1`.
  std::optional<std::string> model{};        ///< The path of the model's config.json, or of its folder.
  std::optional<std::string> lengths{};      ///< The path of a file with the lengths of a step's sequences.
  std::vector<std::string> calibrate{};  ///< The paths of logs from the same cluster, as for `--calibrate`.
};

/// What to verify or time, and what to hold it against.
struct Request {
  std::variant<BuiltIn, File> input;
  Model model{};
  Job job{};
  std::map<std::string, std::string> settings{};  ///< The framework's options, or the sizes of a block.
  std::optional<std::string> runtime{};           ///< A runtime's name, such as `torch-eager`.
  std::vector<std::string> assertions{};          ///< Expressions that must hold on every compute step.
  std::optional<std::string> torch{};             ///< The release of PyTorch to judge under, such as `2.16`.
  std::optional<std::string> megatron{};  ///< The release of Megatron-Core to judge under, such as `0.21`.
};

/// A report with figures, which are absent if the program hangs.
struct Simulation : Report {
  std::optional<double> bubble;    ///< Idle time over all time.
  std::optional<double> step_s;    ///< The predicted step time of a job on a GPU, in seconds.
  std::optional<double> peak_gib;  ///< The predicted memory of a job's fullest GPU, in GiB.
};

/// Verifies an input, as `pipevet check` does.
Report check(const Request& request);
/// Verifies and times an input, as `pipevet sim` does, under costs such as {{"F", 1}, {"B", 2}}.
Simulation simulate(const Request& request, const std::map<std::string, double>& costs = {});

/// An input that is loaded once, for calls that take the words of a command line. Copies share it, and so may
/// threads.
class Program {
 public:
  /// Builds a built-in schedule.
  static Program schedule(const std::string& name, unsigned pp, unsigned microbatches, Flags flags = {});
  /// Reads a program, a PyTorch CSV, a block or a job.
  static Program load(const std::string& path, Flags flags = {});
  /// Reads a program, a PyTorch CSV, a block or a job from its text.
  static Program parse(std::string text, Flags flags = {});

  /// Verifies the input, with any flags of `pipevet check` on top of those that it was loaded with.
  Report check(const Flags& flags = {}) const;
  /// Verifies and times the input, with any flags of `pipevet sim` on top of those that it was loaded with.
  Report simulate(const Flags& flags = {}) const;

 private:
  struct __attribute__((visibility("hidden"))) State;
  explicit Program(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace pipevet::api

#pragma GCC visibility pop
