"""Stand-ins for CUDA's streams and events, which record their waits."""

import functools
import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from ..patches import Patches, always, class_like
from ..recorder import Recorder


class Event:
    def __init__(self, gpu: "Gpu") -> None:
        self._gpu = gpu
        self._request: str | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        with self._gpu.stream(stream):
            self._request = self._gpu.recorder.event()

    def wait(self, stream: "Stream | None" = None) -> None:
        with self._gpu.stream(stream):
            self._gpu.recorder.wait(self._request)

    def synchronize(self) -> None:
        self._gpu.recorder.hold_host(self._request, str(id(self)))

    def query(self) -> bool:
        self._gpu.recorder.doubt("the code asks whether an event has passed, which depends on timing")
        self.synchronize()
        return True

    def elapsed_time(self, end: "Event") -> float:
        return 1.0


class Stream:
    device = torch.device("cpu")

    def __init__(self, gpu: "Gpu", name: str) -> None:
        self._gpu = gpu
        self.name = name
        self._entered: list[Any] = []

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event(self._gpu)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_event(stream.record_event())

    def synchronize(self) -> None:
        with self._gpu.stream(self):
            self._gpu.recorder.finish_stream()

    def query(self) -> bool:
        return self.record_event().query()

    def __enter__(self) -> "Stream":
        self._entered.append(self._gpu.current)
        self._gpu.set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        self._gpu.set_stream(self._entered.pop())


class Gpu:
    POOL = 32  # PyTorch hands out this many streams, in turn.

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.default = self.current = Stream(self, "compute")
        self._numbers = itertools.cycle(range(1, self.POOL + 1))

    def set_stream(self, stream: Stream) -> None:
        self.current = stream
        self.recorder.stream = stream.name

    @contextmanager
    def stream(self, stream: Stream | None) -> Iterator[None]:
        with stream or nullcontext():
            yield

    def synchronize(self, device: object = None) -> None:
        self.recorder.finish_device()

    def install(self, patches: Patches) -> None:
        stand_ins: dict[str, Any] = {
            "Stream": class_like(
                Stream, lambda *args, **kwargs: Stream(self, f"stream {next(self._numbers)}")
            ),
            "Event": class_like(Event, lambda *args, **kwargs: Event(self)),
            "stream": self.stream,
            "set_stream": self.set_stream,
            "current_stream": lambda device=None: self.current,
            "default_stream": always(self.default),
            "synchronize": self.synchronize,
        }
        for name, stand_in in stand_ins.items():
            patches.set(torch.cuda, name, stand_in)
        for name in ("current_stream", "set_stream", "synchronize"):
            patches.set(torch.accelerator, name, functools.partial(stand_ins[name]))
        patches.set(torch.Tensor, "record_stream", always(None))
