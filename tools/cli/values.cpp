#include "tools/cli/values.h"

#include <fmt/core.h>

#include "schedules/base/text.h"
#include "schedules/job/shell/expansion.h"

namespace pipevet::cli {
namespace {

/// Notes a range for `key` in place of any earlier one. Returns its first value, or `text` if that is no
/// range.
std::string_view take_range(std::string_view key, std::string_view text, std::vector<Range>& ranges) {
  std::erase_if(ranges, [&](const Range& range) { return range.key == key; });
  const std::size_t dots = text.find("..");
  if (dots == std::string_view::npos) return text;
  const auto first = parse_number<Id>(text.substr(0, dots));
  const bool is_open = dots + 2 == text.size();
  if (is_open && key != "microbatches")
    throw InvalidInput("only the range of the microbatches may have no end");
  const auto last = is_open ? none : parse_number<Id>(text.substr(dots + 2));
  if (!first || !last || *first > *last || (*last == none && !is_open)) {
    throw InvalidInput(fmt::format("{} is no range for {}; write one like 2..16", quote(text), key));
  }
  ranges.push_back({std::string(key), *first, *last});
  return text.substr(0, dots);
}

}  // namespace

Id read_size(std::string_view flag, std::string_view text) {
  const auto size = parse_number<Id>(text);
  if (size && *size > 0) return *size;
  const bool too_large = !size && !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
  throw InvalidInput(too_large ? fmt::format("{} {} is past the limit", flag, quote(text))
                               : fmt::format("{} takes a whole number from 1 up, not {}", flag, quote(text)));
}

Id read_size_or_range(std::string_view key, std::string_view text, std::vector<Range>& ranges) {
  // Megatron prints a pipeline without interleaving so.
  if (key == "vp" && (text == "None" || text == "null")) return 1;
  return read_size(fmt::format("--{}", key), take_range(key, text, ranges));
}

app::Setting read_setting(std::string_view text, std::vector<Range>& ranges) {
  const auto sides = split(text, '=');
  if (sides.size() != 2) throw InvalidInput(fmt::format("--set takes KEY=VALUE, not {}", quote(text)));
  return app::Setting(sides[0], take_range(Request::canonical(sides[0]), sides[1], ranges));
}

std::vector<app::NamedSchedule> read_schedules(std::string_view list) {
  std::vector<app::NamedSchedule> schedules;
  for (const std::string_view text : split(list, ',')) {
    const std::vector<std::string_view> parts = split(text, ':');
    app::NamedSchedule& named =
        schedules.emplace_back(app::NamedSchedule{std::string(text), std::string(parts.front())});
    for (const std::string_view part : parts | std::views::drop(1)) {
      const auto sides = split(part, '=');
      if (sides.size() != 2) {
        throw InvalidInput(fmt::format("--schedule takes NAME or NAME:KEY=VALUE, not {}", quote(text)));
      }
      named.settings.emplace_back(sides[0], sides[1]);
    }
  }
  return schedules;
}

app::JobVariant read_variant(const std::string& text) {
  std::vector<shell::Word> words;
  for (std::string_view rest = trim(text); !rest.empty();
       rest = trim(rest.substr(words.back().text.size()))) {
    std::size_t end = 0;
    while (end < rest.size() && rest[end] != ' ') end = shell::skip_construct(rest, end);
    words.push_back({std::string(rest.substr(0, end))});
  }
  shell::State state;
  return {text, shell::expand_words(words, state)};
}

}  // namespace pipevet::cli
