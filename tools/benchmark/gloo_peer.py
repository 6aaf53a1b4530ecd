"""Prints the median seconds of a 1F1B step of torch.distributed.pipelining on two gloo ranks.

The model has the layers and sizes that `pipevet run` trains by default.
"""

import statistics
import sys
import tempfile
import time

import torch
from torch import distributed, multiprocessing
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.nn import functional

TOKENS, HIDDEN, STEPS = 8, 32, 21


def stage_module(rank: int) -> torch.nn.Module:
    shapes = {"end": (HIDDEN, HIDDEN), "up": (HIDDEN, 2 * HIDDEN), "down": (2 * HIDDEN, HIDDEN)}
    module = torch.nn.ParameterDict({name: torch.randn(shape) / 8 for name, shape in shapes.items()})

    def forward(x: torch.Tensor) -> torch.Tensor:
        x = x @ module["end"] if rank == 0 else x
        x = x + functional.silu(functional.rms_norm(x, [HIDDEN]) @ module["up"]) @ module["down"]
        return x if rank == 0 else functional.rms_norm(x, [HIDDEN]) @ module["end"]

    stage = torch.nn.Module()
    stage.weights, stage.forward = module, forward
    return stage


def train(rank: int, folder: str, microbatches: int) -> None:
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    stage = PipelineStage(stage_module(rank), rank, 2, torch.device("cpu"))
    schedule = Schedule1F1B(stage, microbatches, loss_fn=functional.mse_loss)
    batch = torch.randn(microbatches * TOKENS, HIDDEN)
    seconds = []
    for _ in range(STEPS + 1):
        distributed.barrier()
        start = time.perf_counter()
        if rank == 0:
            schedule.step(batch)
        else:
            schedule.step(target=batch)
        seconds.append(time.perf_counter() - start)
    if rank == 0:
        print(statistics.median(seconds[1:]))
    distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        multiprocessing.spawn(train, (scratch, int(sys.argv[1])), nprocs=2)
