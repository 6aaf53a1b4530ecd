#pragma once

#include "tools/api/compare.h"
#include "tools/api/run.h"
#include "tools/api/search.h"
#include "tools/report/views.h"

/// The command line: it turns words into the requests of tools/api, and prints what comes back.
namespace pipevet::cli {

/// What the flags of any command say.
struct CommandLine {
  std::vector<std::string> words;  ///< All that follows the program's name.
  app::InputRequest input;
  std::vector<Range> ranges;  ///< The sizes and settings that were given as ranges.
  app::CheckOptions checks;
  std::vector<std::string> costs;  ///< Lists of costs, or the paths of files with such lists.

  app::RunOptions run;
  app::SearchOptions search;
  std::vector<std::string> compared_files;
  std::vector<app::NamedSchedule> compared_schedules;
  std::vector<app::JobVariant> variants;
  std::vector<std::string> diagnosed_paths;

  report::Views views;
  ExportFormat export_format = ExportFormat::program;
  std::string output;     ///< The path after `-o`, or empty.
  std::string saved_gpu;  ///< The path after `--save-gpu`, or empty.
  bool json = false;
  bool each = false;  ///< Whether every word that is no flag is a file to check.
};

/// If the error is an IncompleteJob, gives it a hint with the command line and what that lacks.
void add_command_to_paste(InvalidInput& error, const CommandLine& line);

/// Reads the flags of `command` on top of what `line` already holds. Throws InvalidInput.
void read_flags(std::string_view command, const std::vector<std::string>& words, CommandLine& line);

/// Carries out the words that follow the program's name, or prints the help that they ask for.
/// Throws InvalidInput.
Verdict dispatch(const std::vector<std::string>& words);

}  // namespace pipevet::cli
