#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "schedules/formats/source.h"
#include "schedules/ir/built_program.h"

/// The commands, each a function from a typed request to a typed result. The command line, the Python package
/// and the installed library all fill these requests. Every function throws InvalidInput for a bad one.
/// Nothing here is installed; `pipevet::api`, in pipevet.h, is the part that is.
namespace pipevet::app {

/// The layers, the mesh and the blocks that a schedule's passes are given.
struct ModelOptions {
  std::optional<Id> layers{};
  std::optional<std::string> layout{};  ///< The layers of each stage, in Megatron's notation.
  std::optional<Id> tp{};
  std::optional<Id> cp{};
  std::optional<Id> ep{};
  std::optional<Id> dp{};
  bool expand = false;                ///< Whether every rank of the mesh is written out.
  std::vector<std::string> blocks{};  ///< The paths of one block for all stages, or of three.

  bool operator==(const ModelOptions&) const = default;
};

/// What a job's file does not say, or what is to differ from it.
struct JobOptions {
  std::optional<std::string> gpu{};  ///< The name of a built-in GPU, or the path of a file.
  std::optional<Id> gpus{};
  std::optional<Id> global_batch{};          ///< Sequences in one step.
  std::optional<Id> seq{};                   ///< Tokens in a sequence.
  std::map<std::string, std::string> env{};  ///< A script's variables. `1` is its first argument.
  Id launch = 0;                             ///< Which of a script's launches, from 1; 0 for its only one.
  std::vector<std::string>
      megatron_flags{};  ///< Megatron's flags, and the framework's own overrides, which override the file.
  std::vector<std::string>
      words{};  ///< What follows the file: a model's config, a script's arguments, or overrides.
  std::optional<std::string> model{};    ///< The path of the model's config.json, or of its folder.
  std::optional<std::string> lengths{};  ///< The path of a file with the lengths of a step's sequences.
  /// Runs on the same cluster to calibrate the GPU by: each a Megatron log, or a job's file and `=SECONDS`.
  std::vector<std::string> calibrations{};

  bool operator==(const JobOptions&) const = default;
};

/// A framework's option under the framework's own name, or a size of a block, and its value.
using Setting = std::pair<std::string, std::string>;

/// What a command is to work on. It holds all that the user gave, so that `load` can refuse what does not
/// fit.
struct InputRequest {
  std::optional<std::string> file{};  ///< A path, or `-` for standard input.
  std::optional<Format> format{};     ///< The file's format, in place of the detected one.

  std::optional<std::string> schedule{};  ///< The name of a built-in schedule.
  std::optional<Id> pp{};
  std::optional<Id> vp{};
  std::optional<Id> microbatches{};

  ModelOptions model{};
  std::vector<Setting> settings{};  ///< A later setting overrides an earlier one.
  std::optional<Lowering> lowering{};
  JobOptions job{};
  Releases releases{};  ///< The releases to judge under, in place of those that a file records.
  bool unroll = false;  ///< Whether the user wants every microbatch simulated.
  /// Whether the caller only verifies and times, and so can do with a program that is shortened.
  bool needs_no_program = false;

  bool shortens() const { return needs_no_program && !unroll; }
  bool has_sizes() const { return pp || vp || microbatches; }
  bool has_job_options() const { return job != JobOptions(); }
  bool operator==(const InputRequest&) const = default;
};

}  // namespace pipevet::app
