// NOLINTBEGIN(misc-no-recursion): the depth is limited.

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "schedules/base/limits.h"
#include "schedules/formats/config.h"

namespace pipevet {
namespace {

Place place_of(const YAML::Mark& mark) {
  return mark.is_null() ? Place() : Place{static_cast<Id>(mark.line + 1), static_cast<Id>(mark.column + 1)};
}

/// The library shares the node of an alias, so this is where aliases multiply, and where they are limited.
class YamlFlattener {
 public:
  explicit YamlFlattener(const std::string& file) : file_(file) {}

  Config flatten(const YAML::Node& root) && {
    add_map(root, "", 0);
    return std::move(config_);
  }

 private:
  void spend(std::size_t bytes, Id depth, Id line) {
    constexpr std::size_t bytes_of_entry = 100;
    limits::script_depth.check(depth, file_, {line});
    limits::config_bytes.check(spent_ += bytes + bytes_of_entry, file_, {line});
  }

  /// A map's own keys outrank those that it merges, and of those the earlier outrank the later.
  void add_map(const YAML::Node& map, const std::string& prefix, Id depth) {
    spend(prefix.size(), depth, place_of(map.Mark()).line);
    if (const YAML::Node merged = map["<<"]; merged && merged.IsSequence()) {
      for (std::size_t i = merged.size(); i-- > 0;) add_merged(merged[i], prefix, depth);
    } else if (merged) {
      add_merged(merged, prefix, depth);
    }
    for (const auto& entry : map) {
      const std::string& key = entry.first.Scalar();
      if (key == "<<") continue;
      config_.erase(prefix + key);
      add(entry.second, prefix + key, depth + 1, place_of(entry.first.Mark()).line);
    }
  }

  void add_merged(const YAML::Node& map, const std::string& prefix, Id depth) {
    if (!map.IsMap()) throw InvalidInput("`<<` merges only maps", file_, place_of(map.Mark()));
    add_map(map, prefix, depth + 1);
  }

  void add(const YAML::Node& node, const std::string& key, Id depth, Id line) {
    spend(key.size() + node.Scalar().size(), depth, line);
    if (node.IsMap()) return add_map(node, key + ".", depth);
    if (!node.IsSequence())
      return config_.set(key, {node.IsNull() ? "null" : node.Scalar(), {}, file_, line});
    std::vector<std::string> items;
    for (const auto& item : node) {
      spend(item.Scalar().size(), depth, line);
      items.push_back(item.IsNull() ? "null" : item.Scalar());
    }
    config_.set(key, Config::Value::list(std::move(items), file_, line));
    Id index = 0;
    for (const auto& item : node) {
      if (item.IsMap() || item.IsSequence()) add(item, fmt::format("{}.{}", key, index), depth + 1, line);
      ++index;
    }
  }

  const std::string& file_;
  Config config_;
  std::size_t spent_ = 0;
};

/// The library reads a text's first document, and would drop the rest without a word.
void refuse_second_document(std::string_view text, const YAML::Node& first, const std::string& file) {
  Id line = 0;
  bool has_ended = false;
  while (!text.empty()) {
    const std::string_view words = take_line(text);
    if (++line <= place_of(first.Mark()).line || words.empty() || words.starts_with('#')) continue;
    if (has_ended) throw InvalidInput("a second YAML document starts here; give one at a time", file, {line});
    has_ended = words == "---" || words.starts_with("--- ");
  }
}

}  // namespace

Config read_yaml(const Source& source) {
  require_text(source);
  limits::script_bytes.check(source.text.size(), source.file);
  const std::string text = plain_text(source);
  try {
    const YAML::Node root = YAML::Load(text);
    if (!root.IsMap()) throw InvalidInput("this file is not a map of keys and values", source.file);
    refuse_second_document(text, root, source.file);
    return YamlFlattener(source.file).flatten(root);
  } catch (const YAML::Exception& error) {
    const char* language = text.starts_with('{') ? "JSON" : "YAML";
    throw InvalidInput(fmt::format("this is not {}: {}", language, error.msg), source.file,
                       place_of(error.mark));
  }
}

}  // namespace pipevet

// NOLINTEND(misc-no-recursion)
