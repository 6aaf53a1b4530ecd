#include "schedules/job/megatron/arguments.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"

namespace pipevet::megatron {
namespace {

bool is_flag(std::string_view word) {
  return word.starts_with("--") && word.size() > 2 && std::isalpha(static_cast<unsigned char>(word[2])) != 0;
}

bool is_modelled(const FlagMeaning& meaning) {
  return meaning.known != nullptr && meaning.known->treatment == Treatment::modelled;
}

std::optional<std::string> truth_in(std::string_view word) {
  if (word == "true" || word == "True") return "true";
  if (word == "false" || word == "False") return "false";
  return std::nullopt;
}

class FlagReader {
 public:
  explicit FlagReader(std::span<const Token> tokens) : tokens_(tokens) {}

  Arguments read() && {
    while (!tokens_.empty()) {
      const Token& token = take();
      is_flag(token.text) ? read_flag(token) : refuse_stray(token);
    }
    return std::move(arguments_);
  }

 private:
  const Token& take() {
    const Token& token = tokens_.front();
    tokens_ = tokens_.subspan(1);
    return token;
  }

  bool has_value() const { return !tokens_.empty() && !is_flag(tokens_.front().text); }

  /// A word that is not known may hold any flag, so nothing could be trusted after it.
  static void refuse_stray(const Token& token) {
    // One that is partly known is a path or a name, which a condition has left beside its like.
    if (token.text.empty() == token.doubt.empty()) return;
    throw InvalidInput(token.doubt.empty() ? fmt::format("{} is no flag, and no value of the flag before it",
                                                         quote(token.text))
                                           : "cannot tell which flags are added here: " + token.doubt,
                       token.file, {token.line});
  }

  void read_flag(const Token& flag) {
    if (flag.text.find(' ') < flag.text.find('=')) {
      throw InvalidInput(fmt::format("{} is quoted as one word, which Megatron refuses", quote(flag.text)),
                         flag.file, {flag.line});
    }
    const std::size_t sign = flag.text.find('=');
    Argument argument{.file = flag.file, .line = flag.line, .doubt = flag.doubt, .variable = flag.variable};
    argument.flag = flag.text.substr(0, sign);
    argument.words = {argument.flag};
    const FlagMeaning meaning = meaning_of(argument.words.front());
    if (sign != std::string::npos) {
      add_value(argument, flag.text.substr(sign + 1));
    } else if (meaning.value.empty()) {
      read_values(meaning, argument);
    } else if (has_value() && truth_in(tokens_.front().text)) {
      take_value(argument);
    }
    argument.value = truth_in(argument.value).value_or(argument.value);
    if (!meaning.value.empty()) return set_switch(meaning, std::move(argument));
    if (argument.value.empty() && is_modelled(meaning) && argument.doubt.empty()) {
      argument.doubt = "it is given no value";
    }
    if (argument.value.empty()) argument.value = "true";
    arguments_.set(meaning.name, std::move(argument));
  }

  /// A flag that needs no value may still have `true` after it, or `false` to say the opposite.
  void set_switch(const FlagMeaning& meaning, Argument argument) {
    if (argument.value.empty() || argument.value == "true") {
      argument.value = meaning.value;
    } else if (argument.value == "false") {
      if (!truth_in(meaning.value)) return;
      argument.value = meaning.value == "true" ? "false" : "true";
    }
    argument.words.clear();
    arguments_.set(meaning.name, std::move(argument));
  }

  static bool belongs(const Token& next, const FlagMeaning& meaning, const Argument& argument) {
    const bool is_first = argument.value.empty() && argument.doubt.empty();
    // Each side of a condition that is not known leaves a value of its own.
    if (!argument.doubt.empty() && !next.doubt.empty()) return true;
    if (is_modelled(meaning) && meaning.known->takes == Takes::value) return is_first;
    // A word of which nothing is known may be further flags, unless a value is known to be due.
    if (!next.text.empty() || next.doubt.empty()) return true;
    return is_first && meaning.known != nullptr;
  }

  static void add_value(Argument& argument, const std::string& word) {
    argument.value += (argument.value.empty() ? "" : " ") + word;
    argument.words.push_back(word);
  }

  void take_value(Argument& argument) {
    const Token& token = take();
    add_value(argument, token.text);
    if (!argument.doubt.empty() || token.doubt.empty()) return;
    argument.file = token.file;
    argument.line = token.line;
    argument.doubt = token.doubt;
    argument.variable = token.variable;
  }

  void read_values(const FlagMeaning& meaning, Argument& argument) {
    while (has_value() && belongs(tokens_.front(), meaning, argument)) take_value(argument);
  }

  std::span<const Token> tokens_;
  Arguments arguments_;
};

/// Megatron takes at most one way to say each of these, and a second way replaces the first.
std::vector<std::string_view> displaced_by(std::string_view name, std::string_view value) {
  static const std::map<std::string_view, std::string_view> rivals{
      {"num_layers_per_virtual_pipeline_stage",
       "num_virtual_stages_per_pipeline_rank pipeline_model_parallel_layout"},
      {"num_virtual_stages_per_pipeline_rank",
       "num_layers_per_virtual_pipeline_stage pipeline_model_parallel_layout"},
      {"pipeline_model_parallel_layout",
       "num_layers_per_virtual_pipeline_stage num_virtual_stages_per_pipeline_rank "
       "account_for_embedding_in_pipeline_split account_for_loss_in_pipeline_split "
       "decoder_first_pipeline_num_layers decoder_last_pipeline_num_layers"},
      {"hybrid_layer_pattern", "hybrid_override_pattern"},
      {"hybrid_override_pattern", "hybrid_layer_pattern"},
      {"vocab_size", "padded_vocab_size"},
      {"bf16", "fp16"},
      {"fp16", "bf16"}};
  if (name == "recompute_granularity" && value != "full") return {"recompute_method", "recompute_num_layers"};
  const auto found = rivals.find(name);
  if (found == rivals.end() || value == "None" || value == "false") return {};
  return split(found->second, ' ');
}

}  // namespace

void Arguments::override_with(const Arguments& other) {
  for (const auto& [name, argument] : other.all_) {
    for (const std::string_view rival : displaced_by(name, argument.value)) erase(rival);
  }
  for (const auto& [name, argument] : other.all_) all_[name] = argument;
}

void Arguments::refuse(std::string_view name, const std::string& cause) const {
  const Argument& argument = all_.find(name)->second;
  throw InvalidInput(cause, argument.file, {argument.line});
}

Finding Arguments::refusal_at(std::initializer_list<std::string_view> names, std::string message,
                              std::string hint) const {
  Finding finding{.message = std::move(message), .hint = std::move(hint)};
  for (const std::string_view name : names) {
    const auto found = all_.find(name);
    if (found == all_.end() || found->second.line == 0) continue;
    finding.file = found->second.file;
    finding.place = {found->second.line};
    break;
  }
  return finding;
}

std::string Arguments::label(std::string_view name) const {
  const auto found = all_.find(name);
  return found == all_.end() || found->second.key.empty() ? flag_of(name) : found->second.key;
}

std::optional<std::string> Arguments::flagged(std::string_view name) const {
  const auto found = all_.find(name);
  if (found == all_.end() || found->second.flag.empty() || !found->second.doubt.empty()) return std::nullopt;
  return text(name);
}

bool Arguments::uses(std::string_view name) const {
  const auto found = all_.find(name);
  if (found == all_.end()) return false;
  const KnownArgument* known = known_argument(name);
  return known == nullptr || !found->second.doubt.empty() || !known->is_default(found->second.value);
}

std::optional<std::string> Arguments::text(std::string_view name) const {
  const auto found = all_.find(name);
  if (found == all_.end()) return std::nullopt;
  const Argument& argument = found->second;
  if (!argument.doubt.empty()) {
    if (!argument.key.empty() && !argument.variable.empty())
      refuse(name, fmt::format("{} is not known: {}", argument.key, argument.doubt));
    const KnownArgument* known = known_argument(name);
    const bool is_switch = known != nullptr && known->takes == Takes::nothing;
    refuse(name, fmt::format("{} is not known: {}; end the command with `-- {}{}`", label(name),
                             argument.doubt, flag_of(name),
                             is_switch ? fmt::format("` or `-- {} false", flag_of(name)) : " VALUE"));
  }
  if (argument.value == "None" || argument.value == "null") return std::nullopt;
  // A script that builds its command twice over leaves a pair of quotes on some values.
  const std::string& value = argument.value;
  const bool quoted = value.size() > 1 && value.find_first_of("'\"") == 0 && value.back() == value.front();
  return quoted ? value.substr(1, value.size() - 2) : value;
}

std::optional<Id> Arguments::number(std::string_view name, Id least) const {
  const auto value = text(name);
  if (!value) return std::nullopt;
  const auto parsed = parse_number<Id>(*value);
  if (!parsed || *parsed < least || *parsed > limits::job_size.most) {
    refuse(name, fmt::format("{} takes a whole number from {} to {}, not {}", label(name), least,
                             limits::job_size.most, quote(*value)));
  }
  return parsed;
}

std::optional<double> Arguments::real(std::string_view name) const {
  const auto value = text(name);
  if (!value) return std::nullopt;
  const auto parsed = parse_number<double>(*value);
  if (!parsed || std::isnan(*parsed) || std::abs(*parsed) > 1e6) {
    refuse(name, fmt::format("{} takes a number up to a million, not {}", label(name), quote(*value)));
  }
  return parsed;
}

bool Arguments::is_on(std::string_view name, bool otherwise) const {
  return text(name) ? choice(name, {"true", "false"}) == "true" : otherwise;
}

std::string Arguments::choice(std::string_view name, const std::vector<std::string>& words) const {
  const std::string value = text(name).value_or(words.front());
  if (std::ranges::find(words, value) == words.end()) {
    std::vector<std::string> shown = words;
    std::erase(shown, "");
    refuse(name, fmt::format("{} takes {}, not {}", label(name), enumerate(shown, "or"), quote(value)));
  }
  return value;
}

Id required(const Arguments& arguments, std::string_view name, std::string_view remedy) {
  if (const auto size = arguments.number(name)) return *size;
  const std::string file =
      arguments.all().empty()
          ? ""
          : std::ranges::max(arguments.all() | std::views::values, {}, &Argument::file).file;
  throw InvalidInput(remedy.empty()
                         ? fmt::format("the job lacks {0}; end the command with `-- {0} N`", flag_of(name))
                         : fmt::format("the job does not say its {}", remedy),
                     file);
}

bool uses_fsdp(const Arguments& arguments) {
  return arguments.is_on("use_megatron_fsdp") || arguments.is_on("use_custom_fsdp") ||
         arguments.is_on("use_torch_fsdp2");
}

Arguments parse_flags(std::span<const Token> tokens) { return FlagReader(tokens).read(); }

Arguments parse_flags(const std::vector<std::string>& words) {
  std::vector<Token> tokens;
  tokens.reserve(words.size());
  for (const std::string& word : words) tokens.push_back({word});
  return parse_flags(tokens);
}

Arguments defaults_of(std::string_view flags) {
  std::vector<std::string> words;
  for (const std::string_view word : split(flags, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  const Arguments flagged = parse_flags(words);
  Arguments arguments;
  for (const auto& [name, argument] : flagged.all()) arguments.set(name, {argument.value});
  return arguments;
}

bool is_modelled_flag(std::string_view word) {
  return is_flag(word) && is_modelled(meaning_of(word.substr(0, word.find('='))));
}

std::string spelled(std::string_view name, const Argument& argument) {
  const KnownArgument* known = known_argument(name);
  if (known != nullptr && known->takes == Takes::nothing && truth_in(argument.value)) {
    return argument.value == "true" ? flag_of(name) : negative_flag_of(name);
  }
  const bool is_list = known != nullptr && known->takes == Takes::list;
  std::vector<std::string_view> values{argument.value};
  if (!argument.words.empty()) values.assign(argument.words.begin() + 1, argument.words.end());
  if (is_list && argument.words.empty()) values = split(argument.value, ' ');
  // Only whoever wrote a fork's flag knows whether it has dashes or underscores.
  std::string text =
      shell_quoted(known == nullptr && !argument.words.empty() ? argument.words.front() : flag_of(name));
  for (const std::string_view value : values) text += (is_flag(value) ? "=" : " ") + shell_quoted(value);
  return text;
}

}  // namespace pipevet::megatron
