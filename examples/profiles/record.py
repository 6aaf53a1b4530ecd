"""Profiles PyTorch's interleaved 1F1B on four CPU ranks, and writes rank_N.json.gz to the current folder.

Each layer sleeps in place of computing, and those of rank 2 sleep twice as long.
"""

import tempfile
import time

import torch
from torch import distributed, multiprocessing, nn, profiler
from torch.distributed.pipelining import PipelineStage, ScheduleInterleaved1F1B

RANKS, STAGES, MICROBATCHES, WIDTH = 4, 8, 8, 8


class Layer(nn.Linear):
    def __init__(self, seconds):
        super().__init__(WIDTH, WIDTH)
        self.seconds = seconds

    def forward(self, inputs):
        time.sleep(self.seconds)
        outputs = super().forward(inputs)
        if outputs.requires_grad:
            outputs.register_hook(lambda _: time.sleep(2 * self.seconds))
        return outputs


def record(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    seconds = 0.08 if rank == 2 else 0.04
    stages = [
        PipelineStage(Layer(seconds), stage, STAGES, torch.device("cpu"))
        for stage in range(rank, STAGES, RANKS)
    ]
    schedule = ScheduleInterleaved1F1B(stages, MICROBATCHES, nn.functional.mse_loss)
    batch = torch.randn(MICROBATCHES, WIDTH)

    def train_step():
        schedule.step(batch) if rank == 0 else schedule.step(target=batch)

    train_step()
    with profiler.profile() as profile:
        distributed.barrier()
        train_step()
    profile.export_chrome_trace(f"rank_{rank}.json.gz")
    distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        multiprocessing.spawn(record, (folder,), nprocs=RANKS)
