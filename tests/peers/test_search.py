"""PyTorch loads what `pipevet search` writes, and trains with it on two gloo ranks."""

import csv
import datetime
import json
import re
import subprocess

import torch
from torch import distributed, multiprocessing
from torch.distributed.pipelining import PipelineStage, schedules
from torch.nn import functional

MICROBATCHES, ROWS, WIDTH = 6, 2, 8

SEARCHES = {
    "one chunk": "--max-activations 3 --cost F=2,I=3,W=2,p2p=0.5",
    "least memory": "--vp 2 --max-activations 2",
    "v": "--vp 2 --placement v --max-activations 3 --cost F=4,I=5,W=2,p2p=1,F@last=7",
    "looped": "--vp 4 --placement looped --max-activations 7 --cost F=4,I=4,W=3,p2p=2",
}


def model(stages):
    """The same on every rank."""
    torch.manual_seed(0)
    layers = [torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()) for _ in range(stages)]
    inputs, targets = torch.randn(2, MICROBATCHES * ROWS, WIDTH)
    return layers, inputs, targets


def gradient_error(path, rank, defer=False):
    """The largest relative error in this rank's gradients, against a serial run."""
    with open(path, newline="") as file:
        rows = [sorted({int(re.match(r"\d+", cell)[0]) for cell in row}) for row in csv.reader(file)]
    count, own = sum(map(len, rows)), rows[rank]

    serial, inputs, targets = model(count)
    functional.mse_loss(torch.nn.Sequential(*serial)(inputs), targets).backward()

    layers, _, _ = model(count)
    stages = [PipelineStage(layers[stage], stage, count, torch.device("cpu")) for stage in own]
    schedule = schedules._PipelineScheduleRuntime(
        stages, MICROBATCHES, loss_fn=functional.mse_loss, defer_pp_recv=defer
    )
    schedule._load_csv(str(path))
    schedule.step(*([inputs] if 0 in own else []), target=targets if count - 1 in own else None)
    pairs = [zip(layers[stage].parameters(), serial[stage].parameters(), strict=True) for stage in own]
    return max(((a.grad - b.grad).norm() / b.grad.norm()).item() for pair in pairs for a, b in pair)


def train(rank, folder):
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    distributed.init_process_group(
        "gloo", f"file://{folder}/store", datetime.timedelta(seconds=60), world_size=2, rank=rank
    )
    errors = {name: gradient_error(folder / f"{name}.csv", rank) for name in SEARCHES}
    errors["crossed"] = gradient_error(folder / "crossed.csv", rank, defer=True)
    (folder / f"{rank}.json").write_text(json.dumps(errors))
    distributed.destroy_process_group()


def test_pytorch_trains_with_the_orders_that_the_search_finds(tmp_path, monkeypatch):
    sizes = ["--pp", "2", "--microbatches", str(MICROBATCHES)]
    for name, flags in SEARCHES.items():
        command = ["build/pipevet", "search", *sizes, *flags.split(), "-o", tmp_path / f"{name}.csv"]
        subprocess.run(command, check=True, capture_output=True)
    # The control: an order that pipevet faults under defer_pp_recv must come out wrong in this same harness.
    crossed = "export --schedule zbv --set defer_pp_recv=true --to order-csv"
    exported = subprocess.run(["build/pipevet", *crossed.split(), *sizes, "-o", tmp_path / "crossed.csv"])
    assert exported.returncode == 1

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.spawn(train, (tmp_path,), nprocs=2)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    errors = {name: max(rank[name] for rank in ranks) for name in ranks[0]}
    assert errors.pop("crossed") > 1e-3
    assert max(errors.values()) < 1e-12, errors
