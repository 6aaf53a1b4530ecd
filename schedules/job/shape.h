#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "schedules/job/arguments.h"

namespace pipevet {

/// Multi-latent attention. Its `head_dim` is the part of a query or key that has no position.
struct Latent {
  Id q_rank = 0;  ///< 0 if queries are not compressed.
  Id kv_rank = 0;
  Id rope_dim = 0;
  Id v_dim = 0;
};

struct Experts {
  Id number = 0;
  Id topk = 0;
  Id ffn = 0;
  Id shared_ffn = 0;
  Id groups = 1;  ///< A token's experts lie in `group_topk` of these.
  Id group_topk = 1;
  std::string layers{};  ///< moe_layer_freq
};

/// A decoder's sizes. Counts of weights are doubles, in which no product of sizes overflows.
struct Shape {
  explicit Shape(const Arguments& arguments);

  Id layers;
  Id hidden;
  Id heads;
  Id kv_heads;
  Id head_dim;
  bool gated;
  Id ffn;
  Id vocab;      ///< Before padding. 0 if only the tokenizer knows.
  Id positions;  ///< Learned ones.
  Id mtp_layers;
  bool tied;
  bool bias;
  bool qkv_bias;
  bool qk_norm;
  bool norm_bias;
  std::optional<Latent> latent{};
  Experts experts{};

  /// Whether each layer has experts. A list in the arguments may have another length.
  std::vector<bool> expert_layers() const;

  double norm_weights() const { return hidden * (norm_bias ? 2.0 : 1.0); }
  // What one of `tp` ranks holds.
  double attention_weights(Id tp) const;
  double mlp_weights(Id width, Id tp) const;
  /// All of a layer but its routed experts.
  double layer_weights(bool has_experts, Id tp) const;

  /// Without the MTP layers, or the vocabulary's padding.
  double parameters() const;
  /// What a token costs in training, counted as Megatron's log counts it.
  double flops_per_token(Id seq) const;
};

/// Throws InvalidInput, which says how to give it, for a size that is missing.
Id required(const Arguments& arguments, std::string_view name, std::string_view option = {});

}  // namespace pipevet
