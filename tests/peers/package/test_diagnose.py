"""pipevet.diagnose, on what PyTorch's own flight recorder writes for real gloo ranks."""

import contextlib
import datetime
import multiprocessing
import os
import pickle
import time

import pipevet
import pytest
import torch
import torch.distributed as dist

RANKS = 3
dump = torch._C._distributed_c10d._dump_fr_trace


def run_rank(rank, folder, has_stopped, all_done):
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "TORCH_FR_BUFFER_SIZE": "2000"}
    dist.init_process_group("gloo", f"file://{folder}/.store", datetime.timedelta(seconds=60), RANKS, rank)
    for _ in range(3):
        dist.all_reduce(torch.ones(4))
    # gloo's threads note the end of a call after its caller has gone on.
    while not all(entry["retired"] for entry in pickle.loads(dump())["entries"]):
        time.sleep(0.01)
    if has_stopped and rank != 1:
        with contextlib.suppress(RuntimeError):
            dist.all_reduce(torch.ones(4), async_op=True).wait(datetime.timedelta(seconds=0.5))
    (folder / f"rank_{rank}").write_bytes(dump())
    all_done.wait()
    os._exit(0)


@pytest.mark.parametrize(("has_stopped", "verdict", "culprits"), [(False, "ok", []), (True, "fault", [1])])
def test_dumps_of_gloo(tmp_path, has_stopped, verdict, culprits):
    spawn = multiprocessing.get_context("spawn")
    all_done = spawn.Barrier(RANKS)
    ranks = [
        spawn.Process(target=run_rank, args=(rank, tmp_path, has_stopped, all_done)) for rank in range(RANKS)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    diagnosis = pipevet.diagnose(tmp_path)
    assert (diagnosis.verdict, diagnosis.culprits, diagnosis.guessed) == (verdict, culprits, False), diagnosis


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_dumps_that_python_has_pickled_again(tmp_path, protocol):
    for rank in range(4):
        with open(f"examples/dumps/rank_{rank}", "rb") as original:
            (tmp_path / f"rank_{rank}.pkl").write_bytes(pickle.dumps(pickle.load(original), protocol))
    assert pipevet.diagnose(tmp_path).data == pipevet.diagnose("examples/dumps").data


def test_a_pickle_with_an_object_is_refused(tmp_path):
    (tmp_path / "rank_0").write_bytes(pickle.dumps({"entries": [datetime.date(2026, 1, 1)]}))
    with pytest.raises(pipevet.InvalidInput, match="more than plain data"):
        pipevet.diagnose(tmp_path)
