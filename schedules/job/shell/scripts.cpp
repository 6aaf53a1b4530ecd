// Code that comes from text, from files and from other shells.
// NOLINTBEGIN(misc-no-recursion): the depth is limited.

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/job/shell/invocation.h"
#include "schedules/job/shell/utilities.h"
#include "schedules/job/shell/walker.h"

namespace pipevet::shell {
namespace {

namespace fs = std::filesystem;

/// The highest position that an argument from the user may have.
constexpr Id most_arguments = 999;

bool has_control_characters(std::string_view text) {
  return std::ranges::any_of(text, [](char c) { return c >= 0 && c < '\t'; });
}

std::string script_text(const Source& source) {
  limits::script_bytes.check(source.text.size(), source.file);
  std::string text = plain_text(source);
  if (has_control_characters(text)) throw InvalidInput("this is not a text file", source.file);
  return text;
}

/// Whether a script of this name belongs to installed software, and so sets nothing of a job.
bool sets_up_software(const fs::path& name) {
  return name.filename() == "activate" || name.parent_path().filename() == "profile.d";
}

}  // namespace

Walk Walker::run(const Source& script) && {
  main_file_ = state_.file = script.file;
  state_.substitute = [this](std::string_view commands) { return substitute(commands); };
  state_.given = options_.given;
  for (const auto& [name, value] : state_.given) {
    if (has_control_characters(value))
      throw InvalidInput(fmt::format("the value of {} is not text", quote(name)));
  }
  for (const std::string& name : options_.unknown) {
    state_.given[name] = mark_of(state_.doubt(Doubt::value, "$" + name, name));
  }
  Fields arguments;
  for (const auto& [name, value] : state_.given) {
    if (is_name(name)) state_.variables[name] = {.values = {value}, .exported = true};
    const Id position = parse_number<Id>(name).value_or(0);
    if (position == 0 || position > most_arguments) continue;
    while (arguments.size() < position) {
      const std::string missing = std::to_string(arguments.size() + 1);
      arguments.push_back(mark_of(state_.doubt(Doubt::unset, "$" + missing, missing)));
    }
    arguments[position - 1] = value;
  }
  start_shell(script.file, std::move(arguments));
  const Source text{script_text(script), script.file};
  include(text);
  if (flow_ != Flow::exited) walk_.exit_line = 0;
  walk_.doubts = std::move(state_.doubts);
  walk_.consulted = std::move(state_.consulted);
  walk_.effort = state_.effort;
  return std::move(walk_);
}

/// Sets what every new shell starts with.
void Walker::start_shell(const std::string& name, Fields arguments) {
  state_.variables[std::string(slot::arguments)] = {.values = std::move(arguments), .array = true};
  state_.set_slot("0", name);
  state_.set_slot("IFS", " \t\n");
  state_.set_slot("OPTIND", "1");
  state_.variables["PWD"] = {{working_folder(state_)}};
  state_.set_slot(slot::output, "");
  state_.set_slot(slot::option("glob"), "on");
  state_.set_slot(slot::option("braceexpand"), "on");
  set_status("0");
}

void Walker::builtin_eval(const Fields& words) {
  const Fields rest(words.begin() + (words.size() > 1 && words[1] == "--" ? 2 : 1), words.end());
  // Outside quotes, an unset variable among the words stays apart, so that it puts no doubt on its neighbour.
  std::string text;
  for (const std::string& word : rest) {
    const bool is_quoted =
        (std::ranges::count(text, '"') | std::ranges::count(text, '\'')) % 2 != 0 || text.ends_with('\\');
    if (!text.empty() && !(is_quoted && state_.is_gap(word))) text += ' ';
    text += word;
    state_.spend(text.size() / 8);
  }
  evaluate(tightened(std::move(text)), state_.line);
}

void Walker::builtin_source(const Fields& words) {
  const Fields present = state_.without_gaps(words);
  const std::string& name = present.size() > 1 ? present[1] : words.back();
  if (words.size() == 1) return set_status("2");
  if (const auto source = read_script(name)) {
    Context inner = context_;
    inner.can_return = true;
    if (present.size() <= 2) return within(inner, [&] { include(*source); });
    const std::string key(slot::arguments);
    const Variable own{.values = {present.begin() + 2, present.end()}, .array = true};
    Variable outer = std::exchange(state_.variables[key], own);
    within(inner, [&] { include(*source); });
    // The caller's arguments come back, unless the script has used `set`.
    if (state_.variables[key] != own) outer.values = {loosened(state_.unknown("source " + name))};
    state_.variables[key] = std::move(outer);
    return;
  }
  const std::string plain = without_marks(name);
  const auto is_hard = [&](Id doubt) {
    return state_.doubts[doubt].kind != Doubt::unset && state_.doubts[doubt].kind != Doubt::path;
  };
  const bool is_made = plain.starts_with("/dev/") || plain.starts_with("/proc/") ||
                       written_.contains(resolved_path(plain, state_));
  if ((is_made || std::ranges::any_of(doubts_in(name), is_hard)) && !sets_up_software(plain) &&
      plain != "/dev/null") {
    const Id cause = state_.doubt_in(name);
    return run_unknown_code(cause != none ? cause : state_.doubt(Doubt::value, "source " + plain));
  }
  if (std::ranges::count(walk_.unread, plain) == 0) walk_.unread.push_back(plain);
  end_as_program("source " + plain);
}

void Walker::builtin_trap(const Fields& words) {
  Fields rest = state_.without_gaps({words.begin() + 1, words.end()});
  if (!rest.empty() && rest[0] == "--") rest.erase(rest.begin());
  if (rest.size() < 2 || rest[0].starts_with('-') || rest[0].empty()) return end_as_program("trap");
  for (const std::string& signal : Fields(rest.begin() + 1, rest.end())) {
    if (is_one_of(signal, {"DEBUG", "RETURN", "debug", "return"})) state_.refuse("trap ... " + signal);
    if (!is_one_of(signal, {"EXIT", "exit", "0"})) traps_.insert(rest[0]);
  }
  state_.early_exit = state_.doubt(Doubt::value, "trap");
  allow_for_traps();
  set_status("0");
}

/// A trap's handler may run between any two commands, so no variable that it could change is known any more.
void Walker::allow_for_traps() {
  const std::set<std::string> handlers = std::exchange(traps_, {});
  for (const std::string& handler : handlers) {
    const Id cause = state_.doubt(Doubt::value, "trap " + quote(without_marks(handler)));
    Fields changed;
    Context inner = context_;
    inner.in_substitution = inner.is_tested = true;
    inner.is_captured = false;
    const auto probe = [&] {
      state_.forget_variables(cause);
      const Variables before = state_.snapshot();
      evaluate(handler, state_.line);
      for (const auto& [name, variable] : state_.variables) {
        const auto found = before.find(name);
        const bool differs = found == before.end() || found->second != variable;
        if (is_name(name) && differs && flow_ != Flow::exited) changed.push_back(name);
      }
    };
    within(std::move(inner), [&] { subshell(probe); });
    for (const std::string& name : changed) state_.edit(name).opaque = cause;
  }
  traps_ = handlers;
}

/// Follows the commands of a `$( )`, and returns what they print.
std::string Walker::substitute(std::string_view commands) {
  const std::string whole = fmt::format("$({})", commands);
  const Id line = state_.line;
  const Id first_doubt = count(state_.doubts);
  state_.spend(commands.size() * 16);
  try {
    scripts_.push_back(parse(commands, state_.file, line));
  } catch (const InvalidInput&) {
    ++substitutions_;
    set_status(state_.unknown(whole));
    return state_.unknown(whole);
  }
  const Script& script = scripts_.back();
  if (script.root.parts.empty()) return {};  // A comment between two continued lines.
  ++substitutions_;
  const std::string outer_output = state_.slot_text(slot::output);
  Context inner = context_;
  inner.in_substitution = inner.is_captured = true;
  inner.finds_path = trim(commands).starts_with("cd ") &&
                     (trim(commands).ends_with("pwd") || trim(commands).ends_with("pwd -P"));
  state_.set_slot(slot::output, "");
  within(std::move(inner), [&] {
    subshell([&] {
      if (!state_.variables.contains(slot::option("inherit_errexit"))) set_option("errexit", false);
      enter(script.root, script, state_.file, false);
    });
  });
  std::string text = state_.slot_text(slot::output);
  state_.set_slot(slot::output, outer_output);
  state_.line = line;

  // The whole substitution names the cause better than a command inside it.
  const auto is_own = [&](Id id) {
    const Doubt& doubt = state_.doubts[id];
    return id >= first_doubt &&
           (doubt.kind == Doubt::condition || (doubt.kind == Doubt::value && doubt.variable.empty()));
  };
  if (std::ranges::any_of(doubts_in(text), is_own)) return state_.unknown(whole);
  text.erase(text.find_last_not_of('\n') + 1);
  if (const auto plain = state_.settled(text); plain && plain->ends_with('\n'))
    text = plain->substr(0, plain->find_last_not_of('\n') + 1);
  return text;
}

/// Follows the command if it starts a shell or submits a script, and returns whether it does.
bool Walker::run_shell(const Fields& fields) {
  const auto invocation = parse_invocation(state_.without_gaps(fields), state_);
  if (!invocation) return false;
  const Id line = state_.line;
  std::optional<Source> file;
  std::optional<Word> text = invocation->text ? Word{*invocation->text, line} : context_.input;
  if (invocation->file) {
    text.reset();
    file = read_script(*invocation->file);
    const std::string plain = without_marks(*invocation->file);
    if (!file && std::ranges::count(walk_.unread, plain) == 0) walk_.unread.push_back(plain);
  }
  if (!file && !text) return true;

  const Submission submission{file ? file->text : text->text, invocation->options};
  Context inner{.wrappers = context_.wrappers, .submission = context_.submission};
  inner.wrappers.insert(inner.wrappers.end(), invocation->wrapper.begin(), invocation->wrapper.end());
  if (invocation->submits) inner = {.submission = &submission};
  const std::set<std::string> traps = std::exchange(traps_, {});
  subshell([&] {
    inherit_environment(*invocation, state_);
    for (const auto& [name, value] :
         invocation->submits ? options_.slurm_variables(submission) : Environment()) {
      state_.variables[name] = {.values = {value}, .exported = true};
    }
    start_shell(file ? file->file : invocation->name, invocation->arguments);
    within(std::move(inner), [&] { file ? include(*file) : evaluate(text->text, text->line); });
  });
  traps_ = traps;
  state_.line = line;
  return true;
}

/// Reads a script that is here, and that the script at hand has not changed. A relative name is looked for
/// from the current folder, and then as if that were the folder of the first script or of this one.
std::optional<Source> Walker::read_script(const std::string& name) {
  const auto is_path = [&](Id doubt) { return state_.doubts[doubt].kind == Doubt::path; };
  const std::string plain = without_marks(name);
  if (!std::ranges::all_of(doubts_in(name), is_path) || plain.starts_with("/dev/") ||
      plain.starts_with("/proc/"))
    return std::nullopt;
  const std::string resolved =
      is_certain(name) ? resolved_path(plain, state_) : fs::path(plain).lexically_normal().string();
  if (written_.contains(resolved)) return std::nullopt;
  for (const std::string& relative : {resolved, plain}) {
    for (const fs::path& base :
         {fs::path(), fs::path(main_file_).parent_path(), fs::path(state_.file).parent_path()}) {
      const std::string path = (base / relative).lexically_normal().string();
      const std::optional<std::uintmax_t> bytes = files_.size_of(path);
      if (!bytes) continue;
      limits::script_bytes.check(*bytes, path);
      return Source{script_text(files_.read(path == "-" ? "./-" : path)), path};
    }
  }
  return std::nullopt;
}

void Walker::include(const Source& source) {
  state_.spend(source.text.size() * 16);
  const Script& script = scripts_.emplace_back(parse(source.text, source.file));
  Variable outer = std::exchange(state_.variables["BASH_SOURCE"], script_stack(source.file, state_));
  const std::size_t since = detours_.size();
  enter(script.root, script, source.file, false);
  rejoin(Flow::returned, since);
  state_.variables["BASH_SOURCE"] = std::move(outer);
}

void Walker::evaluate(const std::string& text, Id line) {
  state_.spend(text.size() * 16);
  const Script& script = scripts_.emplace_back(parse(text, state_.file, line));
  enter(script.root, script, state_.file, false);
}

/// Follows a body that belongs to `script` and was read from `file`.
void Walker::enter(const Command& body, const Script& script, std::string file, bool returns) {
  const std::size_t since = detours_.size();
  const Script* outer = std::exchange(context_.script, &script);
  const bool could_return = std::exchange(context_.can_return, context_.can_return || returns);
  const Id line = state_.line;
  std::swap(state_.file, file);
  follow(body);
  if (returns) rejoin(Flow::returned, since);
  state_.file = std::move(file);
  state_.line = line;
  context_.script = outer;
  context_.can_return = could_return;
}

}  // namespace pipevet::shell

// NOLINTEND(misc-no-recursion)
