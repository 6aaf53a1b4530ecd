#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/base/error.h"
#include "schedules/formats/source.h"

namespace pipevet {

/// Nested settings from YAML, JSON or TOML, under keys with dots, such as `policy.train_micro_batch_size`.
/// An accessor throws InvalidInput at the line of a value that is in doubt or has another type.
class Config {
 public:
  struct Value {
    std::string text{};  ///< A scalar as it is written, `null` for none; or a list in brackets.
    /// The items of a list. One that is itself nested is empty here, and has keys of its own: `list.0.key`.
    std::optional<std::vector<std::string>> items{};
    std::string file{};
    Id line = 0;
    std::string doubt{};     ///< Why the value is not known; empty if it is.
    std::string variable{};  ///< The environment variable that would settle the doubt, if there is one.

    static Value list(std::vector<std::string> items, std::string file, Id line);
    bool is_null() const { return doubt.empty() && (text == "null" || text == "None"); }
    /// What the value says, if it is a truth value in any of YAML's and Python's spellings.
    std::optional<bool> truth() const;
  };
  using Values = std::map<std::string, Value, std::less<>>;

  const Values& all() const { return values_; }
  /// Sets a key, in place of anything above or below it.
  void set(const std::string& key, Value value);
  /// Erases a key and all that is below it.
  void erase(std::string_view key);
  /// Sets each of the other's keys, with `prefix` before it.
  void overlay(const Config& other, const std::string& prefix = {});
  /// The keys below `key`, without that part of their names.
  Config section(std::string_view key) const;

  /// The value of a key, even if it is null or in doubt; or null if the key is absent.
  const Value* find(std::string_view key) const;
  /// Whether a key has a value other than null.
  bool has(std::string_view key) const;
  bool has_section(std::string_view key) const;

  // These take a null value to be absent.
  std::optional<std::string> text(std::string_view key) const;
  std::optional<Id> number(std::string_view key) const;
  bool is_on(std::string_view key, bool otherwise = false) const;
  /// The items of a list; or a scalar, as the only item.
  std::vector<std::string> list(std::string_view key) const;
  std::vector<Id> numbers(std::string_view key) const;

  /// Throws InvalidInput at the line of a key that is there.
  [[noreturn]] void refuse(std::string_view key, const std::string& cause) const;

 private:
  Id whole(std::string_view key, const std::string& text) const;

  Values values_;
};

/// Reads YAML whose top level is a map. That includes JSON, with the `Infinity` and `NaN` that Python writes.
/// Aliases and merge keys are expanded. Throws InvalidInput.
Config read_yaml(const Source& source);
/// Reads TOML. Throws InvalidInput.
Config read_toml(const Source& source);

}  // namespace pipevet
