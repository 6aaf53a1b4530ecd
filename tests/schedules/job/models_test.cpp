// Models, from Hugging Face configs and from Megatron's flags. tests/peers/test_transformers.py counts the
// rest.

#include "schedules/job/schedule.h"
#include "schedules/layers/kinds/kinds.h"
#include "tests/schedules/job/jobs.h"

namespace pipevet::test {
namespace {

Shape config_shape(const std::string& keys) {
  return job_of_file("config.json", "{" + keys + "}", "--world-size 8 --seq-length 4096").shape;
}

/// A letter for each layer's mixer, which is a capital if the layer has experts.
std::string letters_of(const Shape& shape) {
  std::string letters;
  for (const LayerSpec spec : shape.specs) {
    letters +=
        std::string_view(spec.has_experts() ? "EAWLSDM" : "-awlsdm").at(static_cast<std::size_t>(spec.mixer));
  }
  return letters;
}

const std::string hybrid_spec = "--spec megatron.core.models.mamba.mamba_layer_specs mamba_stack_spec ";

TEST_CASE("a config gives the published number of parameters") {
  const std::string llama =
      R"("model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32,
      "num_hidden_layers": 32, "num_key_value_heads": 8, "vocab_size": 128256, "rope_scaling": null)";
  CHECK(kinds::parameters(config_shape(llama)) == 8'030'261'248);
  CHECK(kinds::parameters(config_shape(llama + R"(, "tie_word_embeddings": true)")) ==
        8'030'261'248 - (128256.0 * 4096));
  CHECK(kinds::parameters(config_shape(
            R"("model_type": "qwen3_moe", "hidden_size": 2048, "intermediate_size": 6144, "head_dim": 128,
            "num_attention_heads": 32, "num_hidden_layers": 48, "num_key_value_heads": 4, "vocab_size": 151936,
            "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "mlp_only_layers": [])")) ==
        30'532'122'624);
  const Job deepseek = job_of_file("v3.flags", read_file(in_repository("examples/jobs/deepseek-v3.flags")),
                                   "--world-size 8 --micro-batch-size 1");
  CHECK(kinds::parameters(deepseek.shape) == doctest::Approx(671.026e9).epsilon(1e-5));
  CHECK_CONTAINS(refusal([&] { config_shape(llama + R"(, "hidden_size": "wide")"); }), "config.json:2:");
}

TEST_CASE("a config says what each layer is made of") {
  const auto letters = [](const std::string& keys) {
    return letters_of(config_shape(llama_keys + ", " + keys));
  };
  CHECK(letters(R"("n_routed_experts": 8, "first_k_dense_replace": 1, "mlp_only_layers": [4])") ==
        "aAAAaAAA");
  CHECK(letters(R"("model_type": "qwen3_next")") == "DDDADDDA");
  CHECK(letters(R"("model_type": "gpt_oss")") == "WAWAWAWA");
  CHECK(letters(R"("model_type": "gemma3_text")") == "wwwwwaww");
  CHECK(letters(R"("model_type": "mistral")") == "wwwwwwww");
  CHECK(letters(R"("model_type": "mistral", "sliding_window": null)") == "aaaaaaaa");
  CHECK(letters(R"("model_type": "qwen2", "sliding_window": 512)") == "aaaaaaaa");
  CHECK(
      letters(
          R"("model_type": "qwen2", "sliding_window": 512, "use_sliding_window": true, "max_window_layers": 6)") ==
      "aaaaaaww");
  CHECK(letters(R"("model_type": "llama4_text", "interleave_moe_layer_step": 2)") == "wWwAwWwA");
  CHECK(letters(R"("model_type": "deepseek_v32", "n_routed_experts": 8)") == "sssSSSSS");
  CHECK(letters(R"("model_type": "nemotron_h", "n_routed_experts": 8, "hybrid_override_pattern": "M-*E")") ==
        "m-aE");
}

TEST_CASE("Megatron's flags say the same") {
  CHECK(letters_of(job_from(dense_model + "--window-size 128,0 --window-attn-skip-freq 4").shape) ==
        "wwwawwwa");
  CHECK(letters_of(job_from(sparse_model + "--experimental-attention-variant gated_delta_net "
                                           "--linear-attention-freq [1,0]*4 --moe-layer-freq 4")
                       .shape) == "DadaDada");
  const Job hybrid = job_from(sparse_model + hybrid_spec + "pp=2 --hybrid-layer-pattern M-|G|*E|M/*E");
  CHECK(letters_of(hybrid.shape) == "m-daEm");
  CHECK(hybrid.layout == Layout{"Ett", "t", "tt", "tmL"});
}

TEST_CASE("a model that is not known has its schedule checked, and says what is not known") {
  const auto unknown = [](const Shape& shape) { return shape.extras.unknown; };
  CHECK(unknown(config_shape(llama_keys + R"(, "model_type": "jamba")")) == "the architecture 'jamba'");
  CHECK_CONTAINS(unknown(config_shape(llama_keys + R"(, "layer_types": ["conv"])")),
                 "layers of the type 'conv'");
  CHECK_CONTAINS(unknown(config_shape(R"("model_type": "llava", "text_config": {)" + llama_keys + "}")),
                 "beside its language model");
  CHECK_CONTAINS(unknown(job_from(dense_model + "--spec mine.layers build").shape),
                 "--spec 'mine.layers build'");
  CHECK_CONTAINS(unknown(job_from(dense_model + "--hybrid-override-pattern M-M-").shape), "a fork may give");
  CHECK_CONTAINS(
      unknown(job_from(dense_model + "--position-embedding-type mrope --mrope-section 8 8 8").shape),
      "a vision tower");
  const Job job = job_from(dense_model + "--enable-mhc-connections pp=3 --world-size 6");
  CHECK(unknown(job.shape) == "the architecture of --enable-mhc-connections");
  CHECK_CONTAINS(run(schedule_of(job)).text(), "cannot split 8 layers");
}

TEST_CASE("a hybrid's layers have only the nodes of their own half, under every schedule") {
  const std::string hybrid =
      sparse_model + hybrid_spec + "--hybrid-layer-pattern M-|E*|-M|EM pp=2 tp=2 --sequence-parallel ep=2 ";
  for (const char* flags : {"", "--overlap-moe-expert-parallel-comm --delay-wgrad-compute"}) {
    const BuiltProgram built = schedule_of(job_from(hybrid + flags));
    CHECK(run(built).error_count == 0);
    const Program program = built.program.value_or(Program());
    std::set<std::pair<Id, LayerNode::Kind>> nodes;
    for (const LayerNode& node : program.layer_nodes) {
      if (node.computes() && node.layer < 4) nodes.emplace(node.layer, node.kind);
    }
    using enum LayerNode::Kind;
    CHECK(nodes == decltype(nodes){{0, attn}, {1, dense}, {2, attn}, {2, mlp}, {3, attn}});
  }
}

TEST_CASE("Megatron's limits on the new kinds of layer are faults") {
  const auto says = [](const std::string& flags) {
    return run(schedule_of(job_from(dense_model + flags))).text();
  };
  CHECK_CONTAINS(says(hybrid_spec + "--hybrid-layer-pattern M-|M-|M- pp=2"),
                 "cannot deal the pattern's 3 stages");
  CHECK_CONTAINS(says(hybrid_spec + "--hybrid-layer-pattern M-M- pp=2 vp=2"), "by the `|` in its pattern");
  CHECK_CONTAINS(says(hybrid_spec + "--hybrid-layer-pattern M- tp=4 --mamba-num-groups 2"),
                 "--mamba-num-groups to be a multiple of tp");
  CHECK_CONTAINS(says("--experimental-attention-variant gdn --linear-attention-freq 4 tp=2 cp=4 "
                      "--linear-num-key-heads 4"),
                 "--linear-num-key-heads to be a multiple of tp x cp = 8");
  CHECK_CONTAINS(says("--window-size 64,0 --window-attn-skip-freq [1,0]"),
                 "an entry for each of the 8 layers");
}

}  // namespace
}  // namespace pipevet::test
