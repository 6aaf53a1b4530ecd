#pragma once

#include <simdjson.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "schedules/base/error.h"

namespace pipevet {

/// The top-level keys of a JSON object, up to the first of `last_keys` or the first error of syntax.
/// Empty for a text that is no object.
std::set<std::string> top_level_keys(std::string_view text, const std::set<std::string>& last_keys);

/// A JSON file read once from front to back, with no tree in memory.
/// Each accessor takes the name of its field, and throws InvalidInput at the value that has another type.
class JsonText {
 public:
  using Value = simdjson::ondemand::value;

  JsonText(std::string text, std::string file);

  /// Calls `read` with the top-level value, which must be an object or a list.
  template <class Read>
  void document(Read read) {
    try {
      simdjson::ondemand::document root = parser_.iterate(text_.data(), text_.size(), text_.capacity());
      read(Value(root.get_value()));
      if (root.current_location().error() == simdjson::SUCCESS) fail_on_syntax();
    } catch (const simdjson::simdjson_error& error) {
      if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
      fail_on_syntax();
    }
  }

  /// Calls `visit(key, value)` for each field of an object.
  template <class Visit>
  void fields(Value value, std::string_view what, Visit visit) {
    expect(value, Type::object, what, "an object");
    for (simdjson::ondemand::field field : value.get_object()) {
      const std::string_view key = key_of(field);
      visit(key, field.value());
    }
  }

  template <class Visit>
  void elements(Value value, std::string_view what, Visit visit) {
    expect(value, Type::array, what, "a list");
    for (const Value element : value.get_array()) visit(element);
  }

  /// Reads a string. The view lasts as long as this object.
  std::string_view string(Value value, std::string_view what);
  bool boolean(Value value, std::string_view what);
  std::int64_t integer(Value value, std::string_view what);
  double number(Value value, std::string_view what);
  /// Reads a whole number from 0 up.
  Id index(Value value, std::string_view what);
  static bool is_null(Value value);
  /// The text of any value, checked for syntax and without the space between its tokens.
  std::string verbatim(Value value);

  /// The line and column of a value. It is fast when values are asked for in the order of the file.
  Place place_of(Value value) {
    return place_at(static_cast<std::size_t>(value.raw_json_token().data() - text_.data()));
  }

  const std::string& file() const { return file_; }
  /// Throws for a value that is wrong, unless broken syntax is what made it look so.
  [[noreturn]] void fail(Place place, const std::string& cause);

 private:
  using Type = simdjson::ondemand::json_type;

  void expect(Value value, Type type, std::string_view what, std::string_view expected) {
    if (value.type().value() != type) fail_on_type(value, what, expected);
  }
  static std::string_view key_of(simdjson::ondemand::field& field);
  Place place_at(std::size_t offset);
  void check_syntax();
  [[noreturn]] void fail_on_syntax();
  [[noreturn]] void fail_on_type(Value value, std::string_view what, std::string_view expected);

  std::string text_;
  std::string file_;
  simdjson::ondemand::parser parser_;
  // How far lines have been counted.
  std::size_t counted_ = 0;
  std::size_t line_start_ = 0;
  Id line_ = 1;
};

}  // namespace pipevet
