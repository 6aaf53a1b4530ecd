#include "sim/cost/gpu.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "schedules/base/output.h"
#include "schedules/base/text.h"
#include "schedules/formats/files.h"
#include "schedules/formats/settings_file.h"

namespace pipevet {
namespace {

constexpr auto gpu_files = std::to_array<std::pair<std::string_view, std::string_view>>({
#include "embedded/gpus"
});

struct Figure {
  const char* key;
  double Gpu::* field;
  double least;
  double most;
  bool is_optional = false;
};

constexpr auto figures = std::to_array<Figure>({
    {"memory_gib", &Gpu::memory_gib, 4, 1e6},
    {"sms", &Gpu::sms, 1, 1e6},
    {"tflops", &Gpu::tflops, 1, 1e9},
    {"fp8_tflops", &Gpu::fp8_tflops, 0, 1e9},
    {"memory_gb_s", &Gpu::memory_gb_s, 1, 1e9},
    {"node_gpus", &Gpu::node_gpus, 1, 1e6},
    {"nvlink_gb_s", &Gpu::nvlink_gb_s, 0.1, 1e9},
    {"network_gb_s", &Gpu::network_gb_s, 0.1, 1e9},
    {"rack_gpus", &Gpu::rack_gpus, 0, 1e6, true},
    {"host_gb_s", &Gpu::host_gb_s, 0.1, 1e9, true},
    {"compute_capability", &Gpu::compute_capability, 0, 1e3, true},
    {"matmul_efficiency", &Gpu::matmul_efficiency, 0.01, 1},
    {"fp8_efficiency", &Gpu::fp8_efficiency, 0.01, 1},
    {"attention_efficiency", &Gpu::attention_efficiency, 0.01, 1},
    {"memory_efficiency", &Gpu::memory_efficiency, 0.01, 1},
    {"launch_us", &Gpu::launch_us, 0, 1e6},
    {"latency_us", &Gpu::latency_us, 0, 1e6},
    {"overlap_cost", &Gpu::overlap_cost, 0, 1},
    {"speed_spread", &Gpu::speed_spread, 0, 1},
    // This sets all three bands, unless the next keys do.
    {"worst_error", &Gpu::gpu_bound_error, 0, 0.9, true},
    {"worst_error", &Gpu::host_bound_error, 0, 0.9, true},
    {"worst_error", &Gpu::network_bound_error, 0, 0.9, true},
    {"gpu_bound_error", &Gpu::gpu_bound_error, 0, 0.9},
    {"host_bound_error", &Gpu::host_bound_error, 0, 0.9},
    {"network_bound_error", &Gpu::network_bound_error, 0, 0.9},
    {"mean_error", &Gpu::mean_error, 0, 0.9, true},
});

std::optional<Source> built_in_gpu(std::string name) {
  for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  if (name == "A100-80GB") name = "A100";
  for (const auto& [file, text] : gpu_files) {
    if (file == name + ".json") return Source{std::string(text), std::string(file)};
  }
  return std::nullopt;
}

void check_keys(const SettingsFile& file) {
  std::vector<std::string> known{"version", "like", "name"};
  for (const Figure& figure : figures) {
    if (known.back() != figure.key) known.emplace_back(figure.key);
  }
  for (const std::string& key : file.keys()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    file.refuse(key, fmt::format("a GPU has no {}{}", quote(key), choose_from(key, known)));
  }
  if (file.has("version") && file.whole("version") != 1) {
    file.refuse("version", "this pipevet reads version 1");
  }
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): a GPU can be like a built-in one alone.
Gpu read_gpu(const Source& source) {
  const SettingsFile file(source);
  check_keys(file);
  const auto like = file.has("like") ? built_in_gpu(file.text("like")) : std::nullopt;
  if (file.has("like") && !like) file.refuse("like", "`like` takes " + enumerate(gpu_names(), "or"));
  Gpu gpu = like ? read_gpu(*like) : Gpu();
  gpu.name = file.has("name") ? file.text("name") : std::filesystem::path(source.file).stem().string();
  for (const auto& [key, field, least, most, is_optional] : figures) {
    const bool is_covered = std::string_view(key).ends_with("bound_error") && file.has("worst_error");
    if (!file.has(key) && (like || is_optional || is_covered)) continue;
    if (!file.has(key)) {
      throw InvalidInput(fmt::format(R"(`{}` is missing; give it, or borrow it with "like": "H100")", key),
                         source.file);
    }
    gpu.*field = file.real(key);
    if (gpu.*field < least || gpu.*field > most) {
      file.refuse(key, fmt::format("`{}` must be from {:g} to {:g}", key, least, most));
    }
  }
  return gpu;
}

std::string gpu_file(const Gpu& gpu) {
  std::string text = fmt::format("{{\n  \"version\": 1,\n  \"name\": {}", json_string(gpu.name));
  for (const Figure& figure : figures) {
    const bool says_nothing = figure.is_optional && gpu.*figure.field == 0;
    if (says_nothing || std::string_view(figure.key) == "worst_error") continue;
    text += fmt::format(",\n  \"{}\": {}", figure.key, gpu.*figure.field);
  }
  return text + "\n}\n";
}

std::string_view key_of(double Gpu::* figure) {
  return std::ranges::find(figures, figure, &Figure::field)->key;
}

std::vector<std::string> gpu_names() {
  std::vector<std::string> names;
  names.reserve(gpu_files.size());
  for (const auto& [file, text] : gpu_files) names.emplace_back(file.substr(0, file.find('.')));
  return names;
}

Gpu load_gpu(const std::string& name_or_path, Files& files) {
  if (const auto source = built_in_gpu(name_or_path)) return read_gpu(*source);
  if (files.exists(name_or_path)) return read_gpu(files.read(name_or_path));
  throw InvalidInput(fmt::format("--gpu takes {}, or a file; there is no {}{}", enumerate(gpu_names(), "or"),
                                 quote(name_or_path), did_you_mean(name_or_path, gpu_names())));
}

}  // namespace pipevet
