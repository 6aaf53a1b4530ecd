#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "schedules/layers/model.h"

namespace pipevet {

/// The sizes of multi-latent attention. With it, Shape::head_dim is the part of a head without positions.
struct Latent {
  Id q_rank = 0;    ///< Width of a compressed query; 0 if queries are not compressed.
  Id kv_rank = 0;   ///< Width of the compressed keys and values.
  Id rope_dim = 0;  ///< Width of the part of a query's or key's head that carries the position.
  Id v_dim = 0;     ///< Width of a value's head.
};

/// The sizes of the indexer that picks the keys of sparse attention.
struct Indexer {
  Id heads = 0;
  Id head_dim = 0;
  Id topk = 0;  ///< Keys that each query attends to.
};

/// The sizes of a gated delta net.
struct DeltaNet {
  Id key_heads = 0;
  Id value_heads = 0;
  Id key_dim = 0;    ///< Width of a query's or key's head.
  Id value_dim = 0;  ///< Width of a value's head.
  Id conv = 0;       ///< Tokens that its convolution spans.
};

/// The sizes of Mamba-2.
struct Mamba {
  Id heads = 0;
  Id head_dim = 0;
  Id groups = 0;  ///< Groups of heads that share their input and output matrices, B and C.
  Id state = 0;   ///< Width of the state that each value of a head has.
};

/// The sizes of a mixture of experts.
struct Experts {
  Id number = 0;      ///< Routed experts in a layer; 0 for a dense model.
  Id topk = 0;        ///< Experts that a token goes to.
  Id ffn = 0;         ///< Inner width of one routed expert.
  Id shared_ffn = 0;  ///< Inner width of all the shared experts together.
  Id groups = 1;      ///< Groups that the router divides the experts into.
  Id group_topk = 1;  ///< Groups that a token's experts may lie in.
};

/// The sizes of a vision tower: a transformer over an image's patches, and a projector to tokens.
struct Vision {
  Id layers = 0;
  Id hidden = 0;
  Id heads = 0;
  Id ffn = 0;
  bool gated = false;                                  ///< An MLP's first product has a gate beside it.
  double patch = 0;                                    ///< Values in one patch.
  double positions = 0;                                ///< Rows of the learned position embedding.
  double merge = 1;                                    ///< Patches that become one token.
  std::vector<std::pair<double, double>> projector{};  ///< The widths in and out of each linear layer.
};

/// What a model's config may say that Megatron has no argument for.
struct ModelExtras {
  Id global_head_dim = 0;        ///< Width of a head in layers that attend to all tokens, if it differs.
  Id global_kv_heads = 0;        ///< Heads of keys and values in those layers, if they differ.
  bool keys_are_values = false;  ///< Those layers make keys and values by one projection.
  bool chunked = false;          ///< The window is a fixed chunk of the sequence, and does not slide.
  bool post_norms = false;       ///< The results of attention and of the MLP are normalised too.
  std::optional<Vision> vision{};
  /// What the model has that no kind of layer describes, as a noun phrase. Empty if there is nothing.
  std::string unknown{};
};

/// The sizes of a decoder model. schedules/layers/kinds/ says what each kind of layer makes of them.
struct Shape {
  Id layers = 0;             ///< Decoder layers, without those for multi-token prediction.
  Id mtp_layers = 0;         ///< Layers for multi-token prediction.
  Id hidden = 0;             ///< Width of the tensor that passes from layer to layer.
  Id heads = 0;              ///< Heads of queries.
  Id kv_heads = 0;           ///< Heads of keys and values.
  Id head_dim = 0;           ///< Width of one head.
  Id window = 0;             ///< The most keys that a query of local attention sees.
  Id ffn = 0;                ///< Inner width of a dense MLP.
  Id vocab = 0;              ///< Tokens in the vocabulary, before padding; 0 if only the tokenizer knows.
  Id vocab_multiple = 1;     ///< Each tensor rank's share of the vocabulary is padded to a multiple of this.
  Id positions = 0;          ///< Rows of the learned position embedding; 0 if there is none.
  bool gated = false;        ///< An MLP's first product has a gate beside it, as in SwiGLU.
  bool tied = false;         ///< The output layer shares the embedding's weights.
  bool bias = false;         ///< Every linear layer has a bias.
  bool qkv_bias = false;     ///< The projection to queries, keys and values has a bias.
  bool qk_norm = false;      ///< Queries and keys are normalised.
  bool norm_bias = false;    ///< Norms have a bias, as LayerNorm has and RMSNorm has not.
  bool output_gate = false;  ///< A gate, projected with the queries, scales attention's result.
  bool sinks = false;        ///< Each head has a learned score that stands for attending to nothing.
  bool hybrid = false;       ///< Each layer is a mixer or an MLP alone, as in Megatron's hybrid model.
  Latent latent{};
  Indexer indexer{};
  DeltaNet delta_net{};
  Mamba mamba{};
  Experts experts{};
  ModelExtras extras{};
  std::vector<LayerSpec> specs{};  ///< What each decoder layer is made of.

  bool has(Mixer mixer) const;
  bool has(Mlp mlp) const;
  bool has_latent_attention() const { return has(Mixer::latent_attention) || has(Mixer::sparse_attention); }
  /// Whether the model's weights and operations are known, as they must be to price it.
  bool is_known() const { return extras.unknown.empty(); }
  /// What a layer for multi-token prediction is made of.
  LayerSpec mtp_spec() const;
  /// The stages that a layout makes of the model.
  std::vector<Stage> stages(const Layout& layout) const { return stages_in(layout, specs, mtp_spec()); }
};

}  // namespace pipevet
