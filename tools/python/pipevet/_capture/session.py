"""Runs one rank inside the stand-ins, and judges how it ended."""

import linecache
import os
import re
import traceback
from collections.abc import Callable
from unittest import mock

import torch

from .._errors import CannotCapture, Error
from . import sites, values
from .accesses import Accesses
from .buffers import name_buffers
from .cuda import Gpu
from .origins import Origins
from .patches import Patches
from .recorder import Log, Recorder, Stop
from .world import World

_OLDEST = (2, 8)
_NEEDS_GPU = re.compile(r"cuda|nvidia|\bgpus?\b|triton", re.IGNORECASE)
_NO_BACKEND = re.compile(
    r"No backend type associated|Could not find the default backend|does not support \w+$"
)


def check_version() -> None:
    version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    if version < _OLDEST or not torch.distributed.is_available():
        raise CannotCapture(
            f"capture needs PyTorch 2.8 or later with torch.distributed, and this is {torch.__version__}"
        )


def _blame(recorder: Recorder, error: BaseException) -> None:
    """An exception is the code's fault only if a real run would raise it too."""
    lines = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)][::-1]
    site = sites.choose(lines)
    file, _, number = site.rpartition(":")
    source = linecache.getline(file, int(number or 0)).strip()
    first, *more = "".join(traceback.format_exception_only(error)).strip().splitlines()
    details = [line for line in [source, *more[:8]] if line.strip()]

    if recorder.log.doubted_from() <= len(recorder.log.steps):
        recorder.log.notes[-1].setdefault("details", []).append(
            f"The rank then ends at {sites.short(site)}: {first}"
        )
    elif "MadeUpNumber" in first or "float is not JSON" in first or "int is not JSON" in first:
        recorder.note(
            "undecided",
            f"a made-up number goes where it cannot be followed: {first}",
            at=site,
            details=details,
        )
    elif _NO_BACKEND.search(first) or "'Group' object has no" in first or "'Work' object has no" in first:
        recorder.note("undecided", f"this call is not recorded: {first}", at=site, details=details)
    elif _NEEDS_GPU.search(first) or (source.startswith(("assert", "raise")) and _NEEDS_GPU.search(source)):
        recorder.note("undecided", f"this needs a real GPU: {first}", at=site, details=details)
    else:
        recorder.note("exception", first, at=site, details=details)


def run_rank(recorder: Recorder, body: Callable[[Patches], object]) -> Log:
    """`sites` looks no further out than a function of this name."""
    check_version()
    with Patches() as patches:
        patches.enter_context(mock.patch.dict(os.environ))
        origins = Origins()
        origins.install(patches)
        World(recorder, origins, patches).install()
        Gpu(recorder).install(patches)
        values.install(recorder, patches)
        patches.enter_context(Accesses(recorder))
        try:
            body(patches)
        except Stop:
            pass
        except Error:
            raise
        except SystemExit as ending:
            if ending.code not in (None, 0):
                _blame(recorder, ending)
        except Exception as error:
            _blame(recorder, error)
    return name_buffers(recorder.log)
