#pragma once

#include <cstdint>

namespace pipevet {

/// The part of a layer in which tokens see one another.
enum class Mixer : std::uint8_t {
  absent,
  attention,         ///< Attention to all earlier tokens.
  local_attention,   ///< Attention within a sliding window, or within a chunk.
  latent_attention,  ///< DeepSeek's multi-latent attention (MLA).
  sparse_attention,  ///< MLA to the tokens that an indexer picks (DeepSeek's sparse attention).
  delta_net,         ///< Gated delta net, a linear attention.
  mamba,             ///< Mamba-2, a state-space model.
};

/// The part of a layer that works on each token alone.
enum class Mlp : std::uint8_t { absent, dense, experts };

/// What one layer is made of. A transformer's layer has both parts, and a layer of a Mamba hybrid has one.
struct LayerSpec {
  Mixer mixer = Mixer::attention;
  Mlp mlp = Mlp::dense;

  bool has_experts() const { return mlp == Mlp::experts; }
  /// Whether the layer has an `attn` node, which holds its mixer, its router and its shared experts.
  bool has_attn_node() const { return mixer != Mixer::absent || has_experts(); }
  auto operator<=>(const LayerSpec&) const = default;
};

}  // namespace pipevet
