#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "schedules/base/text.h"
#include "schedules/job/config/compose.h"

namespace pipevet::config {
namespace {

using megatron::Token;

bool is_key(std::string_view text) {
  const auto in_key = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-.@/").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !text.empty() &&
         (std::isalpha(static_cast<unsigned char>(text.front())) != 0 || text.front() == '_') &&
         std::ranges::all_of(text, in_key);
}

/// The key of `KEY=VALUE`, without Hydra's signs for adding and removing.
std::string_view key_in(std::string_view word) {
  word.remove_prefix(std::min(word.find_first_not_of("+~"), word.size()));
  return word.substr(0, word.find('='));
}

/// A list or a map is written as in YAML. Any other text in brackets is a value by itself.
void assign(Config& config, const std::string& key, std::string_view text, const Token& token) {
  if (text.size() > 1 && text.find_first_of("'\"") == 0 && text.back() == text.front()) {
    text = text.substr(1, text.size() - 2);
  } else if (token.doubt.empty() && (text.starts_with('[') || text.starts_with('{'))) {
    try {
      std::string spaced;
      for (const char c : text) spaced += c == ':' && text.front() == '{' ? ": " : std::string(1, c);
      const Config parsed = read_yaml({"value: " + spaced, token.file});
      for (auto [name, value] : parsed.all()) {
        value.line = token.line;
        config.set(key + name.substr(std::string_view("value").size()), std::move(value));
      }
      return;
    } catch (const InvalidInput&) {  // NOLINT(bugprone-empty-catch): the text is then no list or map.
    }
  }
  std::string digits(text);
  std::erase(digits, '_');  // Hydra's numbers may be written as 4_096.
  config.set(key, {parse_number<Id>(digits) ? digits : std::string(text),
                   {},
                   token.file,
                   token.line,
                   token.doubt,
                   token.variable});
}

/// Takes `--a.b-c VALUE...`, `--a.b-c=VALUE`, or a switch, `--a.b-c` or `--a.no-b-c`, from the words.
void take_dotted_flag(std::span<const Token>& words, Config& config) {
  Token token = words.front();
  const std::size_t sign = token.text.find('=');
  std::string key = key_of_override(token.text);
  std::vector<std::string> values;
  if (sign != std::string::npos) values.push_back(token.text.substr(sign + 1));
  for (words = words.subspan(1); !words.empty() && !words.front().text.starts_with("--");
       words = words.subspan(1)) {
    if (!values.empty() && words.front().text.empty()) break;
    values.push_back(words.front().text);
    if (!words.front().doubt.empty()) token = words.front();
  }
  const std::size_t last = key.rfind('.') + 1;
  if (values.empty() && key.compare(last, 3, "no_") == 0)
    return assign(config, key.erase(last, 3), "false", token);
  if (values.empty()) values.emplace_back("true");
  assign(config, key, values.size() > 1 ? fmt::format("[{}]", fmt::join(values, ",")) : values.front(),
         token);
}

}  // namespace

bool is_override(std::string_view word) {
  if (word.starts_with("--")) {
    const std::string_view key = word.substr(2, word.find('=') - 2);
    return is_key(key) && key.find('.') != std::string_view::npos;
  }
  return is_key(key_in(word)) && (word.starts_with('~') || word.find('=') != std::string_view::npos);
}

std::string key_of_override(std::string_view word) {
  if (!is_override(word)) return {};
  if (!word.starts_with("--")) return std::string(key_in(word));
  std::string key(key_in(word.substr(2)));
  std::ranges::replace(key, '-', '_');
  return key;
}

void apply_overrides(std::span<const Token> words, Config& config) {
  while (!words.empty()) {
    const Token& token = words.front();
    if (token.text.starts_with("--") && is_override(token.text)) {
      take_dotted_flag(words, config);
      continue;
    }
    words = words.subspan(1);
    if (token.text.empty() && !token.doubt.empty()) {
      throw InvalidInput("cannot tell which settings are added here: " + token.doubt, token.file,
                         {token.line});
    }
    if (!is_override(token.text)) continue;
    const std::string key(key_in(token.text));
    if (token.text.starts_with('~')) {
      config.set(key, {"null", {}, token.file, token.line, token.doubt, token.variable});
    } else {
      assign(config, key, std::string_view(token.text).substr(token.text.find('=') + 1), token);
    }
  }
}

}  // namespace pipevet::config
