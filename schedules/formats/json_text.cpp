#include "schedules/formats/json_text.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "schedules/base/text.h"
#include "schedules/formats/source.h"

namespace pipevet {
namespace {

static_assert(text_padding >= simdjson::SIMDJSON_PADDING);

/// Finds where a text stops being JSON. simdjson only says that it does.
struct SyntaxProbe : nlohmann::json::json_sax_t {
  std::size_t offset = 0;
  std::string cause;

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return true; }
  bool key(string_t& /*name*/) override { return true; }
  bool end_object() override { return true; }
  bool start_array(std::size_t /*size*/) override { return true; }
  bool end_array() override { return true; }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    std::string_view what = error.what();
    if (const auto dash = what.find(" - "); dash != std::string_view::npos) what.remove_prefix(dash + 3);
    offset = position == 0 ? 0 : position - 1;
    cause = what.substr(0, std::min<std::size_t>(what.find("; last read"), 120));
    return false;
  }
};

/// Collects an object's own keys, and skips their values.
struct KeyCollector : SyntaxProbe {
  const std::set<std::string>* last_keys = nullptr;
  std::set<std::string> keys;
  std::size_t depth = 0;

  bool start_object(std::size_t /*size*/) override { return ++depth > 0; }
  bool end_object() override { return --depth > 0; }
  bool key(string_t& name) override {
    if (depth > 1) return true;
    keys.insert(name);
    return !last_keys->contains(name);
  }
};

/// The characters from `first` to the next quote, if no escape comes before it.
std::optional<std::string_view> plain_string(const char* first) {
  const char* last = first;
  while (*last != '"' && *last != '\\') ++last;
  return *last == '"' ? std::optional(std::string_view(first, last)) : std::nullopt;
}

}  // namespace

std::set<std::string> top_level_keys(std::string_view text, const std::set<std::string>& last_keys) {
  KeyCollector collector;
  collector.last_keys = &last_keys;
  if (trim(text).starts_with('{')) nlohmann::json::sax_parse(text, &collector);
  return std::move(collector.keys);
}

JsonText::JsonText(std::string text, std::string file) : text_(std::move(text)), file_(std::move(file)) {
  text_.reserve(text_.size() + text_padding);
}

// Strings with no escape are used where they lie, which spares a third of the file's size in memory.
std::string_view JsonText::key_of(simdjson::ondemand::field& field) {
  const auto plain = plain_string(field.key().raw());
  if (plain) return *plain;
  // In simdjson 3.6, only the result's method can be called without an argument, and 3.0 takes none.
  return simdjson::simdjson_result<simdjson::ondemand::field>(simdjson::ondemand::field(field))
      .unescaped_key()
      .value();
}

std::string_view JsonText::string(Value value, std::string_view what) {
  expect(value, Type::string, what, "a string");
  const auto plain = plain_string(&value.raw_json_token()[1]);
  return plain ? *plain : value.get_string().value();
}

bool JsonText::boolean(Value value, std::string_view what) {
  expect(value, Type::boolean, what, "true or false");
  return value.get_bool();
}

std::int64_t JsonText::integer(Value value, std::string_view what) {
  std::int64_t number = 0;
  if (value.get_int64().get(number) != simdjson::SUCCESS) fail_on_type(value, what, "a whole number");
  return number;
}

double JsonText::number(Value value, std::string_view what) {
  double number = 0;
  if (value.get_double().get(number) != simdjson::SUCCESS) fail_on_type(value, what, "a number");
  return number;
}

Id JsonText::index(Value value, std::string_view what) {
  const std::int64_t number = integer(value, what);
  if (number < 0 || std::cmp_greater_equal(number, none))
    fail_on_type(value, what, fmt::format("between 0 and {}", none - 1));
  return static_cast<Id>(number);
}

bool JsonText::is_null(Value value) {
  const std::string_view token = value.raw_json_token();
  return token.starts_with('n') && trim(token) == "null";
}

std::string JsonText::verbatim(Value value) {
  const std::string_view raw = simdjson::to_json_string(value);
  std::string compact(raw.size() + text_padding, ' ');
  std::size_t size = 0;
  if (!nlohmann::json::accept(raw) ||
      simdjson::minify(raw.data(), raw.size(), compact.data(), size) != simdjson::SUCCESS) {
    fail_on_syntax();
  }
  compact.resize(size);
  return compact;
}

Place JsonText::place_at(std::size_t offset) {
  if (offset < line_start_) {
    counted_ = line_start_ = 0;
    line_ = 1;
  }
  const std::string_view before = std::string_view(text_).substr(0, offset);
  for (auto end = before.find('\n', counted_); end != std::string_view::npos;
       end = before.find('\n', end + 1)) {
    ++line_;
    line_start_ = end + 1;
  }
  counted_ = offset;
  return {line_, static_cast<Id>(offset - line_start_ + 1)};
}

void JsonText::check_syntax() {
  SyntaxProbe probe;
  if (nlohmann::json::sax_parse(text_, &probe)) return;
  throw InvalidInput("this is not JSON: " + probe.cause, file_,
                     place_at(std::min(probe.offset, text_.size())));
}

void JsonText::fail(Place place, const std::string& cause) {
  check_syntax();
  throw InvalidInput(cause, file_, place);
}

void JsonText::fail_on_syntax() { fail({1}, "this is not JSON"); }

void JsonText::fail_on_type(Value value, std::string_view what, std::string_view expected) {
  const std::string_view token = trim(value.raw_json_token());
  std::string found = quote(token);
  if (token == "[" || token == "{") found = token == "[" ? "a list" : "an object";
  fail(place_of(value), fmt::format("`{}` must be {}, not {}", what, expected, found));
}

}  // namespace pipevet
