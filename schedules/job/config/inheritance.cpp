// NOLINTBEGIN(misc-no-recursion): the depth is limited.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/formats/detect.h"
#include "schedules/job/config/compose.h"

namespace pipevet::config {
namespace {

namespace fs = std::filesystem;

/// NeMo-RL marks a section that is to replace the inherited one, and not to be merged with it.
void merge(Config& base, const Config& other, const std::string& prefix = {}) {
  constexpr std::string_view mark = "._override_";
  for (const auto& [key, value] : other.all()) {
    if (key.ends_with(mark) && value.truth() == true)
      base.erase(prefix + key.substr(0, key.size() - mark.size()));
  }
  base.overlay(other, prefix);
}

class Inheritance {
 public:
  explicit Inheritance(Files& files) : files_(files) {}

  /// A file comes after those that it names, unless Hydra's `_self_` puts it elsewhere.
  Config load(const Source& source) {
    if (format_of(source) == Format::toml) return read_toml(source);
    Config own = read_yaml(source);
    const std::string key = own.has("extends") ? "extends" : "defaults";
    if (!own.has(key)) return own;
    const Config named = own;
    own.erase(key);

    const std::vector<std::string> entries = named.list(key);
    Config all;
    for (const Id index : ids(count(entries))) {
      if (entries[index] == "_self_") {
        merge(all, own);
      } else if (!entries[index].empty()) {
        merge(all, parent(named, key, entries[index]));
      }
      const Config groups = named.section(fmt::format("{}.{}", key, index));
      for (const auto& [group, option] : groups.all()) add_group(named, key, group, option, all);
    }
    if (std::ranges::count(entries, "_self_") == 0) merge(all, own);
    return all;
  }

 private:
  /// Hydra's `GROUP: OPTION` puts the file GROUP/OPTION.yaml below the key GROUP, or with `GROUP@KEY` below
  /// KEY.
  void add_group(const Config& named, const std::string& key, std::string_view entry,
                 const Config::Value& option, Config& all) {
    const std::vector<std::string_view> sides = split(split(entry, ' ').back(), '@');
    if (option.is_null() || sides.front().starts_with("hydra/")) return;
    std::string package(sides.back());
    std::ranges::replace(package, '/', '.');
    const Config group = parent(named, key, (fs::path(sides.front()) / option.text).string());
    merge(all, group, package == "_here_" || package == "_global_" ? "" : package + ".");
  }

  Config parent(const Config& named, const std::string& key, const std::string& name) {
    const Config::Value& entry = *named.find(key);
    fs::path path = (fs::path(entry.file).parent_path() / name).lexically_normal();
    if (path.extension() != ".yaml" && path.extension() != ".yml") path += ".yaml";
    // verl's recipes inherit its defaults from the installed package, and its adapter has those.
    if (!files_.size_of(path) && named.has("hydra.searchpath") &&
        matches_any("ppo_trainer ppo_megatron_trainer", name)) {
      Config engine;
      engine.set("model_engine", {name == "ppo_trainer" ? "dp" : "megatron", {}, entry.file, entry.line});
      return engine;
    }
    if (!files_.size_of(path)) {
      named.refuse(key, fmt::format("this file inherits from {}, which is not here", path.string()));
    }
    if (std::ranges::count(open_, path) > 0)
      named.refuse(key, fmt::format("{} inherits from itself", path.string()));
    limits::config_files.check(++read_, entry.file, {entry.line});
    open_.push_back(path);
    Config config = load(files_.read(path));
    open_.pop_back();
    return config;
  }

  Files& files_;
  std::vector<fs::path> open_;  ///< The files whose parents are being read.
  Id read_ = 0;
};

}  // namespace

Config load(const Source& source, Files& files) { return Inheritance(files).load(source); }

}  // namespace pipevet::config

// NOLINTEND(misc-no-recursion)
