#include "schedules/job/megatron/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/job/megatron/unmodelled.h"

namespace pipevet::megatron {
namespace {

/// Megatron's default keeps the weights of a gated MLP near those of a plain one.
Id default_ffn(Id hidden, bool gated) {
  return static_cast<Id>(std::min(gated ? std::uint64_t{hidden} * 8 / 3 / 64 * 64 : std::uint64_t{hidden} * 4,
                                  limits::job_size.most));
}

/// The keys before a query that it sees: the first of two numbers, such as `128,0`. 0 if it sees all.
Id window_of(const Arguments& arguments) {
  const std::string text = arguments.text("window_size").value_or("-1");
  std::string_view first = std::string_view(text).substr(std::min(text.find_first_not_of("(["), text.size()));
  first = first.substr(0, first.find_first_of(", "));
  const auto size = parse_number<Id>(first);
  if (!size && first != "-1") {
    arguments.refuse("window_size", fmt::format("{} takes two numbers such as 128,0, not {}",
                                                arguments.label("window_size"), quote(text)));
  }
  return size.value_or(0);
}

std::string attention_variant_of(const Arguments& arguments) {
  const auto variant = arguments.text("experimental_attention_variant");
  const std::string name = variant ? *variant : arguments.text("linear_attention_type").value_or("");
  return name == "gdn" ? "gated_delta_net" : name;
}

void read_transformer_layers(const Arguments& arguments, Shape& shape) {
  const std::string variant = attention_variant_of(arguments);
  Mixer mixer = arguments.is_on("multi_latent_attention") ? Mixer::latent_attention : Mixer::attention;
  if (variant == "dsa") mixer = Mixer::sparse_attention;
  shape.specs.assign(shape.layers, {mixer});
  const auto choose = [&](std::string_view name, auto LayerSpec::* part, auto kind) {
    const std::vector<bool> chosen = chosen_layers(arguments, name, shape.layers);
    for (const Id layer : ids(std::min(count(chosen), shape.layers))) {
      if (chosen[layer]) shape.specs[layer].*part = kind;
    }
  };
  if (shape.window > 0 && mixer == Mixer::attention) {
    choose("window_attn_skip_freq", &LayerSpec::mixer, Mixer::local_attention);
  }
  if (variant == "gated_delta_net") {
    choose("linear_attention_freq", &LayerSpec::mixer, Mixer::delta_net);
  } else if (!variant.empty() && variant != "dsa" && shape.is_known()) {
    shape.extras.unknown = "the attention variant " + quote(variant);
  }
  if (shape.experts.number > 0) choose("moe_layer_freq", &LayerSpec::mlp, Mlp::experts);
}

/// A pattern has a letter for each layer, `|` between stages, and `/` before each MTP layer.
void read_hybrid_layers(const Arguments& arguments, std::string_view pattern, Shape& shape) {
  const Mixer attention = shape.window > 0 ? Mixer::local_attention : Mixer::attention;
  const std::map<char, LayerSpec> letters{
      {'M', {Mixer::mamba, Mlp::absent}},
      {'G', {Mixer::delta_net, Mlp::absent}},
      {'*', {attention, Mlp::absent}},
      {'+', {Mixer::latent_attention, Mlp::absent}},
      {'D', {Mixer::sparse_attention, Mlp::absent}},
      {'-', {Mixer::absent, Mlp::dense}},
      {'E', {Mixer::absent, shape.experts.number > 0 ? Mlp::experts : Mlp::dense}}};
  const std::vector<std::string_view> parts = split(pattern, '/');
  for (const char letter : parts.front()) {
    if (letter == '|') continue;
    const auto found = letters.find(letter);
    shape.specs.push_back(found == letters.end() ? LayerSpec() : found->second);
    if (found == letters.end()) shape.extras.unknown = "the hybrid layer " + quote({&letter, 1});
  }
  if (shape.specs.empty())
    arguments.refuse(hybrid_pattern_name(arguments), "the hybrid pattern has no layers");
  shape.hybrid = true;
  shape.layers = count(shape.specs);
  if (parts.size() == 1) return;
  shape.mtp_layers = count(parts) - 1;
  if (parts.back().size() != 2 || parts.back().front() != '*') {
    shape.extras.unknown = "MTP layers of the pattern " + quote(parts.back());
  }
}

void read_mixer_sizes(const Arguments& arguments, Shape& shape) {
  const auto size = [&](const char* name, Id otherwise) {
    return arguments.number(name).value_or(otherwise);
  };
  if (shape.has_latent_attention()) {
    shape.head_dim = size("qk_head_dim", 128);
    shape.latent = {.q_rank = size("q_lora_rank", 0),
                    .kv_rank = size("kv_lora_rank", 32),
                    .rope_dim = arguments.number("qk_pos_emb_head_dim", 0).value_or(64),
                    .v_dim = size("v_head_dim", 128)};
  }
  if (shape.has(Mixer::sparse_attention)) {
    shape.indexer = {required(arguments, "dsa_indexer_n_heads"), required(arguments, "dsa_indexer_head_dim"),
                     required(arguments, "dsa_indexer_topk")};
  }
  if (shape.has(Mixer::delta_net)) {
    shape.delta_net = {size("linear_num_key_heads", 16), size("linear_num_value_heads", 32),
                       size("linear_key_head_dim", 128), size("linear_value_head_dim", 128),
                       size("linear_conv_kernel_dim", 4)};
  }
  if (shape.has(Mixer::mamba)) {
    const Id head_dim = size("mamba_head_dim", 64);
    shape.mamba = {size("mamba_num_heads", std::max<Id>(2 * shape.hidden / head_dim, 1)), head_dim,
                   size("mamba_num_groups", 8), size("mamba_state_dim", 128)};
  }
}

void read_attention_shape(const Arguments& arguments, Shape& shape) {
  shape.heads = required(arguments, "num_attention_heads");
  shape.kv_heads = arguments.is_on("group_query_attention") ? arguments.number("num_query_groups").value_or(1)
                                                            : shape.heads;
  shape.head_dim = arguments.number("kv_channels").value_or(std::max<Id>(shape.hidden / shape.heads, 1));
  shape.window = window_of(arguments);
  shape.qkv_bias = shape.bias || arguments.is_on("add_qkv_bias");
  shape.qk_norm = arguments.is_on("qk_layernorm");
  shape.output_gate = arguments.is_on("attention_output_gate");
  shape.sinks = arguments.text("softmax_type") == "learnable";
}

Experts experts_of(const Arguments& arguments, Id ffn) {
  const Id number = arguments.number("num_experts", 0).value_or(0);
  if (number == 0) return {};
  const Id groups = arguments.number("moe_router_num_groups").value_or(1);
  return {.number = number,
          .topk = arguments.number("moe_router_topk").value_or(2),
          .ffn = arguments.number("moe_ffn_hidden_size").value_or(ffn),
          .shared_ffn = arguments.number("moe_shared_expert_intermediate_size", 0).value_or(0),
          .groups = groups,
          .group_topk = arguments.number("moe_router_group_topk").value_or(groups)};
}

}  // namespace

std::string_view hybrid_pattern_name(const Arguments& arguments) {
  for (const std::string_view name : {"hybrid_layer_pattern", "hybrid_override_pattern"}) {
    if (arguments.uses(name)) return name;
  }
  return {};
}

/// A number N chooses every N-th layer from the first for experts, and all but the last of every N otherwise.
std::vector<bool> chosen_layers(const Arguments& arguments, std::string_view name, Id layers) {
  std::vector<bool> chosen(layers, true);
  const std::string pattern = arguments.text(name).value_or("");
  if (pattern.empty()) return chosen;
  if (const auto period = parse_number<Id>(pattern); period > 0U && name != "moe_layer_freq") {
    for (const Id layer : ids(layers)) chosen[layer] = (layer + 1) % period.value_or(1) != 0;
    return chosen;
  }
  if (pattern == "0") arguments.refuse(name, arguments.label(name) + " takes a number from 1 up, or a list");
  try {
    return parse_moe_layers(pattern, layers);
  } catch (const InvalidInput& error) {
    arguments.refuse(name, error.what());
  }
}

Shape shape_of(const Arguments& arguments) {
  const auto pattern = arguments.text(hybrid_pattern_name(arguments));
  Shape shape{.layers = pattern ? 0 : required(arguments, "num_layers"),
              .mtp_layers = arguments.number("mtp_num_layers", 0).value_or(0),
              .hidden = required(arguments, "hidden_size"),
              .extras = arguments.extras};
  limits::layers.check(std::uint64_t{shape.layers} + shape.mtp_layers + pattern.value_or("").size());
  if (shape.is_known()) shape.extras.unknown = unknown_architecture(arguments);
  shape.gated = arguments.is_on("swiglu") || arguments.is_on("quick_geglu");
  shape.ffn = arguments.number("ffn_hidden_size").value_or(default_ffn(shape.hidden, shape.gated));
  shape.vocab =
      arguments.number(arguments.text("vocab_size") ? "vocab_size" : "padded_vocab_size").value_or(0);
  shape.vocab_multiple = arguments.number("make_vocab_size_divisible_by").value_or(128);
  if (arguments.text("position_embedding_type").value_or("learned_absolute") == "learned_absolute") {
    shape.positions = arguments.number("max_position_embeddings").value_or(0);
  }
  shape.tied = !arguments.is_on("untie_embeddings_and_output_weights");
  shape.bias = arguments.is_on("add_bias_linear", true);
  shape.norm_bias = arguments.choice("normalization", {"LayerNorm", "RMSNorm"}) == "LayerNorm";
  read_attention_shape(arguments, shape);
  shape.experts = experts_of(arguments, shape.ffn);
  pattern ? read_hybrid_layers(arguments, *pattern, shape) : read_transformer_layers(arguments, shape);
  read_mixer_sizes(arguments, shape);
  return shape;
}

}  // namespace pipevet::megatron
