"""PyTorch's own build, validate, lower and simulate of interleaved 1F1B.

Run as `torch_peer.py PP VP MICROBATCHES`, it prints the CPU seconds of each phase as JSON.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.distributed.pipelining import schedules

Rows = dict[int, list[Any]]


def build(pp: int, vp: int, microbatches: int, name: str = "ScheduleInterleaved1F1B") -> Rows:
    """Each rank's order. The class is made without stages, which would need a process group."""
    schedule = object.__new__(getattr(schedules, name))
    schedule.pp_group_size = pp
    schedule.n_local_stages = vp
    schedule._stages = [None] * vp
    schedule.num_stages = schedule._num_stages = pp * vp
    schedule._n_microbatches = microbatches
    schedule.microbatches_per_round = microbatches // max(1, microbatches // pp)
    return {rank: schedule._calculate_single_rank_operations(rank) for rank in range(pp)}


def lower(order: Rows, placement: dict[int, int], microbatches: int) -> Rows:
    rows = {
        rank: schedules._add_reduce_grad(schedules._add_unshard_reshard(row), microbatches)
        for rank, row in order.items()
    }
    return dict(schedules._add_send_recv(rows, placement.__getitem__, len(placement)))


def time_phases(pp: int, vp: int, microbatches: int) -> dict[str, float]:
    seconds: dict[str, float] = {}

    @contextmanager
    def phase(name: str) -> Iterator[None]:
        start = time.process_time()
        yield
        seconds[name] = time.process_time() - start

    with phase("build"):
        order = build(pp, vp, microbatches)
    with phase("validate"):
        placement = schedules._validate_schedule(order, pp, pp * vp, microbatches)
    with phase("lower"):
        rows = lower(order, placement, microbatches)
    # Its simulator raises on the FSDP cells. Removing them is not counted.
    rows = {rank: [a for a in row if a.microbatch_index is not None] for rank, row in rows.items()}
    with phase("simulate"):
        schedules._simulate_comms_compute(rows, placement.__getitem__, pp * vp)
    return seconds


if __name__ == "__main__":
    print(json.dumps(time_phases(*map(int, sys.argv[1:]))))
