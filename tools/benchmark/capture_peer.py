"""Measures a capture of Megatron-Core, beside processes that only import it."""

import ast
import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PYTHON = "build/venv/peers/bin/python"
SCRIPT = Path("examples/capture/megatron_gpt.py")
RANKS = 8


@dataclass
class Usage:
    """What a process and all of its descendants take."""

    seconds: float
    gib: float
    """The peak of their proportional set sizes, in which a shared page counts once."""


def _family(pid: int) -> Iterator[int]:
    yield pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield from _family(int(child))


def _gib(pid: int) -> float:
    kib = 0
    with contextlib.suppress(OSError):  # A process ends while it is looked at.
        for each in _family(pid):
            lines = Path(f"/proc/{each}/smaps_rollup").read_text().splitlines()
            kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return kib / 2**20


def _run(*words: str) -> Usage:
    process = subprocess.Popen([PYTHON, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0.0
    while (ended := os.wait4(process.pid, os.WNOHANG))[0] == 0:
        peak = max(peak, _gib(process.pid))
        time.sleep(0.1)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode != 0:
        sys.exit(f"{' '.join(words)} exited with {process.returncode}")
    return Usage(ended[2].ru_utime + ended[2].ru_stime, peak)


def imports(processes: int) -> Usage:
    """The time of all the processes, which run in turn, and the memory of one."""
    statements = ast.parse(SCRIPT.read_text()).body
    code = "\n".join(
        ast.unparse(each) for each in statements if isinstance(each, ast.Import | ast.ImportFrom)
    )
    _run("-c", code)  # Compiles the modules.
    runs = [_run("-c", code) for _ in range(processes)]
    return Usage(sum(run.seconds for run in runs), max(run.gib for run in runs))


def capture(hidden: int) -> Usage:
    layout = f"--tp 2 --pp 2 --distributed-optimizer --hidden {hidden}"
    return _run("-m", "pipevet", "capture", "--nproc", str(RANKS), str(SCRIPT), *layout.split())
