#include "schedules/request.h"

#include <fmt/core.h>

#include "schedules/error.h"
#include "schedules/text.h"

namespace pipevet {
namespace {

Id size_from(std::string_view key, std::string_view value) {
  const auto size = parse_number<Id>(value);
  if (size && *size > 0) return *size;
  const bool too_large =
      !size && !value.empty() && value.find_first_not_of("0123456789") == std::string::npos;
  throw InvalidInput(too_large
                         ? fmt::format("--{} {} is past the limit", key, quote(value))
                         : fmt::format("--{} takes a whole number from 1 up, not {}", key, quote(value)));
}

}  // namespace

void Request::set(std::string_view key, std::string_view value) {
  if (key == "schedule") {
    schedule = value;
  } else if (key == "pp") {
    pp = size_from(key, value);
  } else if (key == "vp") {
    vp = size_from(key, value);
  } else if (key == "microbatches") {
    microbatches = size_from(key, value);
  } else {
    options[std::string(key)] = value;
  }
}

std::optional<std::string> Request::text(std::string_view key) const {
  const auto found = options.find(key);
  if (found == options.end() || found->second == "None" || found->second == "null") return std::nullopt;
  const std::string& value = found->second;
  const bool quoted = value.size() >= 2 && value.front() == '"' && value.back() == '"';
  return quoted ? value.substr(1, value.size() - 2) : value;
}

std::optional<bool> Request::flag(std::string_view key) const {
  const auto value = text(key);
  if (!value) return std::nullopt;
  if (value == "true" || value == "True" || value == "1") return true;
  if (value == "false" || value == "False" || value == "0") return false;
  throw InvalidInput(fmt::format("{} takes true or false, not {}", key, quote(*value)));
}

std::optional<Id> Request::number(std::string_view key) const {
  const auto value = text(key);
  if (!value) return std::nullopt;
  if (const auto parsed = parse_number<Id>(*value)) return parsed;
  throw InvalidInput(fmt::format("{} takes a whole number, not {}", key, quote(*value)));
}

std::string Request::flags() const {
  std::string line = fmt::format("--schedule {} --pp {}", schedule, pp);
  if (vp != 0) line += fmt::format(" --vp {}", vp);
  line += fmt::format(" --microbatches {}", microbatches);
  for (const auto& [key, value] : options) line += " " + Edit{key, text(key).value_or("None")}.flag();
  return line;
}

// A request that was built holds only known names and plain values, so nothing needs escaping.
std::string Request::provenance() const { return fmt::format(R"({{"pipevet":"{}"}})", flags()); }

std::string Edit::flag() const {
  const bool has_own_flag = key == "schedule" || key == "pp" || key == "vp" || key == "microbatches";
  return has_own_flag ? fmt::format("--{} {}", key, value) : fmt::format("--set {}={}", key, value);
}

}  // namespace pipevet
