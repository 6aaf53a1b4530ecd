"""Starts the driver in a process group of its own, and leaves no process of that group behind."""

import contextlib
import os
import signal
import sys
import traceback
import warnings
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NoReturn

from ..._errors import CannotCapture, Error, must_fit
from .request import Recording, Request


def _drive(request: Request, caller: Connection) -> NoReturn:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # Standard output holds the report.
        sys.stdout = sys.stderr
        # PyTorch reads these when it is imported. Compiled code would hide its operators.
        os.environ.update(CUDA_VISIBLE_DEVICES="", TORCHDYNAMO_DISABLE="1")
        try:
            with must_fit("PyTorch"):
                from .driver import Driver

            caller.send(Driver(request, caller).record())
        except Error as error:
            caller.send(error)
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)


def _can_be_forked() -> bool:
    """No fork can run a backward once autograd has its threads, which a GPU or torch.compile gives it."""
    names = []
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # A thread ends while it is looked at.
            names.append((thread / "comm").read_bytes())
    return not any(name.startswith(b"pt_autograd") for name in names)


def _start_afresh(caller: Connection) -> NoReturn:
    """Replaces this process with a new interpreter, which gets its request from the caller."""
    try:
        os.set_inheritable(caller.fileno(), True)
        code = f"import {__name__} as launcher; launcher._resume({caller.fileno()})"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        os.execve(sys.executable, [sys.executable, "-c", code], environment)
    finally:
        os._exit(1)


def _resume(descriptor: int) -> NoReturn:
    os.set_inheritable(descriptor, False)
    caller = Connection(descriptor)
    _drive(caller.recv(), caller)


def record(request: Request) -> Recording:
    sys.stdout.flush()
    sys.stderr.flush()
    ours, theirs = Pipe()
    is_afresh = isinstance(request.code, str) and not _can_be_forked()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The fork uses none of this process's threads.
        pid = os.fork()
    if pid == 0:
        ours.close()
        if is_afresh:
            _start_afresh(theirs)
        _drive(request, theirs)
    try:
        theirs.close()
        if is_afresh:
            ours.send(request)
        outcome: Recording | Error = ours.recv()
    except (EOFError, ConnectionError):
        outcome = CannotCapture("the process that runs the ranks has ended without a result")
    finally:
        ours.close()
        os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):  # It may not have made its group yet.
            os.killpg(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    if isinstance(outcome, Error):
        raise outcome
    return outcome
