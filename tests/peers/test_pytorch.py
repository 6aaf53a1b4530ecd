"""Holds pipevet against the installed PyTorch. `tools/test --peers` runs it."""

import itertools
import json
import random
import subprocess

import pytest
import torch_peer
from torch.distributed.pipelining import schedules


def pipevet(*arguments, stdin=None):
    return subprocess.run(
        ["build/pipevet", *map(str, arguments)], input=stdin, capture_output=True, text=True
    )


def cells(rows):
    """PyTorch reshards in the order of a Python set, so those cells lose their stage."""
    rows = [[str(cell) for cell in row if cell] for row in rows]
    return [["RESHARD" if cell.endswith("RESHARD") else cell for cell in row] for row in rows]


def exported(*arguments, stdin=None):
    lines = pipevet("export", *arguments, "--to", "comms-csv", stdin=stdin).stdout.splitlines()
    return cells(line.split(",") for line in lines)


def lowered(order, stages, microbatches, defer=False):
    placement = schedules._validate_schedule(order, len(order), stages, microbatches)
    rows = torch_peer.lower(order, placement, microbatches)
    return cells((schedules._defer_recv_ops(rows, placement.__getitem__) if defer else rows).values())


def has_equal_rounds(pp, m):
    return m % max(1, m // pp) == 0


FAMILIES = {
    "torch-interleaved": ("ScheduleInterleaved1F1B", [1, 2, 3, 5], has_equal_rounds),
    "interleaved-zb": ("ScheduleInterleavedZeroBubble", [1, 2, 4], has_equal_rounds),
    "looped-bfs": ("ScheduleLoopedBFS", [1, 4], lambda pp, m: True),
    "zbv": ("ScheduleZBVZeroBubble", [2], lambda pp, m: True),
    "torch-dualpipev": ("ScheduleDualPipeV", [2], lambda pp, m: m >= 2 * pp),
}


@pytest.mark.parametrize("pp", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("family", FAMILIES)
def test_family_equals_pytorch(family, pp):
    name, chunks, accepts = FAMILIES[family]
    for vp, m in itertools.product(chunks, range(1, 26)):
        flags = ["--schedule", family, "--pp", pp, "--vp", vp, "--microbatches", m]
        if not accepts(pp, m):
            assert json.loads(pipevet("check", *flags, "--json").stdout)["findings"][0]["rule"] == "config"
            continue
        order = torch_peer.build(pp, vp, m, name)
        for defer in (False, True):
            assert exported(*flags, "--set", f"defer_pp_recv={defer}") == lowered(order, pp * vp, m, defer)


def random_order(rng):
    """A serial run in a random legal order, dealt to ranks by a random placement, with some pairs fused."""
    ranks = rng.randint(1, 4)
    placement = [*range(ranks), *rng.choices(range(ranks), k=rng.randint(0, 9))]
    rng.shuffle(placement)
    stages, microbatches = len(placement), rng.randint(1, 5)
    chains = [
        [(s, "F", mb) for s in range(stages)] + [(s, rng.choice("BI"), mb) for s in reversed(range(stages))]
        for mb in range(microbatches)
    ]
    rows = [[] for _ in range(ranks)]
    while chains := [chain for chain in chains if chain]:
        stage, kind, mb = rng.choice(chains).pop(0)
        if kind == "I":
            chains.append([(stage, "W", mb)])
        row, cell = rows[placement[stage]], f"{stage}{kind}{mb}"
        fusable = (
            row and row[-1][0] != "(" and ("F" in row[-1]) != (kind == "F") and "W" not in row[-1] + cell
        )
        row.append(f"({row.pop()};{cell})OVERLAP_F_B" if fusable and rng.random() < 0.2 else cell)
    return rows, stages, microbatches


def test_random_orders_are_lowered_as_pytorch_lowers_them():
    rng = random.Random(1)
    stalled = 0
    for _ in range(400):
        rows, stages, microbatches = random_order(rng)
        text = "".join(",".join(row) + "\n" for row in rows)
        order = {rank: [schedules._Action.from_str(cell) for cell in row] for rank, row in enumerate(rows)}
        try:
            expected = lowered(order, stages, microbatches)
        except AssertionError:
            stalled += 1
            assert pipevet("check", "-", stdin=text).returncode == 1, text
        else:
            assert exported("-", stdin=text) == expected, text
            deferred = exported("-", "--set", "defer_pp_recv=true", stdin=text)
            assert deferred == lowered(order, stages, microbatches, defer=True), text
    assert 20 < stalled < 300
