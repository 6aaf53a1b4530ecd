#include "schedules/formats/settings_file.h"

#include <fmt/core.h>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/formats/json_text.h"

namespace pipevet {

SettingsFile::SettingsFile(const Source& source) : file_(source.file) {
  limits::script_bytes.check(source.text.size(), file_);
  JsonText json(plain_text(source), file_);
  json.document([&](JsonText::Value root) {
    json.fields(root, "the file", [&](std::string_view key, JsonText::Value value) {
      const Place place = json.place_of(value);
      if (std::string text = json.verbatim(value); text != "null") {
        fields_[std::string(key)] = {std::move(text), place};
      }
    });
  });
}

std::vector<std::string> SettingsFile::keys() const {
  const auto names = std::views::keys(fields_);
  return {names.begin(), names.end()};
}

void SettingsFile::refuse(std::string_view key, const std::string& cause) const {
  throw InvalidInput(cause, file_, field(key).place);
}

void SettingsFile::expected(std::string_view key, std::string_view what) const {
  refuse(key, fmt::format("`{}` must be {}, not {}", key, what, quote(field(key).json)));
}

std::string SettingsFile::text(std::string_view key) const {
  const std::string& json = field(key).json;
  if (!json.starts_with('"')) expected(key, "a string");
  JsonText string(fmt::format(R"({{"":{}}})", json), file_);
  std::string text;
  string.document([&](JsonText::Value root) {
    string.fields(root, key,
                  [&](std::string_view, JsonText::Value value) { text = string.string(value, key); });
  });
  return text;
}

double SettingsFile::real(std::string_view key) const {
  const auto number = parse_number<double>(field(key).json);
  if (!number) expected(key, "a number");
  return *number;
}

Id SettingsFile::whole(std::string_view key) const {
  const double number = parse_number<double>(field(key).json).value_or(-1);
  const bool fits = number >= 0 && number <= static_cast<double>(limits::job_size.most);
  if (!fits || number != static_cast<Id>(number)) expected(key, "a whole number up to 2^30");
  return static_cast<Id>(number);
}

}  // namespace pipevet
