#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "schedules/base/limits.h"
#include "schedules/formats/config.h"

namespace pipevet {
namespace {

std::string toml_text(const toml::node& node) {
  if (const auto* string = node.as_string()) return string->get();
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  std::ostringstream text;
  node.visit([&](const auto& value) { text << value; });
  return std::move(text).str();
}

// NOLINTNEXTLINE(misc-no-recursion): read_toml limits the depth.
void add_table(const toml::table& table, const std::string& prefix, const std::string& file, Config& config) {
  for (const auto& [name, node] : table) {
    const std::string key = prefix + std::string(name.str());
    const Id line = name.source().begin.line;
    if (const auto* inner = node.as_table()) {
      add_table(*inner, key + ".", file, config);
    } else if (const auto* array = node.as_array()) {
      std::vector<std::string> items;
      for (const toml::node& item : *array) items.push_back(toml_text(item));
      config.set(key, Config::Value::list(std::move(items), file, line));
    } else {
      config.set(key, {toml_text(node), {}, file, line});
    }
  }
}

}  // namespace

Config read_toml(const Source& source) {
  require_text(source);
  limits::script_bytes.check(source.text.size(), source.file);
  const std::string text = plain_text(source);
  // The library limits the nesting of values, but not that of dotted keys, on which it recurses too.
  Id line = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view words = take_line(rest);
    const auto dots = std::ranges::count(words.substr(0, words.find_first_of("=#")), '.');
    limits::script_depth.check(static_cast<std::uint64_t>(dots), source.file, {++line});
  }
  try {
    Config config;
    add_table(toml::parse(text), "", source.file, config);
    return config;
  } catch (const toml::parse_error& error) {
    const toml::source_position place = error.source().begin;
    throw InvalidInput(fmt::format("this is not TOML: {}", error.description()), source.file,
                       {place.line, place.column});
  }
}

}  // namespace pipevet
