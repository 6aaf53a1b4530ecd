#pragma once

#include "schedules/job/megatron/adapter.h"
#include "schedules/job/readers.h"
#include "schedules/job/shell/state.h"
#include "tests/support.h"

namespace pipevet::test {

using megatron::Arguments;

inline const std::string dense_model =
    "--num-layers 8 --hidden-size 2048 --ffn-hidden-size 8192 --num-attention-heads 16 --vocab-size 32768 "
    "--swiglu "
    "--disable-bias-linear --normalization RMSNorm --position-embedding-type rope "
    "--untie-embeddings-and-output-weights --hidden-dropout 0 "
    "--bf16 "
    "--seq-length 4096 --micro-batch-size 1 --global-batch-size 32 --world-size 8 ";
inline const std::string sparse_model = dense_model +
                                        "--num-experts 16 --moe-router-topk 4 --moe-ffn-hidden-size 1024 "
                                        "--moe-grouped-gemm --moe-token-dispatcher-type alltoall ";

/// `tp=2` and the like stand for Megatron's long flags.
inline Arguments arguments_from(const std::string& flags) {
  const std::map<std::string, std::string> sizes{{"tp=", "--tensor-model-parallel-size="},
                                                 {"pp=", "--pipeline-model-parallel-size="},
                                                 {"vp=", "--num-virtual-stages-per-pipeline-rank="},
                                                 {"cp=", "--context-parallel-size="},
                                                 {"ep=", "--expert-model-parallel-size="}};
  std::vector<std::string> words = shell::fields_of(flags);
  for (std::string& word : words) {
    if (const auto found = sizes.find(word.substr(0, 3)); found != sizes.end()) {
      word.replace(0, 3, found->second);
    }
  }
  return megatron::parse_flags(words);
}

inline Job job_from(const std::string& flags) { return megatron::job_of(arguments_from(flags)); }

/// A small Llama's config, without its braces.
inline const std::string llama_keys =
    R"("model_type": "llama", "hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16,
    "num_hidden_layers": 8, "num_key_value_heads": 8, "vocab_size": 32000)";

/// The job of a file that has this name and text, with the config above and any flags after it.
inline Job job_of_file(const std::string& name, const std::string& text, const std::string& flags = "",
                       ScriptInput input = {}) {
  Files files({{"config.json", "{" + llama_keys + "}"}});
  if (!name.ends_with(".json") && !name.ends_with(".toml")) input.model = "config.json";
  Arguments arguments = read_job({text, name}, files, input).arguments;
  arguments.override_with(arguments_from(flags));
  return megatron::job_of(arguments);
}

}  // namespace pipevet::test
