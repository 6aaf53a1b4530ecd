#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/formats/source.h"

namespace pipevet {

/// The top level of a small JSON object. A key whose value is null is absent.
/// An accessor throws InvalidInput at the line of a value that has another type.
class SettingsFile {
 public:
  explicit SettingsFile(const Source& source);

  std::vector<std::string> keys() const;
  bool has(std::string_view key) const { return fields_.contains(key); }

  // `text`, `real` and `whole` need the key to be there.
  std::string text(std::string_view key) const;
  double real(std::string_view key) const;
  Id whole(std::string_view key) const;

  [[noreturn]] void refuse(std::string_view key, const std::string& cause) const;

 private:
  struct Field {
    std::string json;
    Place place;
  };

  const Field& field(std::string_view key) const { return fields_.find(key)->second; }
  [[noreturn]] void expected(std::string_view key, std::string_view what) const;

  std::string file_;
  std::map<std::string, Field, std::less<>> fields_;
};

}  // namespace pipevet
