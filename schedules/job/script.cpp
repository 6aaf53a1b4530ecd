// Finds the command with which a script starts its training, and says what the job rests on.

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/job/allocation.h"
#include "schedules/job/launch.h"
#include "schedules/job/missing.h"
#include "schedules/job/shell/syntax.h"
#include "schedules/job/shell/walk.h"

namespace pipevet {
namespace {

using megatron::Arguments;
using shell::Doubt;
using shell::without_marks;

/// A call that starts training, and the job that it gives.
struct Launch {
  const shell::Call* call;
  JobFile job;
};

/// The position of the first argument that a text uses, as in `$1` or `${12:-x}`; or 0.
Id position_in(std::string_view text) {
  for (std::size_t sign = text.find('$'); sign != std::string_view::npos; sign = text.find('$')) {
    text.remove_prefix(sign + (text.substr(sign).starts_with("${") ? 2 : 1));
    if (const auto position = parse_number<Id>(text.substr(0, text.find_first_not_of("0123456789"))))
      return *position;
  }
  return 0;
}

/// The variables to which a script's unindented lines assign its arguments, as in `SIZE=$1; shift`, by
/// position. They only name the arguments in a message.
std::vector<std::string> parameters_of(std::string_view script) {
  constexpr Id most = 99;
  std::vector<std::string> names;
  Id shifted = 0;
  while (!script.empty()) {
    std::string_view line = take_line(script);
    if (line.starts_with("export ")) line.remove_prefix(line.find(' ') + 1);
    const std::string_view name = line.substr(0, line.find('='));
    const Id position = line.find("awk") == std::string_view::npos ? position_in(line) : 0;
    if (position > 0 && position + shifted <= most && shell::is_name(name)) {
      while (names.size() < position + shifted) names.push_back(fmt::format("ARG{}", names.size() + 1));
      if (std::string& known = names[position + shifted - 1]; known.starts_with("ARG")) known = name;
    }
    if (trim(line).ends_with("shift") && !line.starts_with(' ')) ++shifted;
  }
  return names;
}

class ScriptReader {
 public:
  ScriptReader(const Source& source, Files& files, const ScriptInput& input)
      : source_{plain_text(source), source.file},
        submission_{source_.text},
        files_(files),
        input_(with_arguments(input)),
        options_{.given = input_.variables, .wanted = starts_training, .slurm_variables = slurm_variables} {
    options_.given.merge(slurm_variables(submission_));
    if (holds_flags_alone()) source_.text = "megatron=(" + source_.text + "\n); python \"${megatron[@]}\"";
  }

  JobFile read() && {
    const shell::Walk walk = walk_past_guards();
    const std::vector<Launch> launches = launches_in(walk);
    const Launch& launch = chosen(launches);
    const shell::Call& call = *launch.call;
    JobFile job = launch.job;
    locate_flags(job.arguments, call);
    if (!input_.variables.contains("1")) job.parameters = parameters_of(source_.text);
    for (const std::string& name : walk.unread) {
      job.findings.push_back(
          ignored(fmt::format("{} is not here, so whatever it sets or changes is left out", quote(name)),
                  "give any such variable as --env NAME=VALUE"));
    }
    if (input_.launch != 0 && launches.size() == 1) {
      job.findings.push_back(
          ignored("--launch has no effect: the script has only one launch", "leave it out"));
    }
    for (const auto& [name, value] : input_.variables) {
      if (!is_argument(name)) note_if_unused(name, walk, job);
    }
    if (!input_.words.empty() && !arguments_have_effect()) {
      job.findings.push_back(
          ignored(fmt::format("the words after the script, from {} on, have no effect on the launch",
                              quote(input_.words.front())),
                  "to change a setting, put it after --"));
    }
    if (!options_.unknown.empty()) {
      job.assumed.push_back(fmt::format("{} set, as the script demands", fmt::join(options_.unknown, ", ")));
    }
    if (const auto names = decisive_variables(walk, job.arguments); !names.empty()) {
      job.assumed.push_back(fmt::format("{} unset; give any as --env NAME=VALUE", fmt::join(names, ", ")));
    }

    const auto queues = call.exported.find(megatron::connections_variable);
    if (queues != call.exported.end() && shell::is_certain(queues->second)) {
      job.arguments.set(queues->first, {queues->second, call.file});
    }
    return job;
  }

 private:
  static ScriptInput with_arguments(ScriptInput input) {
    for (const Id i : ids(count(input.words))) {
      if (input.variables.emplace(std::to_string(i + 1), input.words[i]).second) continue;
      throw InvalidInput(fmt::format("argument {} is given both after the script and by --env", i + 1));
    }
    return input;
  }

  /// A script may exit unless its caller sets some variables. Each that gets it further is taken to be set,
  /// to a value that is not known.
  shell::Walk walk_past_guards() {
    constexpr std::size_t most_guards = 12;
    shell::Walk walk = shell::walk(source_, files_, options_);
    for (bool advanced = true;
         advanced && walk.calls.empty() && walk.exit_line != 0 && options_.unknown.size() < most_guards;) {
      advanced = false;
      if (walk.effort * walk.consulted.size() * most_guards > limits::script_work.most) break;
      for (const std::string& name : std::set(walk.consulted)) {
        shell::WalkOptions options = options_;
        if (!shell::is_name(name) || !options.unknown.insert(name).second) continue;
        shell::Walk further = shell::walk(source_, files_, options);
        advanced = further.exit_line != walk.exit_line;
        if (!advanced) continue;
        options_ = std::move(options);
        walk = std::move(further);
        break;
      }
    }
    return walk;
  }

  /// A program that converts a checkpoint takes the model's flags too.
  static bool converts(const shell::Call& call) {
    return std::ranges::any_of(call.words, [](const std::string& word) {
      return matches_any("*convert*.py", word.substr(word.rfind('/') + 1));
    });
  }

  bool holds_flags_alone() const {
    const auto lines = split(source_.text, '\n');
    const auto first =
        std::ranges::find_if(lines, [](auto line) { return !line.empty() && !line.starts_with('#'); });
    return first != lines.end() && first->starts_with("--");
  }

  /// A flag or an override that is written only once is placed there, and not at the command that it ends
  /// up in.
  void locate_flags(Arguments& arguments, const shell::Call& call) const {
    std::map<std::string_view, Id> lines;
    Id number = 0;
    for (const std::string_view line : split(source_.text, '\n')) {
      ++number;
      for (std::string_view word : split(line.substr(0, line.find('#')), ' ')) {
        const std::size_t dashes = word.find("--");
        word.remove_prefix(dashes != std::string_view::npos
                               ? dashes
                               : std::min(word.find_first_not_of("+\"'"), word.size()));
        const auto [entry, is_new] = lines.emplace(word.substr(0, word.find_first_of("=\"')\\")), number);
        if (!is_new) entry->second = 0;
      }
    }
    for (auto [name, argument] : arguments.all()) {
      const auto found = lines.find(arguments.label(name));
      if (!argument.doubt.empty() || argument.file != call.file || found == lines.end() || found->second == 0)
        continue;
      argument.file = source_.file;
      argument.line = found->second;
      arguments.set(name, std::move(argument));
    }
  }

  static std::map<std::string, std::string> essence(const Arguments& arguments, bool with_gpus = true) {
    std::map<std::string, std::string> values;
    for (const auto& [name, argument] : arguments.all()) {
      if (!megatron::is_passed_over(name) && (with_gpus || (name != "world_size" && name != "node_gpus"))) {
        values[name] = argument.doubt.empty() ? argument.value : "";
      }
    }
    return values;
  }

  /// The calls that start training, of which no two have the same modelled flags.
  std::vector<Launch> launches_in(const shell::Walk& walk) const {
    std::vector<Launch> launches;
    std::map<std::map<std::string, std::string>, std::size_t> rows;
    for (const shell::Call& call : walk.calls) {
      if (call.words.front().starts_with("--")) {
        throw InvalidInput(
            "these flags never reach Megatron: the command before them ends at a comment, or at a line with "
            "no `\\`",
            call.file, {call.line});
      }
      if (walk.calls.size() > 1 && converts(call)) continue;
      JobFile job = read_launch(call, walk, submission_, files_, input_);
      const Arguments& arguments = job.arguments;
      const auto [row, is_new] = rows.emplace(essence(arguments, false), launches.size());
      if (is_new) {
        launches.push_back({&call, std::move(job)});
      } else if (Arguments& first = launches[row->second].job.arguments;
                 essence(first) != essence(arguments)) {
        first.erase("world_size");  // One job is started on different numbers of GPUs.
        first.erase("node_gpus");
      }
    }
    if (launches.empty()) refuse_for_no_launch(walk);
    return launches;
  }

  const Launch& chosen(const std::vector<Launch>& launches) const {
    if (input_.launch <= launches.size() && (input_.launch > 0 || launches.size() == 1)) {
      return launches[std::max<Id>(input_.launch, 1) - 1];
    }
    std::vector<std::string> places;
    for (const Launch& launch : launches | std::views::take(8)) {
      places.push_back(locate(launch.call->file, {launch.call->line}));
    }
    throw InvalidInput(fmt::format("the script has {} ({}); choose one with --launch N, from 1",
                                   plural(launches.size(), "different launch"), fmt::join(places, ", ")),
                       source_.file);
  }

  [[noreturn]] void refuse_for_no_launch(const shell::Walk& walk) const {
    std::string cause =
        "no command of this script has Megatron's flags, or starts a trainer that pipevet reads";
    if (!walk.unread.empty()) {
      cause += fmt::format("; it needs {}, which is not here", quote(walk.unread.back()));
    }
    if (walk.unknown_code != none) {
      const Doubt& doubt = walk.doubts.at(walk.unknown_code);
      cause += fmt::format("; no variable is known after {} at {}", quote(split(doubt.what, '\n').front()),
                           locate(doubt.file, {doubt.line}));
    }
    if (walk.exit_line != 0) cause += fmt::format("; it exits on line {}", walk.exit_line);
    if (walk.exit_line != 0 && !walk.consulted.empty()) {
      cause += fmt::format(" while {} unset (give --env NAME=VALUE)",
                           fmt::join(walk.consulted | std::views::take(20), ", "));
    }
    const InvalidInput error(cause + ". The job's log may serve instead", source_.file);
    const std::vector<std::string> parameters = parameters_of(source_.text);
    if (walk.exit_line == 0 || parameters.empty() || input_.variables.contains("1"))
      throw InvalidInput(error);
    throw lacks_arguments(parameters, error, source_.file);
  }

  /// Of the variables that the script reads unset, those on which the job rests. Each is tried as unknown.
  std::vector<std::string> decisive_variables(const shell::Walk& walk, const Arguments& arguments) const {
    std::vector<std::string> names;
    const bool affordable = walk.effort * walk.consulted.size() < limits::script_work.most;
    for (const std::string& name : walk.consulted) {
      shell::WalkOptions options = options_;
      options.unknown.insert(name);
      try {
        const shell::Walk other = affordable ? shell::walk(source_, files_, options) : shell::Walk();
        if (essence(chosen(launches_in(other)).job.arguments) == essence(arguments)) continue;
        names.push_back(name);
      } catch (const InvalidInput&) {
        names.push_back(name);
      }
    }
    return names;
  }

  /// The words of the launch and the one variable that is modelled, or nothing if there is no one launch.
  std::optional<shell::Fields> command_under(const shell::WalkOptions& options) const {
    try {
      const shell::Walk walk = shell::walk(source_, files_, options);
      const shell::Call& call = *chosen(launches_in(walk)).call;
      shell::Fields words = call.words;
      words.insert(words.end(), call.wrappers.begin(), call.wrappers.end());
      if (call.submission) {
        words.insert(words.end(), call.submission->options.begin(), call.submission->options.end());
        words.push_back(call.submission->text);
      }
      for (const auto& [name, value] : call.exported) {
        if (name == megatron::connections_variable || name == "NPROC_PER_NODE" || name == "NNODES")
          words.push_back(value);
      }
      for (std::string& word : words) word = without_marks(word);
      return words;
    } catch (const InvalidInput&) {
      return std::nullopt;
    }
  }

  /// Whether the launch changes if the user's variable is left out, or is unknown.
  bool has_effect(const std::string& name) const {
    const auto command = command_under(options_);
    shell::WalkOptions without = options_;
    without.given.erase(name);
    shell::WalkOptions unknown = options_;
    unknown.unknown.insert(name);
    return command_under(without) != command || command_under(unknown) != command;
  }

  bool is_argument(const std::string& name) const {
    const Id position = parse_number<Id>(name).value_or(0);
    return position > 0 && position <= input_.words.size();
  }

  /// A script may well take arguments that are paths alone, so it is enough that some have an effect.
  bool arguments_have_effect() const {
    shell::WalkOptions without = options_;
    std::erase_if(without.given, [&](const auto& variable) { return is_argument(variable.first); });
    return command_under(without) != command_under(options_) || has_effect("1");
  }

  void note_if_unused(const std::string& name, const shell::Walk& walk, JobFile& job) const {
    if (has_effect(name)) return;
    job.findings.push_back(ignored(
        fmt::format("--env {} has no effect on the launch: the script overwrites or does not use it{}",
                    quote(name), did_you_mean(name, {walk.consulted.begin(), walk.consulted.end()})),
        "to change a flag, end the command with `-- --FLAG VALUE`"));
  }

  Finding ignored(std::string message, std::string hint) const {
    return {.rule = Rule::ignored_input,
            .severity = Severity::warning,
            .message = std::move(message),
            .hint = std::move(hint),
            .file = source_.file};
  }

  Source source_;
  shell::Submission submission_;  ///< The script itself, as if it were handed to sbatch.
  Files& files_;
  ScriptInput input_;
  shell::WalkOptions options_;
};

}  // namespace

JobFile read_script(const Source& source, Files& files, const ScriptInput& input) {
  limits::script_bytes.check(source.text.size(), source.file);
  return ScriptReader(source, files, input).read();
}

}  // namespace pipevet
