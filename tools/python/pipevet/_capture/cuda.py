"""Lets code for a GPU run on the CPU, and records its streams and events."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .patches import Patches
from .recorder import Recorder
from .values import plain_arguments


def _is_gpu(value: object) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"


class Devices(TorchFunctionMode):
    """Sees PyTorch's functions before their arguments mean anything."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name in ("cuda", "pin_memory"):
            return args[0]
        if name == "cpu" and not self._recorder.is_muted:
            func = torch.Tensor.clone
            self._recorder.finish_stream()
        elif name in ("to", "_parse_to"):
            place = 1 if name == "to" else 0
            if len(args) > place and (_is_gpu(args[place]) or type(args[place]) is int):
                args = (*args[:place], "cpu", *args[place + 1 :])
        elif func == torch.Tensor.data.__set__ and self._recorder.follows_copies:
            # This is how Megatron drops an output and keeps its graph.
            self._recorder.add("free", buffer=self._recorder.memory.region(args[0]))
        if _is_gpu(kwargs.get("device")) or type(kwargs.get("device")) is int:
            kwargs = {**kwargs, "device": "cpu"}
        if kwargs.get("pin_memory"):
            kwargs = {**kwargs, "pin_memory": False}
        return (
            func(*args, **kwargs)
            if func is torch.device
            else plain_arguments(self._recorder, func, args, kwargs)
        )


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


def _class(base: type, make: Callable[[], object]) -> type:
    """It takes any arguments, and can stand in an annotation or an isinstance."""

    class Meta(type):
        def __call__(cls, *args: object, **kwargs: object) -> object:
            return make()

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, base)

    return Meta(base.__name__, (), {})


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

    def install(self, patches: Patches) -> None:
        def always(value: object) -> Callable[..., object]:
            return lambda *args, **kwargs: value

        stand_ins = {
            "Stream": _class(Stream, lambda: Stream(self, f"stream {next(self._numbers)}")),
            "Event": _class(Event, lambda: Event(self)),
            "stream": self.stream,
            "set_stream": self.set_stream,
            "current_stream": lambda device=None: self.current,
            "default_stream": always(self.default),
            "synchronize": lambda device=None: self.recorder.add("sync") and None,
            "current_device": always(0),
            "device_count": always(self.recorder.size),
            "device": always(nullcontext()),
            "get_rng_state": lambda device=None: torch.get_rng_state(),
            "is_bf16_supported": always(True),
        }
        stand_ins |= dict.fromkeys(
            [
                "set_device",
                "set_rng_state",
                "manual_seed",
                "manual_seed_all",
                "init",
                "empty_cache",
                "reset_peak_memory_stats",
            ],
            always(None),
        )
        stand_ins |= dict.fromkeys(
            ["memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"], always(0)
        )
        for name, stand_in in stand_ins.items():
            patches.set(torch.cuda, name, stand_in)
        patches.set(torch.Tensor, "record_stream", always(None))
        for name in ("range_push", "range_pop", "mark"):
            patches.set(torch.cuda.nvtx, name, always(None))

        devices = patches.enter_context(Devices(self.recorder))
        run_backward = torch.autograd.graph._engine_run_backward

        # A mode is off inside the functions that it sees, and a backward runs the user's code inside one.
        def backward(*args: Any, **kwargs: Any) -> Any:
            with devices:
                return run_backward(*args, **kwargs)

        patches.everywhere(torch.autograd.graph, "_engine_run_backward", backward)
