"""Megatron-Core's own config classes and layout parser take the plans that pipevet prints."""

import dataclasses
import json
import shlex
import subprocess

import pytest
import torch
from megatron.core import parallel_state
from megatron.core.transformer import transformer_config
from megatron.core.transformer.transformer_block import get_num_layers_to_build

JOBS = {
    "deepseek": "examples/jobs/deepseek-v3.flags --gpus 1024 --global-batch 1024",
    "qwen": "examples/jobs/qwen3-235b.sh --gpus 128 --global-batch 256",
    "dense": "--gpus 24 --global-batch 48 --seq 8192 -- --num-layers 61 --hidden-size 6144 --bf16 --swiglu "
    "--num-attention-heads 48 --vocab-size 128256 --use-distributed-optimizer",
}
MODELS = {
    "deepseek": "--num-layers 61 --mtp-num-layers 1 --hidden-size 7168 --num-attention-heads 128 "
    "--multi-latent-attention --num-moe-experts 256 --moe-ffn-hidden-size 2048 --moe-grouped-gemm "
    "--moe-shared-expert-intermediate-size 2048",
    "qwen": "--num-layers 94 --hidden-size 4096 --num-attention-heads 64 --num-query-groups 4 "
    "--num-moe-experts 128 --moe-ffn-hidden-size 1536 --moe-grouped-gemm",
    "dense": "--num-layers 61 --hidden-size 6144 --num-attention-heads 48",
}


def config_of(flags):
    fields = {}
    for word in shlex.split(flags):
        if word.startswith("--"):
            values = fields[word[2:].replace("-", "_")] = []
        else:
            values.append(int(word) if word.isdigit() else word)
    for name, values in fields.items():
        if name != "recompute_modules":
            fields[name] = values[0] if values else True
    del fields["micro_batch_size"]
    latent = "multi_latent_attention" in fields
    kind = transformer_config.MLATransformerConfig if latent else transformer_config.TransformerConfig
    assert set(fields) <= {field.name for field in dataclasses.fields(kind)}
    return kind(**fields, bf16=True, add_bias_linear=False, pipeline_dtype=torch.bfloat16)


@pytest.fixture(autouse=True)
def recent_transformer_engine(monkeypatch):
    monkeypatch.setattr(transformer_config, "is_te_min_version", lambda *_: True)


@pytest.mark.parametrize("job", JOBS)
def test_megatron_takes_every_plan(job):
    answer = json.loads(
        subprocess.check_output(["build/pipevet", "plan", "--json", "--gpu", "H100", *JOBS[job].split()])
    )
    assert len(answer["plans"]) == 8
    for plan in answer["plans"]:
        config = config_of(f"{MODELS[job]} {plan['flags']}")
        assert (config.virtual_pipeline_model_parallel_size or 1) == plan["vp"]
        parallel_state.set_pipeline_model_parallel_world_size(plan["pp"])
        parallel_state.set_virtual_pipeline_model_parallel_world_size(plan["vp"] if plan["vp"] > 1 else None)
        built = []
        for stage in range(plan["pp"] * plan["vp"]):
            chunk, rank = divmod(stage, plan["pp"])
            parallel_state.set_pipeline_model_parallel_rank(rank)
            built.append(get_num_layers_to_build(config, chunk if plan["vp"] > 1 else None, rank))
        assert sum(built) == config.num_layers


def test_megatron_refuses_a_layout_that_loses_a_layer():
    flags = (
        "--micro-batch-size 1 --pipeline-model-parallel-size 2 --pipeline-model-parallel-layout Et*30|t*30L"
    )
    with pytest.raises(AssertionError, match="decoder layers"):
        config_of(f"{MODELS['dense']} {flags}")
