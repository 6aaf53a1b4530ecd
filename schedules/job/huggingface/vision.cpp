// The vision towers of multimodal models. Each family names its sizes in its own way.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/job/huggingface/architectures.h"

namespace pipevet::huggingface {
namespace {

/// A `vision_config`. Each size has transformers' default beside its key.
class TowerSizes {
 public:
  explicit TowerSizes(const Config& config) : config_(config) {}

  Id operator()(std::string_view key, Id otherwise) const {
    return std::max<Id>(config_.number(key).value_or(otherwise), 1);
  }
  double squared(std::string_view key, Id otherwise) const { return std::pow((*this)(key, otherwise), 2); }
  const Config& config() const { return config_; }

 private:
  const Config& config_;
};

/// Merges patches with a two-layer MLP, so many times over.
void add_mergers(Vision& tower, Id text_hidden, std::size_t mergers) {
  const double merged = tower.merge * tower.hidden;
  for (std::size_t i = 0; i < mergers; ++i) {
    tower.projector.insert(tower.projector.end(), {{merged, merged}, {merged, text_hidden}});
  }
}

Vision qwen_tower(const TowerSizes& size, Vision tower, Id patch, Id text_hidden, std::size_t mergers) {
  tower.heads = size("num_heads", 16);
  tower.patch = 3.0 * size("temporal_patch_size", 2) * size.squared("patch_size", patch);
  tower.merge = size.squared("spatial_merge_size", 2);
  add_mergers(tower, text_hidden, mergers);
  return tower;
}

Vision qwen2_tower(const TowerSizes& size, Id text_hidden) {
  const Id hidden = size("embed_dim", 1280);
  return qwen_tower(size,
                    {.layers = size("depth", 32), .hidden = hidden, .ffn = hidden * size("mlp_ratio", 4)}, 14,
                    text_hidden, 1);
}

Vision qwen2_5_tower(const TowerSizes& size, Id text_hidden) {
  return qwen_tower(size,
                    {.layers = size("depth", 32),
                     .hidden = size("hidden_size", 3584),
                     .ffn = size("intermediate_size", 3420),
                     .gated = true},
                    14, text_hidden, 1);
}

/// Some of its layers feed the language model too, each through a merger of its own: by default, `Fed` do.
template <std::size_t Fed>
Vision qwen3_tower(const TowerSizes& size, Id text_hidden) {
  constexpr std::string_view key = "deepstack_visual_indexes";
  const std::size_t fed = size.config().has(key) ? size.config().list(key).size() : Fed;
  return qwen_tower(size,
                    {.layers = size("depth", 27),
                     .hidden = size("hidden_size", 1152),
                     .ffn = size("intermediate_size", 4304),
                     .positions = 1.0 * size("num_position_embeddings", 2304)},
                    16, text_hidden, 1 + fed);
}

Vision kimi_tower(const TowerSizes& size, Id text_hidden) {
  Vision tower{.layers = size("vt_num_hidden_layers", size("num_hidden_layers", 27)),
               .hidden = size("vt_hidden_size", size("hidden_size", 1152)),
               .heads = size("vt_num_attention_heads", size("num_attention_heads", 16)),
               .ffn = size("vt_intermediate_size", size("intermediate_size", 4304)),
               .patch = 3 * size.squared("patch_size", 14),
               .positions = 1.0 * size("init_pos_emb_height", 64) * size("init_pos_emb_width", 64),
               .merge = 4};
  add_mergers(tower, text_hidden, 1);
  return tower;
}

/// A tower whose keys are named like a language model's.
Vision plain_tower(const TowerSizes& size, Id layers, Id heads, Id ffn, Id patch) {
  return {.layers = size("num_hidden_layers", layers),
          .hidden = size("hidden_size", 768),
          .heads = size("num_attention_heads", heads),
          .ffn = size("intermediate_size", ffn),
          .patch = 3 * size.squared("patch_size", patch)};
}

Vision llama4_tower(const TowerSizes& size, Id text_hidden) {
  Vision tower = plain_tower(size, 34, 16, 5632, 14);
  tower.positions = size.squared("image_size", 448) / size.squared("patch_size", 14);
  tower.merge = 4;
  tower.projector = {{tower.ffn, size("projector_input_dim", 4096)},
                     {size("projector_output_dim", 4096), size("projector_output_dim", 4096)},
                     {size("vision_output_dim", 7680), text_hidden}};
  return tower;
}

Vision gemma3_tower(const TowerSizes& size, Id text_hidden) {
  constexpr double tokens_of_image = 256;
  Vision tower = plain_tower(size, 12, 12, 3072, 16);
  tower.positions = size.squared("image_size", 224) / size.squared("patch_size", 16);
  tower.merge = std::max(tower.positions / tokens_of_image, 1.0);
  tower.projector = {{tower.hidden, text_hidden}};
  return tower;
}

Vision gemma4_tower(const TowerSizes& size, Id text_hidden) {
  Vision tower = plain_tower(size, 16, 12, 3072, 16);
  tower.gated = true;
  tower.positions = 2.0 * size("position_embedding_size", 10240);
  tower.merge = size.squared("pooling_kernel_size", 3);
  tower.projector = {{tower.hidden, text_hidden}};
  return tower;
}

struct Tower {
  std::string_view types;  ///< Patterns of the whole model's `model_type`.
  Vision (*read)(const TowerSizes& size, Id text_hidden);
};

constexpr auto towers = std::to_array<Tower>({
    {"qwen2_vl", qwen2_tower},
    {"qwen2_5_vl", qwen2_5_tower},
    {"qwen3_vl qwen3_vl_moe", qwen3_tower<3>},
    {"qwen3_5 qwen3_5_moe", qwen3_tower<0>},
    {"kimi_k25 kimi_vl", kimi_tower},
    {"llama4", llama4_tower},
    {"gemma3", gemma3_tower},
    {"gemma4", gemma4_tower},
});

}  // namespace

void read_vision(const Config& config, Id text_hidden, ModelExtras& extras) {
  const std::string type = config.text("model_type").value_or("");
  const auto* tower =
      std::ranges::find_if(towers, [&](const Tower& row) { return matches_any(row.types, type); });
  if (tower != towers.end()) {
    const Config section = config.section("vision_config");
    extras.vision = tower->read(TowerSizes(section), text_hidden);
    limits::layers.check(extras.vision->layers);
  } else if (extras.unknown.empty() &&
             (config.has_section("vision_config") || config.has_section("text_config"))) {
    extras.unknown = fmt::format("what the architecture {} has beside its language model", quote(type));
  }
  if (extras.unknown.empty() && config.has_section("audio_config")) extras.unknown = "an audio tower";
}

}  // namespace pipevet::huggingface
