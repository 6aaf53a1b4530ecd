#include "schedules/job/shell/utilities.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include "schedules/base/text.h"
#include "schedules/job/shell/arithmetic.h"
#include "schedules/job/shell/expansion.h"

namespace pipevet::shell {
namespace {

using Printed = std::optional<std::string>;

/// The number, if every utility reads the text as it and prints it the same way.
std::optional<std::int64_t> plain_integer(std::string_view text) {
  const auto number = parse_number<std::int64_t>(text);
  return number && std::to_string(*number) == text ? number : std::nullopt;
}

Printed seq_output(const Fields& bounds, State& state) {
  std::vector<std::int64_t> numbers;
  for (const std::string& bound : bounds) {
    const auto number = plain_integer(bound);
    if (!number || bound.size() > 10) return std::nullopt;
    numbers.push_back(*number);
  }
  const std::int64_t step = numbers.size() == 3 ? numbers[1] : 1;
  if (numbers.size() > 3 || step <= 0) return std::nullopt;
  std::string text;
  for (std::int64_t n = numbers.size() == 1 ? 1 : numbers.front(); n <= numbers.back(); n += step) {
    state.spend(64);
    text += fmt::format("{}\n", n);
  }
  return text;
}

/// Follows sums and products of plain integers, where expr agrees with the shell's own arithmetic.
Printed expr_output(const Fields& words, State& state) {
  bool wants_operand = true;
  for (const std::string& word : words) {
    if (word == (wants_operand ? "(" : ")")) continue;
    if (wants_operand && !is_certain(word)) return state.unknown_from(word);
    if (wants_operand ? !plain_integer(word) : !is_one_of(word, {"+", "-", "*", "/", "%"}))
      return std::nullopt;
    wants_operand = !wants_operand;
  }
  const std::string value = calculate_condition(state.joined(words, " "), state);
  return is_certain(value) ? Printed(value + "\n") : std::nullopt;
}

Printed path_output(std::string_view name, const Fields& words, State& state) {
  const auto is_path_doubt = [&](Id doubt) { return state.doubts[doubt].kind == Doubt::path; };
  const bool has_option = words.size() == 2 && matches_any("-- -[fem] -[em]P -P[em]", words[0]);
  const std::string& word = words.back();
  const std::string plain = without_marks(word);
  if (words.size() > (has_option ? 2 : 1) || plain.empty() || plain.starts_with('-') ||
      !std::ranges::all_of(doubts_in(word), is_path_doubt)) {
    return std::nullopt;
  }
  const auto as_path = [&](const std::string& text) {
    return mark_of(state.doubt(Doubt::path, name)) + text + "\n";
  };
  if (name == "realpath" || (name == "readlink" && has_option)) {
    return as_path(is_certain(word) ? resolved_path(plain, state) : plain);
  }
  if (name == "readlink" || (has_option && words[0] != "--")) return std::nullopt;
  const std::filesystem::path path = plain;
  const std::string last = path.filename().string();
  if (!is_certain(word)) {
    if (name == "dirname") return as_path((path / "..").lexically_normal().string());
    if (is_one_of(last, {".", "..", "~"})) return std::nullopt;
  }
  if (last.empty() || plain.find("//") != std::string::npos) return std::nullopt;
  if (name == "basename") return last + "\n";
  return (path.has_parent_path() ? path.parent_path().string() : ".") + "\n";
}

/// Prints the format once, and takes the arguments that it uses.
Printed formatted(std::string_view format, std::span<const std::string>& arguments, State& state) {
  std::string text;
  for (std::size_t at = 0; at < format.size(); ++at) {
    const char conversion = format[at] == '%' && at + 1 < format.size() ? format[at + 1] : ' ';
    if (format[at] != '%' || conversion == '%') {
      text += format[at];
    } else {
      std::string argument = conversion == 'd' ? "0" : "";
      if (!arguments.empty()) argument = std::exchange(arguments, arguments.subspan(1)).front();
      if (conversion != 's' && (conversion != 'd' || !plain_integer(argument))) return std::nullopt;
      text += argument;
    }
    if (format[at] == '%') ++at;
  }
  state.spend(text.size());
  return text;
}

}  // namespace

std::optional<std::string> echo_output(const Fields& arguments, State& state) {
  const auto is_operand = [&](const std::string& field) {
    const std::string word = without_marks(field);
    return word.size() < 2 || word[0] != '-' || word.find_first_not_of("neE", 1) != std::string::npos;
  };
  const Fields present = state.without_gaps(arguments);
  const auto operands = std::ranges::find_if(present, is_operand);
  const std::string options = state.joined({present.begin(), operands}, "");
  const std::string text = state.joined(options.empty() ? arguments : Fields(operands, present.end()), " ");
  if (!state.settled(options) || (has_any(options, "e") && has_any(text, "\\"))) return std::nullopt;
  // An unknown first word may be an option, and then the blank after it is not printed.
  if (operands != present.end() && state.is_filled(*operands).doubt != none && has_any(text, "\\"))
    return std::nullopt;
  return has_any(options, "n") ? text : text + "\n";
}

std::optional<std::string> printf_output(const Fields& arguments, State& state) {
  const Fields present = state.without_gaps(arguments);
  const auto is_loose = [&](const std::string& word) { return state.count_doubt(word) != none; };
  if (present.empty() || !is_certain(present[0]) || present[0].starts_with('-') ||
      std::ranges::any_of(present, is_loose)) {
    return std::nullopt;
  }
  const auto format = unescaped(present[0]);
  if (!format) return std::nullopt;
  std::string text;
  // The format is used again for as long as it takes arguments.
  for (auto rest = std::span(present).subspan(1);;) {
    const std::size_t before = rest.size();
    const Printed once = formatted(*format, rest, state);
    if (!once) return std::nullopt;
    text += *once;
    if (rest.empty() || rest.size() == before) return tightened(text);
  }
}

std::optional<std::string> program_output(std::string_view name, const Fields& arguments, State& state) {
  if (name == "expr" && !arguments.empty()) return expr_output(arguments, state);
  const Fields present = state.without_gaps(arguments);
  if (present.empty()) return std::nullopt;
  if (name == "seq") return seq_output(present, state);
  if (is_one_of(name, {"dirname", "basename", "realpath", "readlink"}))
    return path_output(name, present, state);
  return std::nullopt;
}

std::string working_folder(State& state) {
  const std::string folder = state.slot_text(slot::folder);
  return mark_of(state.doubt(Doubt::path, "$PWD")) + (folder.empty() ? "." : folder);
}

std::string resolved_path(std::string_view name, const State& state) {
  const std::filesystem::path folder = without_marks(state.slot_text(slot::folder));
  return (folder / name).lexically_normal().string();
}

}  // namespace pipevet::shell
