// Simple commands: their assignments and redirections, and the functions and programs that they start.
// NOLINTBEGIN(misc-no-recursion): the depth is limited.

#include <algorithm>
#include <utility>

#include "schedules/base/text.h"
#include "schedules/job/shell/expansion.h"
#include "schedules/job/shell/invocation.h"
#include "schedules/job/shell/utilities.h"
#include "schedules/job/shell/walker.h"

namespace pipevet::shell {
namespace {

bool declares(std::string_view name) {
  return is_one_of(name, {"export", "declare", "typeset", "local", "readonly"});
}

/// Whether the doubt is about a command that prints nothing, a program's path, or code that only sets up
/// software.
bool prints_harmless_code(const Doubt& doubt) {
  const Fields words = fields_of(doubt.what.starts_with("$(") ? doubt.what.substr(2) : "");
  if (words.size() < 2) return false;
  const std::string program = words[0].substr(words[0].rfind('/') + 1);
  return is_one_of(program,
                   {"which", "conda", "mamba", "micromamba", "pyenv", "spack", "modulecmd", "ssh-agent"}) ||
         (program == "command" && words[1] == "-v") ||
         (program == "ssh" && matches_any("*[\"']test[[:blank:]]-*", doubt.what));
}

/// The arguments that name files which the program may change.
Fields files_written_by(std::string_view program, const Fields& arguments) {
  if (arguments.empty()) return {};
  if (is_one_of(program, {"cp", "ln", "install", "rsync", "scp"})) return {arguments.back()};
  return is_one_of(program, {"tee", "sed", "perl", "mv", "rm", "truncate", "curl", "wget"}) ? arguments
                                                                                            : Fields();
}

/// What the redirections of one command come to.
struct Streams {
  std::optional<Word> input{};
  bool hides_output = false;
  bool mixes_output = false;  ///< Something else may end up in standard output.
  std::string file{};         ///< A file that may fail to open.

  void add(const Redirection& redirection, const std::string& target) {
    const std::string& descriptor = redirection.descriptor;
    const bool writes = has_any(redirection.symbol, ">");
    const bool duplicates = redirection.symbol.ends_with('&');
    const bool is_standard =
        duplicates ? is_one_of(target, {"1", "2"}) : is_one_of(target, {"/dev/null", "/dev/stderr"});
    if (!is_standard) file = redirection.symbol + " " + target;
    if (!writes) return input.reset();
    const bool may_be_output = duplicates ? target != "2" : !is_standard;
    mixes_output = mixes_output || (may_be_output && !hides_output);
    hides_output = hides_output || (redirection.symbol != "<>" && is_one_of(descriptor, {"", "1", "&"}));
  }
};

}  // namespace

void Walker::simple(const Command& command) {
  const auto first =
      std::ranges::find_if(command.words, [](const Word& word) { return !parse_assignment(word.text); });
  const std::vector<Word> prefix(command.words.begin(), first);
  const std::vector<Word> words(first, command.words.end());
  if (!words.empty() && declares(words[0].text) &&
      !state_.variables.contains(slot::function(words[0].text))) {
    const std::vector<Operand> operands = expand_operands({words.begin() + 1, words.end()});
    return redirected(command, true,
                      [&] { with_prefix(prefix, true, [&] { declare(words[0].text, operands); }); });
  }

  const Id substitutions = substitutions_;
  Fields fields = expand_words(words, state_);
  const auto name =
      std::ranges::find_if(fields, [&](const std::string& field) { return !state_.is_gap(field); });
  if (name == fields.end()) {
    for (const Word& word : prefix) {
      if (const auto written = parse_assignment(word.text))
        assign(expanded(*written, word.line, state_), state_);
    }
    if (substitutions_ == substitutions) set_status("0");
    // `$(< file)` prints the file.
    return redirected(command, false,
                      [&] { print(command.words.empty() ? std::nullopt : std::optional("")); });
  }
  // After eval, a word behind an unset variable may be an assignment that the parser could not see.
  if (name != fields.begin() && parse_assignment(*name)) run_unknown_code(state_.doubt(Doubt::value, *name));
  fields.erase(fields.begin(), name);
  const bool has_effects = state_.variables.contains(slot::function(fields[0])) ||
                           (find_builtin(fields[0]) != nullptr && !is_one_of(fields[0], {"echo", "printf"}));
  const bool may_persist = declares(fields[0]) || is_one_of(fields[0], {"eval", "command", "builtin"});
  redirected(command, has_effects, [&] {
    with_prefix(prefix, may_persist, [&] {
      state_.line = command.line;
      call(fields, true);
    });
  });
}

/// Runs the body with the assignments that stand before a command's name.
void Walker::with_prefix(const std::vector<Word>& prefix, bool may_persist, const Action& body) {
  if (prefix.empty()) return body();
  context_.scopes.push_back(Scope::prefix);
  Variables assigned;
  for (const Word& word : prefix) {
    const auto written = parse_assignment(word.text);
    if (!written) continue;
    const Assignment assignment = expanded(*written, word.line, state_);
    const std::string& name = assignment.name;
    state_.variables.try_emplace(slot::hidden(count(context_.scopes), name), state_.edit(name));
    assign(assignment, state_);
    Variable& variable = state_.edit(name);
    if (variable.array || variable.integer) variable = {{state_.unknown(word.text)}};
    variable.exported = true;
    variable.export_doubt = none;
    assigned[name] = variable;
  }
  body();
  // Whether a change to such a variable outlasts the command depends on how it is made.
  std::erase_if(assigned,
                [&](const auto& entry) { return !may_persist && state_.edit(entry.first) == entry.second; });
  leave_scope();
  for (const auto& [name, variable] : assigned) {
    state_.edit(name).export_doubt = state_.doubt(Doubt::value, name + "=... before a command");
    assign_unknown(name, state_.edit(name).export_doubt, state_);
  }
}

/// Runs the body with the command's redirections. If a file does not open, bash skips the body, which matters
/// only where it `has_effects` on the shell.
void Walker::redirected(const Command& command, bool has_effects, const Action& body) {
  if (command.redirections.empty()) return body();
  Streams streams{context_.input};
  const auto expand = [&](const Word& word, bool is_document) {
    std::string text;
    const std::string before = state_.slot_text(slot::status);
    const auto action = [&] {
      text = is_document ? expand_document(word, state_) : expand_text(word, state_);
      set_status(before);
    };
    // For a program, bash expands the word in another process, where its assignments are lost.
    has_any(word.text, "$`") ? state_.perhaps(state_.doubt(Doubt::value, "a redirection"), action) : action();
    return text;
  };
  for (const Redirection& redirection : command.redirections) {
    if (redirection.descriptor.starts_with('{'))
      forget(redirection.descriptor.substr(1, redirection.descriptor.size() - 2), "exec");
    if (redirection.document != none) {
      const HereDocument& document = context_.script->documents[redirection.document];
      streams.input = {document.expands ? expand(document.body, true) : document.body.text,
                       document.body.line};
    } else if (const std::string target = expand(redirection.target, false); redirection.symbol == "<<<") {
      streams.input = {target, redirection.target.line};
    } else {
      streams.add(redirection, target);
      if (has_any(redirection.symbol, ">")) written_.insert(resolved_path(without_marks(target), state_));
    }
  }
  state_.line = command.line;
  if (streams.mixes_output) print(std::nullopt);
  Context inner = context_;
  inner.input = std::move(streams.input);
  inner.is_captured = inner.is_captured && !streams.hides_output;
  within(std::move(inner), [&] {
    if (streams.file.empty()) return body();
    const Id doubt = state_.doubt(Doubt::value, streams.file);
    if (has_effects) return branch({.doubt = doubt}, body, [&] { set_status("1"); });
    body();
    set_status(mark_of(doubt));
  });
}

/// Runs a function, a builtin or a program. The first field is no gap.
void Walker::call(const Fields& fields, bool finds_functions) {
  const NestingLevel level(state_);
  const std::string name = state_.settled(fields[0]).value_or(fields[0]);
  if (const std::string row = state_.slot_text(slot::function(name)); finds_functions && !row.empty()) {
    const Fields arguments(fields.begin() + 1, fields.end());
    if (const auto known = parse_number<Id>(row)) return invoke(functions_[*known], arguments);
    // A condition decides whether the function is defined, or how.
    start_program(fields);
    return run_unknown_code(state_.doubt_in(row));
  }
  if (const Builtin builtin = find_builtin(name)) {
    Fields words = fields;
    words[0] = name;
    return (this->*builtin)(words);
  }
  start_program(fields);
  if (const Id cause = unknown_code_in(fields); cause != none) run_unknown_code(cause);
}

void Walker::invoke(Function function, const Fields& arguments) {
  const std::string key(slot::arguments);
  Variable outer = std::exchange(state_.variables[key], {.values = arguments, .array = true});
  Variable caller = std::exchange(state_.variables["BASH_SOURCE"], script_stack(function.file, state_));
  Context inner = context_;
  inner.scopes.push_back(Scope::function);
  inner.in_loop = false;
  within(std::move(inner), [&] {
    enter(*function.body, *function.script, std::move(function.file), true);
    leave_scope();
  });
  state_.variables[key] = std::move(outer);
  state_.variables["BASH_SOURCE"] = std::move(caller);
}

/// Brings back the variables that the innermost scope hides.
void Walker::leave_scope() {
  const std::string start = slot::hidden(count(context_.scopes), "");
  Variables& variables = state_.variables;
  for (auto entry = variables.lower_bound(start);
       entry != variables.end() && entry->first.starts_with(start);) {
    variables[entry->first.substr(start.size())] = std::move(entry->second);
    entry = variables.erase(entry);
  }
  context_.scopes.pop_back();
}

void Walker::start_program(const Fields& fields) {
  const Fields arguments(fields.begin() + 1, fields.end());
  if (const auto text = program_output(fields[0], arguments, state_)) {
    print(text);
    if (fields[0] != "expr") return set_status("0");
    return set_status_from(std::string(trim(*text)));
  }
  for (const std::string& file : files_written_by(fields[0], arguments)) {
    written_.insert(resolved_path(without_marks(file), state_));
  }
  ++programs_;
  // A program whose output the script takes is a helper of some kind, and no launch.
  if (!context_.in_substitution && !run_shell(fields) && options_.wanted(fields)) {
    Call& made = walk_.calls.emplace_back(fields, state_.file, state_.line);
    made.exported = exported_variables(state_);
    made.wrappers = context_.wrappers;
    if (context_.submission != nullptr) made.submission = *context_.submission;
  }
  end_as_program(fields[0]);
}

/// The doubt because of which the command may be no program but code of the shell's own, or none.
Id Walker::unknown_code_in(const Fields& fields) {
  Id cause = none;
  for (const std::string& field : fields) {
    const std::string plain = without_marks(field);
    bool may_be_absent = state_.is_gap(field);
    for (const Id id : doubts_in(field)) {
      const Doubt& doubt = state_.doubts[id];
      if (doubt.kind == Doubt::value && !has_any(plain, "/") && !prints_harmless_code(doubt)) return id;
      may_be_absent = may_be_absent || doubt.kind == Doubt::condition;
      if (cause == none) cause = id;
    }
    const bool is_inert = is_one_of(plain, {"echo", "true", "false", ":", "exec"});
    if ((find_builtin(plain) != nullptr && !is_inert) || state_.variables.contains(slot::function(plain)) ||
        parse_assignment(plain)) {
      return cause;
    }
    if (!may_be_absent) break;
  }
  return none;
}

/// Allows for code that cannot be read, and that runs in this shell.
void Walker::run_unknown_code(Id cause) {
  state_.forget_variables(cause);
  state_.variables[std::string(slot::arguments)].values = {loose_mark_of(state_.derive(cause, Doubt::value))};
  if (walk_.unknown_code == none && !context_.in_substitution) walk_.unknown_code = cause;
  state_.early_exit = cause;
  print(std::nullopt);
  set_status(Truth{.doubt = cause});
}

/// Adds text to standard output. Nothing stands for text that is not known.
void Walker::print(const std::optional<std::string>& text) {
  if (!context_.is_captured) return;
  std::string all = state_.slot_text(slot::output) + (text ? *text : state_.unknown("a program's output"));
  state_.spend(all.size());
  state_.set_slot(slot::output, std::move(all));
}

/// Ends a command of which neither the output nor the status is known.
void Walker::end_as_program(std::string_view name) {
  print(std::nullopt);
  set_status(state_.unknown(name));
}

}  // namespace pipevet::shell

// NOLINTEND(misc-no-recursion)
