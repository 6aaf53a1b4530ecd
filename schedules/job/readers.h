#pragma once

#include <optional>

#include "schedules/base/finding.h"
#include "schedules/formats/config.h"
#include "schedules/formats/files.h"
#include "schedules/formats/formats.h"
#include "schedules/job/megatron/arguments.h"
#include "schedules/job/shell/variables.h"

/// The files in which users already have their jobs. Every reader throws InvalidInput.
namespace pipevet {

/// What a log says of its own run.
struct Measured {
  std::optional<double> step_s{};    ///< The median time of an iteration after the first, in seconds.
  std::optional<double> peak_gib{};  ///< The most memory that any rank reports as allocated, in GiB.
};

/// What a job's file says.
struct JobFile {
  megatron::Arguments arguments{};
  Measured measured{};
  std::vector<Finding> findings{};
  std::vector<std::string> assumed{};  ///< What the file leaves open, and what is taken for it.
  bool is_model = false;               ///< The file describes a model, and no launch of it.
  Releases releases{};                 ///< The releases that a log names.
  std::string model_name{};            ///< The folder, or the name on the Hub, of the model or its tokenizer.
  bool needs_config = false;           ///< The job takes its model from that model's config.
  Config model_overrides{};            ///< What the job changes in that config.
  /// The user's flags that are still to be laid over the arguments, if the trainer has taken its own from
  /// them.
  std::optional<megatron::Arguments> flags_left{};
  std::vector<std::string> parameters{};  ///< The names of a script's arguments, if it was given none.
};

/// What a job's file cannot say for itself.
struct ScriptInput {
  shell::Environment variables{};
  Id launch = 0;  ///< Which of the script's launches to read, from 1; 0 if it must have only one.
  std::vector<std::string> overrides{};  ///< Changes in the framework's own notation, such as `a.b=1`.
  megatron::Arguments flags{};           ///< The flags after `--`, among which a trainer may find its own.
  std::vector<std::string> words{};    ///< A script's arguments; or further files of settings, and overrides.
  std::optional<std::string> model{};  ///< The path of the model's config.json.
};

inline constexpr std::string_view no_job_message =
    "this is no launch script, YAML or TOML file, Megatron log or Hugging Face config.json";

/// How to get the settings of a recipe that is Python code.
inline constexpr std::string_view python_advice =
    "Give the settings that it makes: the log of a run, if that starts with Megatron's `arguments`, as under "
    "Megatron-LM, slime and miles; under Megatron Bridge, a checkpoint's run_config.yaml or the file that "
    "`config.to_yaml(PATH)` writes; under torchtitan, the sizes that its print_config shows, in a TOML file "
    "like "
    "pipevet's examples/jobs/torchtitan.toml";

/// Reads a script, a file of settings, a log or a config.json, whichever the source is, with its model.
JobFile read_job(const Source& source, Files& files, const ScriptInput& input = {});

/// A Hugging Face config.json, with the settings that are usual for training such a model.
JobFile read_config(const Source& source);
/// Completes a job's model from the config.json at `path`, or without one, from that of the model it names.
void add_model_config(JobFile& job, std::optional<std::string> path, const std::string& job_file,
                      Files& files);
/// The settings of a YAML or TOML file, of whichever framework they are. `file` is its name in messages.
JobFile read_settings(Config config, const std::string& file, Files& files, const ScriptInput& input);
/// A log that has the arguments which Megatron prints as it starts. Of several runs, the last is read.
JobFile read_log(const Source& source);
/// A shell script, or a file of flags alone. It is never run. The scripts that it names are read through
/// `files`.
JobFile read_script(const Source& source, Files& files, const ScriptInput& input);

}  // namespace pipevet
