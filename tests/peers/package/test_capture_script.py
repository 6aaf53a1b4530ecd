"""`pipevet capture`. In each script, `# here` marks the line that the first finding must name."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from pipevet import __main__ as command
from scripts import START

FILLER = Path("examples/capture/cp_filler.py")

SOUND = {
    "every collective": """
        dist.all_reduce(x); dist.broadcast(x, 1); dist.reduce(x, 0); dist.barrier()
        dist.all_gather([y, y.clone()], x); dist.all_gather_into_tensor(y.repeat(2), x)
        dist.all_gather([y[:1], y[1:3]], x[: 1 + rank])
        dist.reduce_scatter(y, [x, x.clone()]); dist.reduce_scatter_tensor(y[:2], x)
        dist.all_to_all_single(y, x); dist.all_to_all(list(y.chunk(2)), list(x.chunk(2)))
        dist.all_to_all_single(y.new_empty(2 + 4 * rank), x, [1 + 2 * rank] * 2, [1, 3])
        dist.gather(x, None if rank else [y, y.clone()], 0); dist.scatter(y, None if rank else [x, x], 0)
    """,
    "a batch": """
        ops = [dist.P2POp(dist.isend, x, peer), dist.P2POp(dist.irecv, y, peer)]
        for work in dist.batch_isend_irecv(ops):
            work.wait()
        y += x
    """,
    "one call from two lines": """
        if rank == 0:
            dist.broadcast(x, 0)
        else:
            dist.broadcast(y, 0)
    """,
    "buckets of one buffer": """
        work = dist.all_reduce(x[:2], async_op=True)
        x[2:] += 1
        torch.zeros_like(x)
        work.get_future().wait()
        x.sum()
    """,
    "a side stream that waits": """
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            dist.all_reduce(x)
        side.synchronize()
        x.mul_(2)
    """,
    "a loss that is only logged": """
        dist.all_reduce(x)
        total = 0.0 + x.sum().item() / 2
        print(f"{total:.2f} {x} {x[0]:.1f}", "%.1f" % total, x.tolist(), round(total, 2))
        dist.all_reduce(y.zero_().add_(x / total))
    """,
    "a value that is overwritten": """
        dist.all_reduce(x)
        assert x.zero_().sum() == 0
    """,
    "DistributedDataParallel": """
        torch.cuda.set_device(rank)
        layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4)).to(rank)
        model = torch.nn.parallel.DistributedDataParallel(layers, device_ids=[rank])
        for _ in range(3):
            model.zero_grad()
            torch.nn.functional.cross_entropy(model(x[None].cpu()), torch.tensor([1]).cuda()).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    """,
    "FSDP and tensor parallelism": """
        from torch.distributed.fsdp import fully_shard
        from torch.distributed.tensor import parallel
        mesh = dist.device_mesh.init_device_mesh("cuda", (2,))
        styles = {"0": parallel.ColwiseParallel(), "1": parallel.RowwiseParallel()}
        mlp = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 4))
        parallel.parallelize_module(mlp, mesh, styles)
        fully_shard(torch.nn.Linear(4, 4), mesh=mesh)(mlp(x[None])).sum().backward()
    """,
    "autocast": """
        with torch.autocast("cuda", torch.bfloat16):
            half = x[None] @ x[:, None]
        dist.send(half, 0) if rank else dist.recv(y.new_empty(1, 1, dtype=torch.bfloat16), 1)
    """,
    "futures": """
        torch.futures.wait_all([dist.all_reduce(x, async_op=True).get_future().then(lambda _: x.div_(2))])
        print(float(x[0]), math.exp(x[0].item()))
    """,
    "a batch from an array": "dist.broadcast(torch.from_numpy(torch.ones(2).numpy()).to(rank), 0)",
    "a pipeline": """
        from torch.distributed.pipelining import PipelineStage, Schedule1F1B
        example = torch.ones(1, 4, device="cuda", requires_grad=True)
        stage = PipelineStage(torch.nn.Linear(4, 4).cuda(), rank, 2, torch.device("cuda"), example, example)
        Schedule1F1B(stage, 2, torch.nn.MSELoss()).step(*[x.repeat(2, 1)][rank:], target=x.repeat(2, 1))
    """,
}

FAULTY = {
    "both send first": ("deadlock", "dist.send(x, peer)  # here\ndist.recv(y, peer)"),
    "a lone send": ("unmatched-p2p", "if rank: dist.send(x, 0)  # here"),
    "two shapes": ("message-mismatch", "if rank: dist.send(x, 0)\nelse: dist.recv(y[:2], 1)  # here"),
    "two reductions": (
        "collective-mismatch",
        "dist.all_reduce(x, [dist.ReduceOp.SUM, dist.ReduceOp.MAX][rank])  # here",
    ),
    "two splits": ("collective-mismatch", "dist.all_to_all_single(y, x, [2, 2], [1, 3])  # here"),
    "two groups": ("collective-mismatch", "dist.new_group([[0, 1], [1]][rank])  # here"),
    "a read before the wait": (
        "missing-wait",
        "work = dist.all_reduce(x, async_op=True)\nx[1:].sum()  # here\nwork.wait()",
    ),
    "a print before the wait": (
        "missing-wait",
        "dist.all_gather([y, z := y.clone()], x, async_op=True)\nprint(z)  # here",
    ),
    "a write before the wait": (
        "race",
        "work = dist.reduce_scatter_tensor(y[:2], x, async_op=True)\nx.zero_()  # here",
    ),
    "a side stream": (
        "missing-wait",
        "x += 1\nwith torch.cuda.stream(torch.cuda.Stream()):\n    dist.all_reduce(x)  # here",
    ),
    "a read before a callback": (
        "missing-wait",
        "dist.all_reduce(x, async_op=True).get_future().then(lambda _: x.div_(2))\nx.sum()  # here",
    ),
    "a path for GPUs": (
        "collective-mismatch",
        "if torch.cuda.is_available() and rank: dist.barrier()  # here",
    ),
    "ranks that draw differently": (
        "collective-mismatch",
        "for size in torch.randint(1, 1000, [9]).tolist(): dist.all_reduce(x.new_ones(size))  # here",
    ),
    "an exception": ("exception", "assert rank == 0, 'no'  # here\ndist.barrier()"),
    "an exit": ("exception", "sys.exit(rank)  # here"),
    "a shape that no value mends": ("exception", "dist.all_reduce(x)\nx @ x.new_ones(5)  # here"),
    "a fault before a doubt": (
        "collective-mismatch",
        "dist.all_reduce(x[rank:])  # here\nassert x.sum() > 0",
    ),
    "a backward that meets another call": (
        "collective-mismatch",
        """
        from torch.distributed import _functional_collectives as functional
        total = functional.all_reduce(x.requires_grad_(rank == 0), "sum", dist.group.WORLD)  # here
        (total * x.new_ones(1, requires_grad=True)).sum().backward()
        dist.all_reduce(y)
        """,
    ),
}

# These are sound, and only real values show it.
STEERED = {
    "a branch": "dist.all_reduce(x)\nif x.sum() > 99: dist.barrier()  # here",
    "a branch on a number": "dist.all_reduce(x)\nif math.isnan(x[0].item() * 2): sys.exit()  # here",
    "a size": "dist.all_reduce(n := torch.tensor(2).cuda())\ndist.all_reduce(x.repeat(n.item()))  # here",
    "a size in a list": "dist.all_reduce(x)\ntorch.ones(torch.tensor([x[0], x[1]]).long().max())  # here",
    "a branch inside a print": "dist.all_reduce(x)\nprint(dist.barrier() if x[0] > 9 else 0)  # here",
    "a shared array": "dist.all_reduce(torch.from_numpy(torch.ones(2).numpy()), group=gloo())  # here",
    "a mask": "dist.all_reduce(x)\ndist.all_reduce(y[x > 1])  # here",
    "an array": "dist.all_reduce(x)\n(x + 1).cpu().numpy()  # here",
    "an object": "dist.broadcast_object_list(names := [f'of {rank}'], 0)  # here\nassert names == ['of 0']",
    "an assertion on a value": "dist.all_reduce(x)\nassert x[0] == 2  # here",
    "a mismatch that may be made up": "dist.all_reduce(x)\nif x[0] > rank: dist.barrier()  # here",
    "a store": """
        store = dist.distributed_c10d._get_default_store()
        store.set(f"of {rank}", str(rank))
        assert int(store.get(f"of {peer}")) == peer  # here
    """,
    "the values of each collective": """
        x *= rank + 1
        dist.all_to_all_single(y, x); assert y.tolist() == [1, 1, 2, 2]  # here
        dist.reduce_scatter_tensor(y[:2], x, dist.ReduceOp.AVG); assert y[0] == 1.5
        dist.all_gather_into_tensor(y, x[:2]); assert y.tolist() == [1, 1, 2, 2]
        dist.scatter(y, [x * 3, x * 5] if rank else None, 1); assert y[0] == [6, 10][rank]
        dist.reduce(x, 0, dist.ReduceOp.MAX); assert x[0] == 2
    """,
}

UNDECIDED = {
    "another rank's file": "dist.barrier()\nopen('written by no rank')  # here",
    "any source": "if rank: dist.recv(x)  # here\nelse: dist.send(x, 1)",
    "a key that nobody sets": "dist.distributed_c10d._get_default_store().get('key')  # here",
    "a poll": "while not dist.all_reduce(x, async_op=True).is_completed(): pass  # here",
    "a thread": "def run(): dist.barrier()  # here\n(t := threading.Thread(target=run)).start(); t.join()",
    "a real GPU": "torch.cuda.CUDAGraph()  # here",
    "a missing package": "import a_package_that_is_not_there  # here",
    "an endless loop": "while True: time.sleep(1)  # here",
}


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("flags", [[], ["--alone"]], ids=["together", "alone"])
def test_sound_scripts_pass(capture, name, flags):
    assert capture(SOUND[name], *flags) == (0, [])


@pytest.mark.parametrize("name", FAULTY)
@pytest.mark.parametrize("flags", [[], ["--alone"]], ids=["together", "alone"])
def test_faults_are_found_at_their_line(capture, name, flags):
    rule, text = FAULTY[name]
    status, rules = capture(text, *flags)
    assert (status, rules[0]) == (1, rule)


@pytest.mark.parametrize("name", STEERED)
def test_received_values_steer_the_script_unless_they_are_made_up(capture, name):
    assert capture(STEERED[name].replace("# here", "")) == (0, [])
    assert capture(STEERED[name], "--alone")[0] == 3


def test_ddp_over_two_models_is_a_fault(capture):
    text = "torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2 + rank, 3 - rank).cuda())  # here"
    assert capture(text)[1][0] == "exception"
    assert capture(text, "--alone") == (1, ["collective-mismatch"])


def test_a_hang_behind_a_received_value_is_found(capture):
    status, rules = capture("dist.all_reduce(x)\nif x[0] == 2 + rank: dist.barrier()  # here")
    assert (status, rules) == (1, ["collective-mismatch"])


@pytest.mark.parametrize("name", UNDECIDED)
def test_what_cannot_be_followed_is_undecided(capture, name, tmp_path):
    timeout = "1" if name == "an endless loop" else "300"
    assert capture(UNDECIDED[name], "--timeout", timeout, "-o", str(tmp_path / "saved.json"))[0] == 3
    assert (
        subprocess.run(["build/pipevet", "check", tmp_path / "saved.json"], capture_output=True).returncode
        == 3
    )


def test_a_script_may_spawn_its_own_ranks_and_choose_its_runtime(capture):
    text = """
        import torch, torch.distributed as dist, torch.multiprocessing as mp
        def main(rank):
            dist.init_process_group("nccl", rank=rank, world_size=2, device_id=torch.device("cuda", rank))
            x = torch.ones(1)
            if rank: dist.batch_isend_irecv([dist.P2POp(dist.isend, x, 0)])[0].wait()
            else: dist.recv(x, 1)  # here
        mp.spawn(main, nprocs=2)
    """
    assert capture(text, start="") == (0, ["deadlock"])
    assert capture(text, "--runtime", "torch-lazy", start="")[0] == 1


def test_a_training_loop_passes_in_a_new_interpreter(tmp_path):
    """There, much of PyTorch is first imported under the stand-ins."""
    (tmp_path / "train.py").write_text(START + textwrap.dedent(SOUND["DistributedDataParallel"]))
    words = [sys.executable, "-m", "pipevet", "capture", "--nproc", "2", tmp_path / "train.py"]
    assert "\nok: no faults" in subprocess.run(words, capture_output=True, text=True).stdout


def test_a_finding_is_annotated_in_github_actions(monkeypatch, capfd):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    script = "examples/capture/sp_norm_grad.py"
    assert command.capture(["--nproc", "2", script]) == 1
    assert f"::error title=pipevet grad-scale,file={script},line=55::" in capfd.readouterr().err


def test_bad_usage_is_invalid(tmp_path):
    for words in (["absent.py"], ["-o", str(FILLER), str(FILLER)], ["--runtime", "fast", str(FILLER)]):
        result = subprocess.run(
            [sys.executable, "-m", "pipevet", "capture", "--json", "--nproc", "1", *words],
            capture_output=True,
        )
        assert (result.returncode, json.loads(result.stdout)["verdict"]) == (2, "invalid")


@pytest.mark.parametrize("use", ["import settings", "open(sys.path[0] + '/settings.py').read()"])
def test_the_program_does_not_replace_a_file_that_the_script_reads(tmp_path, use):
    settings = tmp_path / "settings.py"
    settings.write_text("layers = 2\n")
    (tmp_path / "train.py").write_text(START + use)
    words = [
        sys.executable,
        "-m",
        "pipevet",
        "capture",
        "--nproc",
        "1",
        "-o",
        settings,
        tmp_path / "train.py",
    ]
    result = subprocess.run(words, capture_output=True, text=True)
    assert (result.returncode, settings.read_text()) == (2, "layers = 2\n")
    assert "write to another file" in result.stderr


def errors_on_gloo(tmp_path, *flags):
    """Runs the example as it is, with a file for a rendezvous and a short timeout, for each rank's errors."""
    start = f"""if True:
        import datetime, functools, os, runpy, sys, torch.distributed as dist
        dist.init_process_group = functools.partial(
            dist.init_process_group, init_method="file://{tmp_path}/{len(flags)}",
            rank=int(os.environ["RANK"]), world_size=2, timeout=datetime.timedelta(seconds=15))
        runpy.run_path("{FILLER}")
        print("reached the end", file=sys.stderr, flush=True)
        dist.barrier()  # So that neither leaves while the other is in the script.
    """
    environments = [os.environ | {"RANK": str(rank), "GLOO_SOCKET_IFNAME": "lo"} for rank in range(2)]
    ranks = [
        subprocess.Popen([sys.executable, "-c", start, *flags], env=env, stderr=subprocess.PIPE)
        for env in environments
    ]
    return [rank.communicate()[1].decode() for rank in ranks]


def test_the_filler_fault_is_caught_and_gloo_agrees(tmp_path):
    def captured(*flags):
        words = [sys.executable, "-m", "pipevet", "capture", "--nproc", "2", "--json", FILLER, *flags]
        return json.loads(subprocess.run(words, capture_output=True).stdout)

    (finding,) = captured()["findings"]
    assert finding["rule"] == "collective-mismatch"
    assert "entropy = Sum.apply" in FILLER.read_text().splitlines()[finding["line"] - 1]
    assert captured("--fixed")["verdict"] == "ok"

    # Gloo sometimes aborts as the interpreter exits, so a status would say less.
    faulty, _ = errors_on_gloo(tmp_path)
    assert "reached the end" not in faulty
    assert ".backward()" in faulty
    assert all("reached the end" in errors for errors in errors_on_gloo(tmp_path, "--fixed"))
