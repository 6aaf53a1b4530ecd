"""`pipevet compare` reads real PyTorch profiles, and names the rank that is slowed on purpose."""

import json
import subprocess
import time

import pytest
import torch
from torch import distributed, multiprocessing, profiler
from torch.distributed.pipelining import PipelineStage, schedules
from torch.nn import functional

MICROBATCHES, WIDTH = 4, 8
SCHEDULES = {"ScheduleInterleaved1F1B": 4, "ScheduleGPipe": 2}


class Layer(torch.nn.Linear):
    def __init__(self, seconds):
        super().__init__(WIDTH, WIDTH)
        self.seconds = seconds

    def forward(self, inputs):
        time.sleep(self.seconds)
        return super().forward(inputs)


def record(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    inputs = torch.randn(MICROBATCHES, WIDTH)
    for name, count in SCHEDULES.items():
        layers = {stage: Layer(0.04 if rank == 1 else 0.005) for stage in range(rank, count, 2)}
        stages = [PipelineStage(layer, stage, count, torch.device("cpu")) for stage, layer in layers.items()]
        schedule = getattr(schedules, name)(
            stages if count > 2 else stages[0], MICROBATCHES, functional.mse_loss
        )
        with profiler.profile(activities=[profiler.ProfilerActivity.CPU]) as profile:
            for _ in range(2):
                schedule.step(inputs) if rank == 0 else schedule.step(target=inputs)
        profile.export_chrome_trace(f"{folder}/{name}.{rank}.json.gz")
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def profiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiles")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        multiprocessing.spawn(record, (folder,), nprocs=2)
    return folder


@pytest.mark.parametrize("name", SCHEDULES)
def test_the_slow_rank_is_named(profiles, name):
    answer = json.loads(
        subprocess.check_output(["build/pipevet", "compare", "--json", *profiles.glob(f"{name}.*")])
    )
    assert [finding["rank"] for finding in answer["findings"] if finding["rule"] == "slow-rank"] == [1]
    costs = {key: float(value) for key, value in (entry.split("=") for entry in answer["costs"].split(","))}
    assert costs["stages"] == SCHEDULES[name]
    # Rank 0's backward waits for the slow rank inside its label, and that wait is no part of its cost.
    assert costs["B@0"] < costs["F@1"] / 2
    assert costs["F@1"] >= 40
