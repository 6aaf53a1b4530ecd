"""Puts the stand-ins in place, runs one rank inside them, and judges how it ended."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest import mock

import torch

from .._errors import CannotCapture, Error, must_fit
from . import values
from .accesses import Accesses
from .backward import Engine
from .blame import blame
from .buffers import name_buffers
from .cuda import constructors, queries
from .cuda.devices import Devices
from .cuda.generator import GpuGenerator
from .cuda.streams import Gpu
from .origins import Origins
from .patches import Patches
from .recorder import Log, Recorder, Stop
from .world import World

_OLDEST = (2, 8)


def check_version() -> None:
    version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    if version < _OLDEST or not torch.distributed.is_available():
        raise CannotCapture(
            f"capture needs PyTorch 2.8 or later with torch.distributed, and this is {torch.__version__}"
        )


class StandIns:
    """Replaces CUDA and torch.distributed for as long as `patches` lasts."""

    def __init__(self, recorder: Recorder, patches: Patches) -> None:
        check_version()
        self.recorder = recorder
        self.patches = patches
        self.devices = Devices(recorder)
        patches.enter_context(mock.patch.dict(os.environ))
        with must_fit("PyTorch"):
            origins, generator = Origins(), GpuGenerator(recorder.places)
            origins.install(patches)
            World(recorder, origins, patches).install()
            Gpu(recorder).install(patches)
            generator.install(patches)
            for part in (queries, constructors, values):
                part.install(recorder, patches)
            patches.set(torch.autograd.Variable, "_execution_engine", Engine(recorder, self.devices))
        recorder.watchers += [recorder.places, generator]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Sees every function and operator that is called inside."""
        with self.devices, Accesses(self.recorder):
            yield

    def run_rank(self, body: Callable[[], object]) -> None:
        """Calls `body`, and notes any exception. `sites` looks at no frame outside this method."""
        recorder = self.recorder
        with self.watching():
            try:
                body()
            except Stop:
                pass
            except Error:
                raise
            except SystemExit as ending:
                if ending.code not in (None, 0):
                    blame(recorder, ending)
            except Exception as error:
                blame(recorder, error)


def record_alone(recorder: Recorder, body: Callable[[Patches], object]) -> Log:
    """Runs `body` as a rank in this process, which gets the real PyTorch back afterwards."""
    with Patches() as patches:
        StandIns(recorder, patches).run_rank(lambda: body(patches))
    return name_buffers(recorder.log)
