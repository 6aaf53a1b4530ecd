"""Runs the user's code as one rank, the way that torchrun would. The code takes over the process."""

import atexit
import inspect
import multiprocessing
import os
import random
import runpy
import signal
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from ..patches import Patches, always
from ..rank import StandIns
from ..recorder import Recorder
from .link import Link
from .request import Layout, Request


def stay_in_this_process(recorder: Recorder, patches: Patches) -> None:
    def spawn(
        fn: Callable[..., object], args: tuple[object, ...] = (), nprocs: int = 1, *more: Any, **options: Any
    ) -> Any:
        if nprocs != recorder.size:
            recorder.stop(
                f"the script spawns {nprocs} ranks, and is captured with {recorder.size}",
                hint=f"give --nproc {nprocs}",
            )
        fn(recorder.rank, *args)
        return SimpleNamespace(join=always(True))

    for name in ("spawn", "start_processes"):
        patches.everywhere(torch.multiprocessing, name, spawn)

    start = multiprocessing.process.BaseProcess.start

    def start_worker(process: multiprocessing.Process) -> None:
        # A data loader's workers are daemons.
        if not process.daemon and not torch.distributed.is_initialized():
            recorder.stop(
                "a process that the script starts itself is not recorded",
                hint="use torch.multiprocessing.spawn",
            )
        start(process)

    patches.set(multiprocessing.process.BaseProcess, "start", start_worker)


def _become(recorder: Recorder, rank: int, size: int, link: Link) -> None:
    recorder.rank, recorder.size, recorder.is_muted = rank, size, False
    torch.set_num_threads(1)  # This renews the thread pool, for which autograd's threads would race.
    variables = {
        "RANK": rank,
        "LOCAL_RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_WORLD_SIZE": size,
        "GROUP_RANK": 0,
        "MASTER_ADDR": "localhost",
        "MASTER_PORT": 29500,
    }
    os.environ.update({name: str(value) for name, value in variables.items()})
    # Ranks that set no seed draw apart, as real ones do, but alike in every capture.
    seed = 0x70697065 + rank
    torch.manual_seed(seed)
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed)

    def leave_the_recording() -> None:
        recorder.has_stopped = recorder.is_muted = True
        recorder.watchers.clear()
        link.connection.close()

    os.register_at_fork(after_in_child=leave_the_recording)


def _call(function: Callable[..., object], rank: int, args: tuple[Any, ...]) -> None:
    """A function that needs one more argument gets the rank first, as from torch.multiprocessing.spawn."""
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        args = (rank, *args)
    function(*args)


def run_script(stand_ins: StandIns, request: Request, layout: Layout, rank: int, link: Link) -> None:
    """Leaves what the rank has issued in the recorder's log."""
    recorder = stand_ins.recorder
    _become(recorder, rank, layout.nproc, link)

    def time_is_up(*_: object) -> None:
        if not link.is_busy:
            hint = "shrink the model, or raise --timeout"
            recorder.stop(f"the script is still running after {request.timeout:g} s", hint=hint)

    def body() -> None:
        signal.signal(signal.SIGALRM, time_is_up)
        signal.setitimer(signal.ITIMER_REAL, request.timeout, 0.5)
        try:
            atexit._clear()
            if isinstance(request.code, str):
                sys.argv = [request.code, *layout.args]
                if request.is_module:
                    runpy.run_module(request.code, run_name="__main__", alter_sys=True)
                else:
                    runpy.run_path(request.code, run_name="__main__")
            else:
                _call(request.code, rank, layout.args)
            atexit._run_exitfuncs()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    stand_ins.run_rank(body)
    recorder.has_stopped = recorder.is_muted = True
    atexit._run_exitfuncs()  # Removes the temporary folders of a script that was stopped.
    sys.stdout.flush()
