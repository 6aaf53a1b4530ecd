#include <algorithm>
#include <filesystem>

#include "schedules/base/text.h"
#include "schedules/job/huggingface/huggingface.h"

namespace pipevet::huggingface {
namespace {

namespace fs = std::filesystem;

fs::path folder_in(const char* variable, const fs::path& otherwise) {
  return environment(variable).empty() ? otherwise : fs::path(environment(variable));
}

/// The snapshot that the cache's `main` points to. A model that was fetched by its revision has no `main`,
/// and then any snapshot that has a config serves.
std::optional<std::string> config_in_hub_cache(const fs::path& cache, std::string name, Files& files) {
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  const fs::path model = cache / ("models--" + name);
  if (const fs::path main = model / "refs/main"; files.size_of(main)) {
    const std::string revision = files.read(main).text;
    if (auto config = config_at(model / "snapshots" / trim(revision), files)) return config;
  }
  std::error_code absent;
  for (const fs::path& snapshot :
       std::set<fs::path>(fs::directory_iterator(model / "snapshots", absent), fs::directory_iterator())) {
    if (auto config = config_at(snapshot, files)) return config;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> config_at(const std::string& path, const Files& files) {
  if (std::string inside = fs::path(path) / "config.json"; files.size_of(inside)) return inside;
  return path.ends_with(".json") && files.size_of(path) ? std::optional(path) : std::nullopt;
}

std::optional<std::string> find_config(const std::string& name, const std::string& job_file, Files& files) {
  if (name.empty()) return std::nullopt;
  const fs::path cache = folder_in("XDG_CACHE_HOME", fs::path(environment("HOME")) / ".cache");
  for (const fs::path& folder : {fs::path(), fs::path(job_file).parent_path(),
                                 folder_in("MODELSCOPE_CACHE", cache / "modelscope/hub") / "models"}) {
    // A tokenizer's own JSON file is no config.
    if (auto config = config_at(folder / name / "", files)) return config;
  }
  return config_in_hub_cache(folder_in("HF_HUB_CACHE", folder_in("HF_HOME", cache / "huggingface") / "hub"),
                             name, files);
}

}  // namespace pipevet::huggingface
