"""A config's parameters are those of transformers' own model, built on the meta device."""

import json
import subprocess

import pytest
import torch

transformers = pytest.importorskip("transformers")

# Keys that are left out get transformers' defaults, on both sides.
# The vocabulary is small, so that it hides nothing.
SIZES = {
    "num_hidden_layers": 12,
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "intermediate_size": 3072,
    "vocab_size": 4096,
}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
EXPERTS = {"n_routed_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 512}
GROUPS = {"n_group": 4, "topk_group": 2, "num_key_value_heads": 32}
MAMBA = {"mamba_num_heads": 48, "ssm_state_size": 96, "n_groups": 4}
GEMMA4 = {"hidden_size_per_layer_input": 0}
GEMMA4_EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 8,
    "top_k_experts": 2,
    "moe_intermediate_size": 704,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 2,
}
TOWER = {"hidden_size": 1152, "intermediate_size": 4304}
QWEN_TOWER = {**TOWER, "out_hidden_size": 2048}

LANGUAGE_MODELS = [
    *((name, {}) for name in ("llama", "mistral", "mixtral", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe")),
    *((name, {}) for name in ("qwen3_next", "glm4", "olmoe", "minimax_m2", "gpt_oss", "llama4_text")),
    *((name, {}) for name in ("gemma", "gemma2", "gemma3_text")),
    *((name, {**EXPERTS, **GROUPS}) for name in ("deepseek_v2", "deepseek_v3", "deepseek_v32")),
    *((name, {**EXPERTS, **GROUPS}) for name in ("glm4_moe", "glm4_moe_lite", "glm_moe_dsa")),
    ("deepseek_v3", {**EXPERTS, **GROUPS, "q_lora_rank": None}),
    ("qwen3_next", {"num_experts": 8, "num_experts_per_tok": 2, "linear_num_value_heads": 48}),
    ("llama4_text", {"interleave_moe_layer_step": 2}),
    ("nemotron_h", {**MAMBA, "hybrid_override_pattern": "M-M*-M-M-M*-"}),
    (
        "nemotron_h",
        {
            **MAMBA,
            **EXPERTS,
            "hybrid_override_pattern": "MEM*EMEMEM*E",
            "moe_shared_expert_intermediate_size": 999,
        },
    ),
]
MULTIMODAL_MODELS = [
    ("qwen2_5_vl", {}, QWEN_TOWER),
    ("qwen3_vl", {}, {**QWEN_TOWER, "deepstack_visual_indexes": [8, 16]}),
    ("qwen3_vl_moe", {"num_experts": 8, "num_key_value_heads": 4, "moe_intermediate_size": 512}, QWEN_TOWER),
    ("qwen3_5", {}, QWEN_TOWER),
    ("qwen3_5_moe", {"num_experts": 16}, QWEN_TOWER),
    ("kimi_k25", {**EXPERTS, **GROUPS, "model_type": "deepseek_v3"}, {}),
    ("llama4", {}, {}),
    ("gemma3", {}, {**TOWER, "image_size": 896, "patch_size": 14, "vision_use_head": False}),
    ("gemma4", GEMMA4, {**TOWER, "head_dim": 96}),
    ("gemma4", {**GEMMA4, **GEMMA4_EXPERTS}, {**TOWER, "head_dim": 96}),
]


def counted_by_pipevet(path):
    command = ["build/pipevet", "check", path, "--json", "--gpus", "1", "--seq", "128", "--global-batch", "1"]
    answer = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert answer["verdict"] == "ok", answer["findings"]
    return answer["job"]["parameters"]


def check(name, keys, model_class, folder):
    """Both the config as a person writes it, and as transformers saves it."""
    written = folder / "written.json"
    written.write_text(json.dumps({"model_type": name, **keys}))
    config = transformers.CONFIG_MAPPING[name](**keys)
    config.save_pretrained(folder)
    with torch.device("meta"):
        theirs = sum(parameter.numel() for parameter in model_class.from_config(config).parameters())
    assert counted_by_pipevet(written) == pytest.approx(theirs, rel=1e-3)
    assert counted_by_pipevet(folder / "config.json") == pytest.approx(theirs, rel=1e-3)


@pytest.mark.parametrize(("name", "keys"), LANGUAGE_MODELS)
def test_a_language_model_has_the_same_parameters(name, keys, tmp_path):
    check(name, {**SIZES, **TOKENS, **keys}, transformers.AutoModelForCausalLM, tmp_path)


@pytest.mark.parametrize(("name", "text", "vision"), MULTIMODAL_MODELS)
def test_a_model_with_a_vision_tower_has_the_same_parameters(name, text, vision, tmp_path):
    keys = {"text_config": {**SIZES, **TOKENS, **text}, "vision_config": vision}
    check(name, keys, transformers.AutoModelForImageTextToText, tmp_path)
