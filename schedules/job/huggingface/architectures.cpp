#include "schedules/job/huggingface/architectures.h"

#include <algorithm>
#include <array>

#include "schedules/base/text.h"

namespace pipevet::huggingface {
namespace {

constexpr std::string_view latent_flags = "--multi-latent-attention --qk-layernorm";
constexpr std::string_view sparse_flags =
    "--multi-latent-attention --qk-layernorm --experimental-attention-variant dsa";
constexpr std::string_view delta_net_flags =
    "--qk-layernorm --attention-output-gate --experimental-attention-variant gated_delta_net";
constexpr std::string_view gemma_flags = "--qk-layernorm";

constexpr auto architectures = std::to_array<Architecture>({
    {"llama deepseek seed_oss", ""},
    {"mistral", "", "num_key_value_heads=8 sliding_window=4096"},
    {"mixtral", "", "num_key_value_heads=8 num_local_experts=8 num_experts_per_tok=2"},
    {"qwen2", "--add-qkv-bias", "num_key_value_heads=32 use_sliding_window=false"},
    {"qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text", "--add-qkv-bias",
     "num_key_value_heads=8 use_sliding_window=false"},
    {"qwen2_moe", "--add-qkv-bias",
     "num_key_value_heads=16 use_sliding_window=false num_experts=60 num_experts_per_tok=4 "
     "moe_intermediate_size=1408 "
     "shared_expert_intermediate_size=5632"},
    {"qwen3 qwen3_vl_text", "--qk-layernorm", "num_key_value_heads=32 head_dim=128 use_sliding_window=false"},
    {"qwen3_moe qwen3_vl_moe_text", "--qk-layernorm",
     "num_key_value_heads=4 use_sliding_window=false num_experts=128 num_experts_per_tok=8 "
     "moe_intermediate_size=768"},
    {"qwen3_next", delta_net_flags,
     "num_key_value_heads=2 head_dim=256 full_attention_interval=4 num_experts=512 num_experts_per_tok=10 "
     "moe_intermediate_size=512 shared_expert_intermediate_size=512"},
    {"qwen3_5_text", delta_net_flags, "num_key_value_heads=4 head_dim=256 full_attention_interval=4"},
    {"qwen3_5_moe_text", delta_net_flags,
     "num_key_value_heads=2 head_dim=256 full_attention_interval=4 num_experts=256 num_experts_per_tok=8 "
     "moe_intermediate_size=512 shared_expert_intermediate_size=512"},
    {"glm4", "", "num_key_value_heads=2 head_dim=128 attention_bias=true", true},
    {"glm4_moe", "", "num_key_value_heads=8 first_k_dense_replace=1 n_shared_experts=1"},
    {"glm4_moe_lite", latent_flags,
     "first_k_dense_replace=1 n_shared_experts=1 q_lora_rank=768 kv_lora_rank=512 qk_nope_head_dim=192 "
     "v_head_dim=256"},
    {"glm_moe_dsa", sparse_flags,
     "first_k_dense_replace=3 n_shared_experts=1 q_lora_rank=2048 kv_lora_rank=512 qk_nope_head_dim=192 "
     "v_head_dim=256 "
     "index_n_heads=32 index_head_dim=128 index_topk=2048"},
    {"olmoe", "--qk-layernorm", "num_experts=64 num_experts_per_tok=8"},
    {"deepseek_v2", latent_flags, "n_shared_experts=2 q_lora_rank=1536 kv_lora_rank=512"},
    {"deepseek_v3 kimi_k2", latent_flags,
     "first_k_dense_replace=3 n_shared_experts=1 q_lora_rank=1536 kv_lora_rank=512"},
    {"deepseek_v32", sparse_flags,
     "first_k_dense_replace=3 n_shared_experts=1 q_lora_rank=1536 kv_lora_rank=512 index_n_heads=64 "
     "index_head_dim=128 "
     "index_topk=2048"},
    {"minimax_m2", "--qk-layernorm",
     "num_key_value_heads=8 head_dim=128 num_local_experts=256 num_experts_per_tok=8"},
    {"gpt_oss", "--no-swiglu --quick-geglu --add-bias-linear --softmax-type learnable",
     "num_key_value_heads=8 head_dim=64 num_local_experts=128 num_experts_per_tok=4 sliding_window=128 "
     "sliding_window_pattern=2"},
    {"nemotron_h",
     "--no-swiglu --squared-relu --position-embedding-type none --spec "
     "megatron.core.models.mamba.mamba_layer_specs mamba_stack_spec",
     "num_key_value_heads=8 head_dim=128 mamba_num_heads=128"},
    {"llama4_text", "",
     "num_key_value_heads=8 head_dim=128 num_local_experts=16 num_experts_per_tok=1 n_shared_experts=1 "
     "intermediate_size_mlp=16384 attention_chunk_size=8192 no_rope_layer_interval=4"},
    {"gemma", "", "num_key_value_heads=16 head_dim=256 tie_word_embeddings=true"},
    {"gemma2", "",
     "num_key_value_heads=4 head_dim=256 tie_word_embeddings=true sliding_window=4096 "
     "sliding_window_pattern=2",
     true},
    {"gemma3_text", gemma_flags,
     "num_attention_heads=8 num_key_value_heads=4 head_dim=256 vocab_size=262208 tie_word_embeddings=true "
     "sliding_window=4096 sliding_window_pattern=6",
     true},
    {"gemma4_text", gemma_flags,
     "num_key_value_heads=4 head_dim=256 global_head_dim=512 tie_word_embeddings=true sliding_window=512 "
     "sliding_window_pattern=6 hidden_size_per_layer_input=256",
     true},
});

}  // namespace

const Architecture* architecture_of(std::string_view type) {
  const auto* found = std::ranges::find_if(architectures, [&](const Architecture& row) {
    return std::ranges::count(split(row.types, ' '), type) > 0;
  });
  return found == architectures.end() ? nullptr : found;
}

void fill_in(Config& config, std::string_view defaults, const std::string& file) {
  for (const std::string_view entry : split(defaults, ' ')) {
    const std::vector<std::string_view> sides = split(entry, '=');
    if (entry.empty() || config.find(sides.front()) != nullptr) continue;
    config.set(std::string(sides.front()), {std::string(sides.back()), {}, file});
  }
}

}  // namespace pipevet::huggingface
