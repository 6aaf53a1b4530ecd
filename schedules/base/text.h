#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pipevet {

/// The text without the spaces, tabs and line breaks at its ends.
std::string_view trim(std::string_view text);

/// Cuts the text at each separator, and trims the pieces. Empty pieces are kept.
std::vector<std::string_view> split(std::string_view text, char separator);

/// A number with its noun, such as "1 step", "2 steps" or "2 passes".
std::string plural(std::uint64_t n, std::string_view noun);

/// Joins items as a sentence would: "a", "a or b", "a, b or c".
std::string enumerate(const std::vector<std::string>& items, std::string_view conjunction);

/// The text as one word of a shell, in quotes if it needs them.
std::string shell_quoted(std::string_view text);

/// How many characters must be added, dropped or changed to turn `a` into `b`. Where that is more than
/// `most`, the result is only sure to be above `most`.
std::size_t edit_distance(std::string_view a, std::string_view b, std::size_t most);

/// The end of a message, "; did you mean x?", if one of the names is close to what was typed. Otherwise
/// empty.
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names);
/// The end of a message: what did_you_mean gives, or if no name is close, "; choose a, b or c".
std::string choose_from(std::string_view typed, const std::vector<std::string>& names);

/// Whether the text matches any of some shell patterns, such as `wandb_*`, with spaces between them.
bool matches_any(std::string_view patterns, const std::string& text);

/// The value of an environment variable, which is empty if the variable is not set.
std::string_view environment(const char* name);

/// The number that the whole text spells, if it fits the type.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* const first = std::to_address(text.begin());
  const char* const last = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(first, last, value);
  if (error != std::errc() || stop != last) return std::nullopt;
  return value;
}

}  // namespace pipevet
