#include "schedules/formats/config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"

namespace pipevet {
namespace {

/// The entries whose keys start with `key` and a dot. A slash is the character after the dot.
template <class Values>
auto entries_below(Values& values, std::string_view key) {
  return std::ranges::subrange(values.lower_bound(fmt::format("{}.", key)),
                               values.lower_bound(fmt::format("{}/", key)));
}

}  // namespace

Config::Value Config::Value::list(std::vector<std::string> items, std::string file, Id line) {
  std::string text = fmt::format("[{}]", fmt::join(items, ","));
  return {std::move(text), std::move(items), std::move(file), line};
}

std::optional<bool> Config::Value::truth() const {
  std::string word = text;
  for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

void Config::set(const std::string& key, Value value) {
  erase(key);
  for (std::size_t dot = key.find('.'); dot != std::string::npos; dot = key.find('.', dot + 1)) {
    const auto above = values_.find(std::string_view(key).substr(0, dot));
    if (above != values_.end() && !above->second.items) values_.erase(above);
  }
  values_[key] = std::move(value);
}

void Config::erase(std::string_view key) {
  const auto below = entries_below(values_, key);
  values_.erase(below.begin(), below.end());
  values_.erase(std::string(key));
}

void Config::overlay(const Config& other, const std::string& prefix) {
  for (const auto& [key, value] : other.values_) set(prefix + key, value);
}

Config Config::section(std::string_view key) const {
  Config part;
  for (const auto& [name, value] : entries_below(values_, key))
    part.values_[name.substr(key.size() + 1)] = value;
  return part;
}

const Config::Value* Config::find(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

bool Config::has(std::string_view key) const {
  const Value* value = find(key);
  return value != nullptr && !value->is_null();
}

bool Config::has_section(std::string_view key) const { return !entries_below(values_, key).empty(); }

void Config::refuse(std::string_view key, const std::string& cause) const {
  const Value& value = values_.find(key)->second;
  throw InvalidInput(cause, value.file, {value.line});
}

std::optional<std::string> Config::text(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr || value->is_null()) return std::nullopt;
  if (!value->doubt.empty()) refuse(key, fmt::format("`{}` is not known: {}", key, value->doubt));
  return value->text;
}

Id Config::whole(std::string_view key, const std::string& text) const {
  const double number = parse_number<double>(text).value_or(-1);
  const bool fits = number >= 0 && number <= static_cast<double>(limits::job_size.most);
  if (!fits || number != static_cast<Id>(number)) {
    refuse(key, fmt::format("`{}` must be a whole number up to 2^30, not {}", key, quote(text)));
  }
  return static_cast<Id>(number);
}

std::optional<Id> Config::number(std::string_view key) const {
  const auto written = text(key);
  return written ? std::optional(whole(key, *written)) : std::nullopt;
}

bool Config::is_on(std::string_view key, bool otherwise) const {
  const auto written = text(key);
  if (!written) return otherwise;
  const auto truth = find(key)->truth();
  if (!truth) refuse(key, fmt::format("`{}` must be true or false, not {}", key, quote(*written)));
  return *truth;
}

std::vector<std::string> Config::list(std::string_view key) const {
  const auto written = text(key);
  return written ? find(key)->items.value_or(std::vector{*written}) : std::vector<std::string>();
}

std::vector<Id> Config::numbers(std::string_view key) const {
  std::vector<Id> all;
  for (const std::string& item : list(key)) all.push_back(whole(key, item));
  return all;
}

}  // namespace pipevet
