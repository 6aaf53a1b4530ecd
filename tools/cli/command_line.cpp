#include "tools/cli/command_line.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "schedules/job/missing.h"
#include "tools/cli/flags.h"
#include "tools/report/terminal.h"

namespace pipevet::cli {
namespace {

std::vector<std::string> command_names() {
  std::vector<std::string> names;
  names.reserve(all_commands().size());
  for (const Command& command : all_commands()) names.emplace_back(command.name);
  return names;
}

/// Names the first flag that the command does not have.
std::string unknown_flag(const CLI::App& app, std::string_view command, std::span<const std::string> words) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  for (const std::string& word : words) {
    const std::string name = word.substr(0, word.find('='));
    if (!name.starts_with("--") || std::ranges::find(flags, name) != flags.end()) continue;
    return fmt::format("`{}` has no flag {}{}", command, quote(name), did_you_mean(name, flags));
  }
  return {};
}

/// Parses the words of a command into `line`. Returns the help, if they ask for that instead.
std::optional<std::string> parse(const Command& command, std::span<const std::string> words,
                                 CommandLine& line) {
  CLI::App app(command.purpose, fmt::format("pipevet {}", command.name));
  app.footer(fmt::format("Example:\n  pipevet {} {}", command.name, command.example));
  command.add_flags(app, line);
  app.add_flag("--json", line.json, "Print one JSON object");

  const auto dashes = std::ranges::find(words, "--");
  try {
    app.parse(std::vector(std::make_reverse_iterator(dashes), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::ParseError& error) {
    const std::string unknown = unknown_flag(app, command.name, {words.begin(), dashes});
    throw InvalidInput(unknown.empty() ? fmt::format("{}; see pipevet {} --help", error.what(), command.name)
                                       : unknown);
  }
  if (words.end() - dashes > 1) {
    if (app.get_option_no_throw("--gpu") == nullptr) {
      throw InvalidInput(fmt::format("`{}` takes no job, and so no flags after --", command.name));
    }
    std::vector<std::string>& flags = line.input.job.megatron_flags;
    flags.insert(flags.end(), dashes + 1, words.end());
  }
  return std::nullopt;
}

/// What the program prints for words that name no command.
std::string overview(const std::vector<std::string>& words) {
  CLI::App app("Finds hangs, crossed tensors and bubbles in pipeline-parallel schedules.", "pipevet");
  app.set_version_flag("--version", "pipevet " PIPEVET_VERSION, "Print the version and exit");
  app.footer(fmt::format(
      "Example:\n  pipevet {} {}\n\nThe Python package adds `capture`, for a torch.distributed script.\n"
      "Exit status: 0 ok, 1 fault, 2 invalid input, 3 undecided.",
      all_commands()[0].name, all_commands()[0].example));
  for (const Command& command : all_commands())
    app.add_subcommand(std::string(command.name), command.purpose);
  if (!words.empty() && words.front() == "help") return app.help();
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::CallForVersion& version) {
    return fmt::format("{}\n", version.what());
  } catch (const CLI::ParseError& error) {
    throw InvalidInput(fmt::format("{}; see pipevet --help", error.what()));
  }
  throw InvalidInput(fmt::format("name a command: {}; see pipevet --help", enumerate(command_names(), "or")));
}

/// The command line with what an incomplete job needs added to it.
std::string completed(const CommandLine& line, const IncompleteJob::Additions& additions) {
  const std::vector<std::string>& words = line.words;
  std::vector<std::string> parts{"pipevet"};
  const auto add = [&](const std::vector<std::string>& more) {
    parts.insert(parts.end(), more.begin(), more.end());
  };
  const auto dashes = std::ranges::find(words, "--");
  for (const std::string& word : std::ranges::subrange(words.begin(), dashes)) {
    parts.push_back(shell_quoted(word));
    if (word == line.input.file) add(additions.words);
  }
  // `compare` takes each further file for a job of its own.
  if (!line.input.file && additions.words.size() == 1) add({"--model", additions.words.front()});
  add(additions.options);
  for (const std::string& word : std::ranges::subrange(dashes, words.end()))
    parts.push_back(shell_quoted(word));
  if (dashes == words.end() && !additions.flags.empty()) parts.emplace_back("--");
  add(additions.flags);
  return fmt::to_string(fmt::join(parts, " "));
}

const Command& command_named(std::string_view name) {
  const auto found = std::ranges::find(all_commands(), name, &Command::name);
  if (found != all_commands().end()) return *found;
  if (name == "capture")
    throw InvalidInput("`capture` is part of the Python package: python -m pipevet capture");
  throw InvalidInput(
      fmt::format("there is no command {}{}", quote(name), choose_from(name, command_names())));
}

}  // namespace

void add_command_to_paste(InvalidInput& error, const CommandLine& line) {
  if (const auto* incomplete = dynamic_cast<const IncompleteJob*>(&error)) {
    error.hint =
        "with your values for the words in capitals, run: " + completed(line, incomplete->additions());
  }
}

void read_flags(std::string_view command, const std::vector<std::string>& words, CommandLine& line) {
  if (const auto help = parse(command_named(command), words, line)) throw InvalidInput(*help);
  if (line.each) throw InvalidInput("--each is for the command line; call this once for each file");
}

Verdict dispatch(const std::vector<std::string>& words) {
  if (words.empty() || words.front().starts_with('-') || words.front() == "help") {
    report::print(overview(words));
    return Verdict::ok;
  }
  const Command& command = command_named(words.front());
  CommandLine line;
  if (const auto help = parse(command, std::span(words).subspan(1), line)) {
    report::print(*help);
    return Verdict::ok;
  }
  line.words = words;
  line.views.command = "pipevet";
  for (const std::string& word : words) line.views.command += " " + shell_quoted(word);
  try {
    return command.carry_out(line);
  } catch (InvalidInput& error) {
    add_command_to_paste(error, line);
    throw;
  }
}

}  // namespace pipevet::cli
