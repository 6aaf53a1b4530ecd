#include "traces/markup.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace pipevet {

std::string xml_text(const std::string& text) {
  const std::string valid = nlohmann::json::parse(
      nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  std::string escaped;
  for (const char c : valid) {
    if (c == '<' || c == '>' || c == '&') {
      escaped += fmt::format("&#{};", int{c});
    } else {
      escaped += c >= 0 && c < ' ' ? ' ' : c;
    }
  }
  return escaped;
}

}  // namespace pipevet
