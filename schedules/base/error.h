#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/base/table.h"

namespace pipevet {

/// A line and a column in a file, counted from 1, with 0 for unknown. A CSV's columns are its cells.
struct Place {
  Id line = 0;
  Id column = 0;
};

/// Formats a place as `file:line:column`, without the parts that are unknown.
std::string locate(std::string_view file, Place place);

/// Puts a piece of the user's input in quotes for a message, and cuts it short if it is long.
std::string quote(std::string_view text);

/// The error for bad usage, or for input that is unreadable or past a limit.
class InvalidInput : public std::runtime_error {
 public:
  explicit InvalidInput(const std::string& cause, std::string file = {}, Place place = {},
                        std::string excerpt = {})
      : std::runtime_error(cause), file_(std::move(file)), place_(place), excerpt_(std::move(excerpt)) {}

  const std::string& file() const { return file_; }
  Place place() const { return place_; }
  /// The text of the line at `place()`, for a caret to point into. Empty if no caret is shown.
  const std::string& excerpt() const { return excerpt_; }

  std::vector<std::string> details{};  ///< Further lines of the message.
  std::string hint{};                  ///< How to mend the input, or empty.

 private:
  std::string file_;
  Place place_;
  std::string excerpt_;
};

}  // namespace pipevet
