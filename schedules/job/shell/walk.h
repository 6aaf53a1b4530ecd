#pragma once

#include <functional>
#include <set>

#include "schedules/formats/files.h"
#include "schedules/formats/formats.h"
#include "schedules/job/shell/variables.h"

namespace pipevet::shell {

/// A script that is handed to `sbatch`.
struct Submission {
  std::string text;
  Fields options{};  ///< The options on sbatch's command line.
};

/// A program that the script may start.
struct Call {
  Fields words;
  std::string file;
  Id line = 0;
  Environment exported{};  ///< The variables that the program gets from the script.
  Fields wrappers{};       ///< The words that started the shells around the call, as in `srun -N 2 bash -c`.
  std::optional<Submission> submission{};  ///< The innermost `sbatch` around the call.
};

/// What following a script has found.
struct Walk {
  std::vector<Call> calls{};
  std::vector<Doubt> doubts{};        ///< The doubts to which the marks in `calls` refer.
  std::set<std::string> consulted{};  ///< The variables that the script read before anyone had set them.
  std::vector<std::string> unread{};  ///< The scripts that it sources or runs, and that are not here.
  Id exit_line = 0;                   ///< The line on which the script surely exits, or 0.
  Id unknown_code = none;             ///< The doubt of the first code that may have set any variable.
  std::uint64_t effort = 0;           ///< The work done, in the units of limits::script_work.
};

struct WalkOptions {
  Environment given{};              ///< The variables and arguments with which the script starts.
  std::set<std::string> unknown{};  ///< The variables that start as unknown.
  /// Whether to keep the call that has these words.
  std::function<bool(const Fields&)> wanted{};
  /// The variables that Slurm sets for a submitted script.
  std::function<Environment(const Submission&)> slurm_variables{};
};

/// Follows a script and those that it names, on both sides of any condition that cannot be decided.
/// It reads regular files, through `files`, and has no other effect. Throws InvalidInput.
Walk walk(const Source& script, Files& files, const WalkOptions& options);

}  // namespace pipevet::shell
