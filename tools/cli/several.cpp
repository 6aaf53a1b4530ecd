#include "tools/cli/several.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "schedules/base/text.h"
#include "tools/report/annotations.h"
#include "tools/report/json.h"
#include "tools/report/text.h"

namespace pipevet::cli {
namespace {

constexpr std::array by_gravity{Verdict::fault, Verdict::invalid, Verdict::undecided, Verdict::ok};

/// The line as it would be with this file alone.
CommandLine narrowed(CommandLine line, const std::vector<std::string>& files, const std::string& file) {
  std::erase_if(line.words, [&](const std::string& word) {
    return word == "--each" || (word != file && std::ranges::find(files, word) != files.end());
  });
  line.input.file = file;
  line.input.job.words.clear();
  line.input.needs_no_program = true;
  return line;
}

/// Prints the text of one file's report as soon as it is known, unless the line asks for JSON.
report::FileAnswer check_alone(const CommandLine& line, const std::string& file) {
  const Screen screen = report::screen_of(stdout);
  const auto answer = [&](Verdict verdict, const auto& result) {
    if (!line.json) {
      report::print(fmt::format("{}\n{}\n", report::styled("== " + report::printable(file), "1", screen),
                                report::text_of(result, screen)));
    }
    return report::FileAnswer{file, verdict, report::json_of(result)};
  };
  try {
    Files files;
    const app::CheckResult result =
        app::check({std::make_shared<const app::Input>(app::load(line.input, files)), line.checks});
    return answer(result.verdict(), result);
  } catch (InvalidInput& error) {
    add_command_to_paste(error, line);
    return answer(Verdict::invalid, error);
  }
}

}  // namespace

bool names_several(const CommandLine& line) {
  if (line.each) return true;
  const std::vector<std::string>& words = line.input.job.words;
  const auto ending = std::filesystem::path(line.input.file.value_or("")).extension();
  // Files of settings are laid over one another.
  if (ending == ".yaml" || ending == ".yml" || ending == ".toml") return false;
  return !words.empty() && !ending.empty() && std::ranges::all_of(words, [&](const std::string& word) {
    return std::filesystem::path(word).extension() == ending && word.find('=') == std::string::npos;
  });
}

Verdict check_several(const CommandLine& line) {
  if (!line.input.file) throw InvalidInput("--each needs files, and they go before any --");
  if (!line.ranges.empty()) throw InvalidInput("only a built-in schedule takes a range");
  if (line.views.draws()) throw InvalidInput("a picture shows one file; `pipevet compare` draws several");
  std::vector<std::string> files = line.input.job.words;
  files.insert(files.begin(), *line.input.file);

  std::vector<report::FileAnswer> answers;
  answers.reserve(files.size());
  for (const std::string& file : files) answers.push_back(check_alone(narrowed(line, files, file), file));

  std::optional<Verdict> gravest;
  std::vector<std::string> counts;
  for (const Verdict verdict : by_gravity) {
    const auto number = std::ranges::count(answers, verdict, &report::FileAnswer::verdict);
    if (number == 0) continue;
    gravest = gravest.value_or(verdict);
    counts.push_back(fmt::format("{} {}", number, name(verdict)));
  }
  const Verdict verdict = gravest.value_or(Verdict::ok);
  const std::string json = report::json_of(verdict, answers);
  report::print(line.json ? json
                          : fmt::format("{}: {}\n", plural(files.size(), "file"), fmt::join(counts, ", ")));
  if (report::in_github_actions()) report::note(report::annotations_of(json, ""));
  return verdict;
}

}  // namespace pipevet::cli
