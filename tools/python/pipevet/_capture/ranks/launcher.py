"""Starts the driver in a process group of its own, and leaves no process of that group behind."""

import contextlib
import os
import signal
import sys
import traceback
import warnings
from multiprocessing.connection import Connection, Pipe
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


def record(request: Request) -> Recording:
    sys.stdout.flush()
    sys.stderr.flush()
    ours, theirs = Pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The fork uses none of this process's threads.
        pid = os.fork()
    if pid == 0:
        ours.close()
        _drive(request, theirs)
    try:
        theirs.close()
        outcome: Recording | Error = ours.recv()
    except EOFError:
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
