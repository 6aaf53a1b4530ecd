// The builtins that declare, unset and read variables.

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/job/shell/expansion.h"
#include "schedules/job/shell/patterns.h"
#include "schedules/job/shell/walker.h"

namespace pipevet::shell {
namespace {

/// The option letters that are followed for each keyword. `N` stands for `+x` and `export -n`.
std::string_view letters_of(std::string_view keyword) {
  if (keyword == "export") return "Nfp";
  return keyword == "readonly" ? "fp" : "NaAfFgilprux";
}

void set_attributes(Variable& variable, std::string_view letters, const std::string& what, State& state) {
  if (has_any(letters, "aA")) {
    const bool associative = has_any(letters, "A");
    const bool converts =
        variable.array ? variable.associative != associative : associative && !variable.values.empty();
    if (converts) variable.opaque = state.doubt(Doubt::value, what);
    variable.array = true;
    variable.associative = associative;
    variable.untouched = false;
    variable.keys.resize(associative ? variable.values.size() : 0);
  }
  if (has_any(letters, "lu")) variable.opaque = state.doubt(Doubt::value, what);
  variable.integer = variable.integer || has_any(letters, "i");
}

/// The letters of one option of `declare` or its like, with `N` for one that takes an export back.
std::string letters_in(const std::string& option, std::string_view keyword, const State& state) {
  if (option == "--") return {};
  const bool unexports = option == (keyword == "export" ? "-n" : "+x");
  const bool is_plain = option.size() > 1 && option[0] == '-' && !has_any(option, "N");
  std::string letters = unexports ? "N" : option.substr(1);
  if (!(unexports || is_plain) || letters.find_first_not_of(letters_of(keyword)) != std::string::npos) {
    state.refuse(fmt::format("{} {}", keyword, option));
  }
  return letters;
}

/// Carries out a declaration's assignment, and sets the attributes that come after it.
void assign_declared(const std::string& name, const std::optional<Assignment>& assignment,
                     std::string_view letters, const std::string& what, State& state) {
  if (assignment) {
    // For an array, bash parses a quoted value in parentheses once more.
    const bool is_parsed_again = !assignment->elements && state.edit(name).array &&
                                 (assignment->value.starts_with('(') || !is_certain(assignment->value));
    is_parsed_again ? assign_unknown(name, state.doubt(Doubt::value, what), state)
                    : assign(*assignment, state);
  }
  Variable& variable = state.edit(name);
  variable.readonly = variable.readonly || has_any(letters, "r");
  if (has_any(letters, "xN")) {
    variable.exported = !has_any(letters, "N");
    variable.export_doubt = none;
  }
}

}  // namespace

/// Expands all arguments before any takes effect, as bash does. Assignments among them are not split.
std::vector<Walker::Operand> Walker::expand_operands(const std::vector<Word>& words) {
  std::vector<Operand> operands;
  for (const Word& word : words) {
    for (const Operand& earlier : operands) {
      // Unlike a scalar, an array may be set before the next argument is expanded.
      const bool is_array = earlier.assignment && earlier.assignment->elements;
      if (is_array && has_any(word.text, "$") &&
          word.text.find(earlier.assignment->name) != std::string::npos) {
        state_.refuse(word.text);
      }
    }
    const auto written = parse_assignment(word.text);
    if (written && (written->value.starts_with('(') || expand_braces(word.text, state_).size() == 1)) {
      operands.push_back({.assignment = expanded(*written, word.line, state_)});
      continue;
    }
    for (std::string& field : state_.without_gaps(expand_words({word}, state_)))
      operands.push_back({std::move(field)});
  }
  return operands;
}

void Walker::builtin_declare(const Fields& words) {
  std::vector<Operand> operands;
  for (std::string& field : state_.without_gaps({words.begin() + 1, words.end()}))
    operands.push_back({std::move(field)});
  declare(words[0], operands);
}

void Walker::declare(std::string_view keyword, const std::vector<Operand>& operands) {
  const auto is_option = [](const Operand& operand) { return operand.field.find_first_of("-+") == 0; };
  const std::ranges::subrange names(std::ranges::find_if_not(operands, is_option), operands.end());
  std::string letters;
  for (const Operand& option : std::ranges::subrange(operands.begin(), names.begin())) {
    letters += letters_in(option.field, keyword, state_);
  }
  const bool in_function = std::ranges::count(context_.scopes, Scope::function) > 0;
  const bool is_global = is_one_of(keyword, {"export", "readonly"});
  if (keyword == "local" && !in_function) return set_status("1");
  if (has_any(letters, "f") && (keyword == "export" || has_any(letters, "x"))) {
    for (const Operand& name : names) {
      const auto found = state_.variables.find(slot::function(name.field));
      if (found != state_.variables.end()) found->second.exported = !has_any(letters, "N");
    }
  }
  if (has_any(letters, "fF") || names.empty() || (has_any(letters, "p") && !is_global)) {
    return end_as_program(keyword);
  }
  if (keyword == "export" && !has_any(letters, "N")) letters += 'x';
  if (keyword == "readonly") letters += 'r';
  if (in_function && !is_global) letters += has_any(letters, "g") ? 'G' : 'L';
  set_status("0");
  for (const Operand& name : names) declare_one(keyword, letters, name);
}

/// Besides the options, `letters` has `L` to make the variable local, and `G` to reach past local ones.
void Walker::declare_one(std::string_view keyword, std::string_view letters, const Operand& operand) {
  const std::string field = without_patterns(operand.field, state_.doubts);
  const std::string text = state_.settled(field).value_or(field);
  std::optional<Assignment> assignment = operand.assignment ? operand.assignment : parse_assignment(text);
  if (!is_certain(text) && (!assignment || state_.count_doubt(text) != none)) {
    const Id cause = state_.doubt_in(text);
    if (walk_.unknown_code == none) walk_.unknown_code = cause;
    state_.forget_variables(cause);
    return set_status(Truth{.doubt = cause});
  }
  const std::string name = assignment ? assignment->name : text;
  const std::string what = fmt::format("{} {}", keyword, name);
  if (!is_name(name)) return has_any(name, "[") ? state_.refuse(what) : set_status("1");
  if (assignment && assignment->subscript &&
      (!operand.assignment || is_one_of(keyword, {"export", "readonly"}))) {
    state_.refuse(what + "[...]");
  }
  const auto hides = [&](Id scope) { return state_.variables.contains(slot::hidden(scope, name)); };
  if (has_any(letters, "G") && std::ranges::any_of(ids(1, count(context_.scopes) + 1), hides)) {
    state_.refuse(what + " past a local variable");
  }
  if (state_.edit(name).readonly && (assignment || has_any(letters, "L"))) {
    if (has_any(letters, "L") || (assignment && assignment->elements)) state_.fail(name + " is read-only");
    return set_status("1");
  }
  if (has_any(letters, "xr")) allow_for_persistence(name);
  if (has_any(letters, "L")) make_local(name);
  set_attributes(state_.edit(name), letters, what, state_);
  assign_declared(name, assignment, letters, what, state_);
}

void Walker::make_local(const std::string& name) {
  const auto function = std::ranges::find(std::views::reverse(context_.scopes), Scope::function);
  const Id scope = static_cast<Id>(context_.scopes.rend() - function);
  const Variable outer = state_.edit(name);
  if (!state_.variables.try_emplace(slot::hidden(scope, name), outer).second) return;
  Variable local{.exported = outer.exported, .opaque = outer.opaque, .export_doubt = outer.export_doubt};
  // It starts unset, unless the function was called with an assignment to it.
  for (const Id other : ids(count(context_.scopes))) {
    if (context_.scopes[other] == Scope::prefix && state_.variables.contains(slot::hidden(other + 1, name))) {
      local.values = {state_.unknown("local " + name)};
    }
  }
  state_.edit(name) = std::move(local);
}

/// Exporting a variable that was assigned before a function's name may make that assignment outlast the call.
void Walker::allow_for_persistence(const std::string& name) {
  for (const Id scope : ids(count(context_.scopes))) {
    const auto outer = state_.variables.find(slot::hidden(scope + 1, name));
    if (context_.scopes[scope] != Scope::prefix || outer == state_.variables.end()) continue;
    const Id doubt = state_.doubt(Doubt::value, name + "=... before a command");
    outer->second = {.values = {loose_mark_of(doubt)}, .export_doubt = doubt};
  }
}

void Walker::builtin_unset(const Fields& words) {
  std::string option;
  set_status("0");
  for (const std::string& field : state_.without_gaps({words.begin() + 1, words.end()})) {
    const std::string name = state_.settled(field).value_or(field);
    if (name.starts_with('-')) {
      option = name;
      if (!is_one_of(option, {"-f", "-v", "--"})) state_.refuse("unset " + option);
      continue;
    }
    const auto found = state_.variables.find(name);
    const bool is_variable = found != state_.variables.end() && !found->second.untouched;
    if (option == "-f" || (option != "-v" && !is_variable)) state_.variables.erase(slot::function(name));
    if (option == "-f") continue;
    if (!is_name(name)) {
      forget(name, "unset");
      set_status(state_.unknown("unset " + name));
      continue;
    }
    Variable& variable = state_.edit(name);
    if (variable.readonly) {
      set_status("1");
      continue;
    }
    // Unsetting the local variable of a caller uncovers the one that it hides.
    const Id scopes = count(context_.scopes);
    const auto hides = [&](Id scope) { return state_.variables.contains(slot::hidden(scope + 1, name)); };
    const bool is_own = scopes > 0 && hides(scopes - 1) && context_.scopes.back() == Scope::function;
    if (!is_own && std::ranges::any_of(ids(scopes), hides)) state_.refuse("unset " + name + " of a caller");
    variable = {.opaque = variable.opaque};
  }
}

/// Makes unknown the variable or the element that a builtin writes to.
void Walker::forget(const std::string& target, std::string_view command) {
  const std::string field = without_patterns(target, state_.doubts);
  const std::string text = state_.settled(field).value_or(field);
  const std::string name = text.substr(0, name_length(text));
  const bool is_element = !name.empty() && text[name.size()] == '[';
  if (!is_certain(text) && !is_element) return state_.forget_variables(state_.doubt_in(text));
  if (!is_name(text) && !is_element) return;
  if (is_element) {
    skip_operands(":" + text, state_);
    state_.edit(name).array = true;
  }
  assign_unknown(name, state_.doubt(Doubt::value, command), state_);
}

/// `read`, `mapfile` and `readarray`.
void Walker::builtin_read(const Fields& words) {
  const bool is_read = words[0] == "read";
  const std::string_view with_value = is_read ? "adinNptu" : "CcdnOsu";
  const Fields present = state_.without_gaps(words);
  Fields targets;
  bool fills_array = !is_read;
  for (auto word = present.begin() + 1; word != present.end(); ++word) {
    if (!word->starts_with('-')) {
      targets.push_back(*word);
      continue;
    }
    const std::size_t letter = word->find_first_of(with_value);
    if (letter == std::string::npos) continue;
    const char option = (*word)[letter];
    std::string value = word->substr(letter + 1);
    if (value.empty() && word + 1 != present.end()) value = *++word;
    if (option == 'C') state_.refuse(words[0] + " -C");
    if (option == 'a') targets.push_back(value);
    fills_array = fills_array || option == 'a';
  }
  if (targets.empty()) targets.emplace_back(is_read ? "REPLY" : "MAPFILE");
  for (const std::string& target : targets) {
    if (fills_array && is_name(target)) state_.edit(target).array = true;
    forget(target, words[0]);
  }
  set_status(state_.unknown(words[0]));
}

void Walker::builtin_getopts(const Fields& words) {
  if (words.size() > 2) forget(words[2], "getopts");
  forget("OPTARG", "getopts");
  const bool has_none = words.size() == 3 && state_.without_gaps(state_.read(slot::arguments).values).empty();
  if (has_none && state_.value_of("OPTIND") == "1") return set_status("1");
  forget("OPTIND", "getopts");
  set_status(state_.unknown("getopts"));
}

}  // namespace pipevet::shell
