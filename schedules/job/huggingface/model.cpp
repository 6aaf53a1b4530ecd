#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/job/huggingface/architectures.h"
#include "schedules/job/huggingface/huggingface.h"

namespace pipevet::huggingface {
namespace {

/// All architectures are built like this, unless their own flags say otherwise.
constexpr std::string_view common_flags =
    "--swiglu --normalization RMSNorm --position-embedding-type rope --disable-bias-linear";

/// Keys that have several names, each with the name that is read here.
constexpr auto synonyms = std::to_array<std::pair<const char*, const char*>>({
    {"num_local_experts", "num_experts"},
    {"n_routed_experts", "num_experts"},
    {"num_experts_per_token", "num_experts_per_tok"},
    {"top_k_experts", "num_experts_per_tok"},
    {"num_shared_experts", "n_shared_experts"},
    {"moe_shared_expert_intermediate_size", "shared_expert_intermediate_size"},
    {"mtp_num_hidden_layers", "num_nextn_predict_layers"},
    {"attention_head_dim", "head_dim"},
    {"_sliding_window_pattern", "sliding_window_pattern"},
    {"n_layer", "num_hidden_layers"},
    {"num_layers", "num_hidden_layers"},
    {"n_embd", "hidden_size"},
    {"n_head", "num_attention_heads"},
});

/// A list of 0 and 1 as Megatron takes it, with each run folded: `([0]*3+[1]*58)`.
std::string folded_list(const std::vector<bool>& chosen) {
  std::vector<std::string> runs;
  for (auto first = chosen.begin(); first != chosen.end();) {
    const auto end = std::find(first, chosen.end(), !*first);
    runs.push_back(fmt::format("[{}]*{}", *first ? 1 : 0, end - first));
    first = end;
  }
  return fmt::format("({})", fmt::join(runs, "+"));
}

/// The same, or N if the list chooses all but the last of every N.
std::string period_or_list(const std::vector<bool>& chosen) {
  const auto period = static_cast<Id>(std::ranges::find(chosen, false) - chosen.begin()) + 1;
  const auto fits = [&](Id layer) { return chosen[layer] == ((layer + 1) % period != 0); };
  return std::ranges::all_of(ids(count(chosen)), fits) ? std::to_string(period) : folded_list(chosen);
}

/// The part of a config that describes its language model.
Config language_config(const Config& whole) {
  for (const char* key : {"text_config", "llm_config", "language_config", "thinker_config.text_config"}) {
    if (!whole.has_section(key)) continue;
    Config part = whole.section(key);
    // transformers ties by the outer key. Only Qwen2-VL and Qwen2.5-VL also heed the inner one.
    const bool heeds_inner = whole.text("model_type").value_or("").starts_with("qwen2");
    if (whole.has("tie_word_embeddings") && !(heeds_inner && part.is_on("tie_word_embeddings"))) {
      part.set("tie_word_embeddings", *whole.find("tie_word_embeddings"));
    }
    if (whole.text("model_type") == "kimi_k25") fill_in(part, "tie_word_embeddings=true", "");
    if (!part.has("model_type") && whole.has("model_type")) {
      part.set("model_type", {whole.text("model_type").value_or("") + "_text"});
    }
    return part;
  }
  return whole;
}

/// A key of the config, and its argument. Of two keys for one argument, the later holds.
using Keys = std::initializer_list<std::pair<const char*, const char*>>;

class ModelReader {
 public:
  ModelReader(const Config& whole, const std::string& file)
      : whole_(whole), config_(language_config(whole)), file_(file) {}

  megatron::Arguments read() && {
    read_architecture();
    const std::string pattern = hybrid_pattern();
    if (!pattern.empty()) config_.set("num_hidden_layers", {std::to_string(pattern.size())});
    for (const char* key : {"num_hidden_layers", "hidden_size", "num_attention_heads", "vocab_size"}) {
      if (!config_.has(key)) throw InvalidInput(fmt::format("`{}` is missing", key), file_);
    }
    layers_ = size("num_hidden_layers");
    limits::layers.check(layers_, file_);
    copy({{"num_hidden_layers", "num_layers"},
          {"hidden_size", "hidden_size"},
          {"intermediate_size", "ffn_hidden_size"},
          {"intermediate_size_mlp", "ffn_hidden_size"},
          {"num_attention_heads", "num_attention_heads"},
          {"vocab_size", "vocab_size"}});
    if (!config_.is_on("tie_word_embeddings")) add("--untie-embeddings-and-output-weights");
    read_attention();
    read_experts();
    pattern.empty() ? read_transformer_layers() : read_hybrid_layers(pattern);
    if (extras().unknown.empty() && !model_.names("ffn_hidden_size") &&
        !model_.names("moe_ffn_hidden_size")) {
      throw InvalidInput("`intermediate_size` is missing", file_);
    }
    read_vision(whole_, size("hidden_size"), extras());
    model_.has_config = true;
    return std::move(model_);
  }

 private:
  Id size(const char* key, Id otherwise = 0) const { return config_.number(key).value_or(otherwise); }
  void set(const char* name, std::string value) { model_.set(name, {std::move(value), file_}); }
  void add(std::string_view flags) { model_.override_with(megatron::defaults_of(flags)); }
  ModelExtras& extras() { return model_.extras; }
  void note_unknown(std::string what) {
    if (extras().unknown.empty()) extras().unknown = std::move(what);
  }

  void copy(Keys keys) {
    for (const auto& [key, name] : keys) {
      if (!config_.has(key)) continue;
      const Config::Value& value = *config_.find(key);
      model_.set(name, {.value = std::to_string(size(key)),
                        .file = value.file,
                        .line = value.line,
                        .key = fmt::format("`{}`", key)});
    }
  }

  template <class Predicate>
  std::vector<bool> layers_where(Predicate holds) const {
    std::vector<bool> chosen;
    for (const Id layer : ids(layers_)) chosen.push_back(holds(layer));
    return chosen;
  }

  void read_architecture() {
    if (!whole_.has("model_type")) throw InvalidInput("`model_type` is missing", file_);
    const Architecture* architecture = architecture_of(config_.text("model_type").value_or(""));
    const auto unify = [](Config& config) {
      for (const auto& [synonym, key] : synonyms) {
        if (config.has(synonym) && !config.has(key)) config.set(key, *config.find(synonym));
      }
    };
    unify(config_);
    add(common_flags);
    if (architecture == nullptr) {
      return note_unknown("the architecture " + quote(whole_.text("model_type").value_or("")));
    }
    fill_in(config_, architecture->defaults, file_);
    unify(config_);
    add(architecture->flags);
    extras().post_norms = architecture->post_norms;
    if (size("hidden_size_per_layer_input") > 0) note_unknown("embeddings for each layer");
    if (size("num_kv_shared_layers") > 0) note_unknown("layers that share their keys and values");
    if (size("moe_latent_size") > 0) note_unknown("experts that work in a latent space");
  }

  void read_attention() {
    if (config_.is_on("attention_bias")) add("--add-qkv-bias");
    if (config_.is_on("use_qk_norm")) add("--qk-layernorm");
    if (model_.is_on("multi_latent_attention")) {
      return copy({{"q_lora_rank", "q_lora_rank"},
                   {"kv_lora_rank", "kv_lora_rank"},
                   {"qk_nope_head_dim", "qk_head_dim"},
                   {"qk_rope_head_dim", "qk_pos_emb_head_dim"},
                   {"v_head_dim", "v_head_dim"},
                   {"index_n_heads", "dsa_indexer_n_heads"},
                   {"index_head_dim", "dsa_indexer_head_dim"},
                   {"index_topk", "dsa_indexer_topk"}});
    }
    copy({{"head_dim", "kv_channels"}, {"num_key_value_heads", "num_query_groups"}});
    if (config_.has("num_key_value_heads")) add("--group-query-attention");

    // transformers saves the sizes of Gemma 4's global layers once for each of those layers.
    const Config own_sizes = config_.section("per_layer_config");
    for (const auto& [key, value] : own_sizes.all()) {
      if (key.ends_with(".head_dim")) config_.set("global_head_dim", value);
      if (key.ends_with(".num_key_value_heads")) config_.set("num_global_key_value_heads", value);
    }
    extras().global_head_dim = size("global_head_dim");
    extras().keys_are_values = config_.is_on("attention_k_eq_v");
    if (extras().keys_are_values) extras().global_kv_heads = size("num_global_key_value_heads");
  }

  /// Gemma 4's dense MLP runs beside its experts, and so is their shared expert.
  void read_experts() {
    if (size("num_experts") == 0 || !config_.is_on("enable_moe_block", true)) return;
    copy({{"num_experts", "num_experts"},
          {"num_experts_per_tok", "moe_router_topk"},
          {"intermediate_size", "moe_ffn_hidden_size"},
          {"moe_intermediate_size", "moe_ffn_hidden_size"}});
    if (size("num_experts_per_tok") == 1) add("--moe-router-pre-softmax");
    if (size("n_group") > 1)
      copy({{"n_group", "moe_router_num_groups"}, {"topk_group", "moe_router_group_topk"}});
    std::uint64_t shared =
        std::uint64_t{size("n_shared_experts")} * size("moe_intermediate_size", size("intermediate_size"));
    if (config_.has("shared_expert_intermediate_size")) shared = size("shared_expert_intermediate_size");
    if (config_.has("enable_moe_block")) shared = size("intermediate_size");
    if (shared > 0) set("moe_shared_expert_intermediate_size", std::to_string(shared));
  }

  /// DeepSeek counts its period from the first layer, and Qwen and Llama 4 from the layer before that.
  std::vector<bool> expert_layers() const {
    const auto entries_are = [&](const char* key, std::string_view word) {
      const std::vector<std::string> entries = config_.list(key);
      return layers_where([&](Id layer) { return layer < entries.size() && entries[layer] == word; });
    };
    if (config_.has("mlp_layer_types")) return entries_are("mlp_layer_types", "sparse");
    if (config_.has("moe_layer_freq") && config_.find("moe_layer_freq")->items)
      return entries_are("moe_layer_freq", "1");
    const Id first = size("first_k_dense_replace");
    const Id period = std::max<Id>(size("moe_layer_freq"), 1);
    const Id step = std::max<Id>(size("decoder_sparse_step", size("interleave_moe_layer_step")), 1);
    const std::vector<Id> dense = config_.numbers("mlp_only_layers");
    const std::vector<Id> sparse = config_.numbers("moe_layers");
    return layers_where([&](Id layer) {
      if (config_.has("moe_layers")) return std::ranges::count(sparse, layer) > 0;
      return layer >= first && layer % period == 0 && (layer + 1) % step == 0 &&
             std::ranges::count(dense, layer) == 0;
    });
  }

  /// The layers whose attention is of one of these types. Without a list of types, that is all but the last
  /// of every `period`, or if that is 0, all from `first` on.
  std::vector<bool> layers_of_type(std::string_view types, Id period, Id first = 0) const {
    const std::vector<std::string> listed = config_.list("layer_types");
    return layers_where([&](Id layer) {
      if (listed.empty()) return period == 0 ? layer >= first : (layer + 1) % period != 0;
      return layer < listed.size() && matches_any(types, listed[layer]);
    });
  }

  void read_local_attention() {
    const Id chunk = size("attention_chunk_size");
    const Id window =
        chunk > 0 || !config_.is_on("use_sliding_window", true) ? chunk : size("sliding_window");
    const std::vector<bool> local = layers_of_type(
        "sliding_attention chunked_attention", size("sliding_window_pattern", size("no_rope_layer_interval")),
        size("max_window_layers"));
    if (window == 0 || std::ranges::count(local, true) == 0) return;
    extras().chunked = chunk > 0;
    set("window_size", fmt::format("{},0", window));
    if (std::ranges::count(local, false) > 0) set("window_attn_skip_freq", period_or_list(local));
  }

  void read_transformer_layers() {
    if (size("num_nextn_predict_layers") > 0) copy({{"num_nextn_predict_layers", "mtp_num_layers"}});
    if (model_.names("num_experts")) {
      const std::vector<bool> sparse = expert_layers();
      if (std::ranges::count(sparse, false) > 0) set("moe_layer_freq", folded_list(sparse));
    }
    if (!extras().unknown.empty()) return;
    read_local_attention();
    const bool has_delta_net = model_.text("experimental_attention_variant") == "gated_delta_net";
    for (const std::string& type : config_.list("layer_types")) {
      const bool is_known = matches_any(
          "full_attention sliding_attention chunked_attention indexed_attention deepseek_sparse_attention",
          type);
      if (!is_known && !(has_delta_net && type == "linear_attention"))
        note_unknown("layers of the type " + quote(type));
    }
    if (!has_delta_net) return;
    set("linear_attention_freq",
        period_or_list(layers_of_type("linear_attention", size("full_attention_interval"))));
    for (const char* key : {"linear_num_key_heads", "linear_num_value_heads", "linear_key_head_dim",
                            "linear_value_head_dim", "linear_conv_kernel_dim"}) {
      copy({{key, key}});
    }
  }

  /// Nemotron-H's layers in Megatron's letters; empty for any other model.
  std::string hybrid_pattern() const {
    if (!model_.names("spec")) return {};
    std::string pattern = config_.text("hybrid_override_pattern").value_or("");
    if (!pattern.empty()) return pattern;
    const std::map<std::string_view, char> letters{{"mamba", 'M'},     {"linear_attention", 'M'},
                                                   {"attention", '*'}, {"full_attention", '*'},
                                                   {"mlp", '-'},       {"moe", 'E'}};
    for (const std::string& type : config_.list("layers_block_type"))
      pattern += letters.contains(type) ? letters.at(type) : '?';
    if (pattern.empty()) throw InvalidInput("`hybrid_override_pattern` is missing", file_);
    return pattern;
  }

  void read_hybrid_layers(const std::string& pattern) {
    set("hybrid_layer_pattern", pattern);
    copy({{"mamba_num_heads", "mamba_num_heads"},
          {"mamba_head_dim", "mamba_head_dim"},
          {"n_groups", "mamba_num_groups"},
          {"ssm_state_size", "mamba_state_dim"}});
    if (pattern.find('E') != std::string::npos) return;
    for (const char* name :
         {"num_experts", "moe_router_topk", "moe_ffn_hidden_size", "moe_shared_expert_intermediate_size"}) {
      model_.erase(name);
    }
  }

  const Config& whole_;
  Config config_;  ///< The language model's keys, with transformers' defaults.
  const std::string& file_;
  Id layers_ = 0;
  megatron::Arguments model_;
};

}  // namespace

megatron::Arguments model_of(const Config& config, const std::string& file) {
  return ModelReader(config, file).read();
}

}  // namespace pipevet::huggingface
