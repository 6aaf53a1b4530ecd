"""Captures whole training steps of the real frameworks, each in a new interpreter."""

import importlib.util
import json
import subprocess
import sys

import pytest

MEGATRON = "examples/capture/megatron_gpt.py"
DEEPSPEED = """
import deepspeed, torch
from deepspeed.pipe import PipelineModule
deepspeed.init_distributed("nccl")
torch.manual_seed(0)
model = PipelineModule([torch.nn.Linear(8, 8) for _ in range(4)], 2, loss_fn=torch.nn.functional.mse_loss)
config = {"train_batch_size": 8, "train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": 1}}
data = torch.utils.data.TensorDataset(torch.randn(64, 8), torch.randn(64, 8))
optimizer = torch.optim.AdamW(model.parameters())
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config, training_data=data)
while True:
    engine.train_batch()
"""


def capture(*words):
    command = [sys.executable, "-m", "pipevet", "capture", "--json", *map(str, words)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


def test_megatron_with_master_weights_on_three_axes():
    answer = capture("--nproc", 8, MEGATRON, "--tp", 2, "--pp", 2, "--bf16", "--distributed-optimizer")
    assert answer["verdict"] == "ok", answer
    assert answer["gradients"]["checked"] >= 15


def test_megatrons_experts_equal_one_rank():
    layout = ["--experts", 4, "--tp", 2, "--ep", 2, "--distributed-optimizer"]
    answer = capture("--nproc", 4, "--against", "1 --experts 4", MEGATRON, *layout)
    assert answer["verdict"] == "ok", answer
    assert answer["gradients"]["compared"] >= 20


def test_a_second_sum_in_megatrons_finalizer():
    name = "embedding.position_embeddings.weight"
    (finding,) = capture("--nproc", 2, MEGATRON, "--tp", 2, "--mark", name)["findings"]
    assert (finding["rule"], finding["factor"]) == ("grad-scale", 2)
    assert name in finding["message"]
    assert finding["file"].endswith("finalize_model_grads.py")


@pytest.mark.skipif(importlib.util.find_spec("deepspeed") is None, reason="DeepSpeed is not installed")
def test_deepspeeds_pipeline_with_zero(tmp_path):
    (tmp_path / "train.py").write_text(DEEPSPEED)
    answer = capture("--nproc", 4, tmp_path / "train.py")
    assert (answer["verdict"], answer["gradients"]["checked"]) == ("ok", 8), answer


PER_EDGE = """
import torch, torch.distributed as dist, torch.distributed.config
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
dist.config.pipeline_per_edge_p2p = True
dist.init_process_group("nccl")
rank = dist.get_rank()
torch.cuda.set_device(rank)
torch.manual_seed(rank)
layer = torch.nn.Linear(4, 4).cuda()
stage = PipelineStage(layer, rank, 2, torch.device("cuda", rank))
schedule = Schedule1F1B(stage, 2, torch.nn.functional.mse_loss)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
while True:
    optimizer.zero_grad()
    batch = torch.randn(4, 4, device="cuda")
    schedule.step(target=batch) if rank else schedule.step(batch)
    optimizer.step()
"""


def test_a_pipeline_with_a_group_for_each_edge(tmp_path):
    if not hasattr(pytest.importorskip("torch.distributed.config"), "pipeline_per_edge_p2p"):
        pytest.skip("this release has one group for a pipeline")
    (tmp_path / "train.py").write_text(PER_EDGE)
    answer = capture("--nproc", 2, tmp_path / "train.py")
    assert (answer["verdict"], answer["gradients"]["checked"]) == ("ok", 4), answer
