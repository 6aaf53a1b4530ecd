"""One rank's steps and notes, in the words of the program format, with regions in place of buffers."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch

from . import sites
from .cuda.places import Places
from .memory import Memory
from .operation import Watcher
from .transport import Transport

Step = dict[str, Any]


class Stop(BaseException):
    """Ends a rank that cannot be followed further. The user's `except Exception` must not catch it."""


@dataclass
class Log:
    """What was recorded of one rank: its steps, notes, communicators and calls of new_group."""

    steps: list[Step] = field(default_factory=list)
    notes: list[Step] = field(default_factory=list)
    comms: dict[str, list[int]] = field(default_factory=dict)
    new_groups: list[Step] = field(default_factory=list)
    eager: bool = False  # Whether init_process_group was given a device_id.
    p2p_backends: set[str] = field(default_factory=set)

    def doubted_from(self) -> float:
        """The index of the first step that a real run may not issue, or infinity."""
        ends = [note["step"] for note in self.notes if note["rule"] in ("exception", "undecided")]
        return float(min(ends, default="inf"))


class Recorder:
    """Collects the log of one rank, out of `size`. Every stand-in reports to it."""

    def __init__(self, rank: int, size: int) -> None:
        self.rank = rank
        self.size = size
        self.log = Log()
        self.memory = Memory()
        self.places = Places()
        self.transport = Transport(self)
        self.watchers: list[Watcher] = []
        self.operations = 0  # How many operators have run.
        self.unwaited: dict[int, Any] = {}  # Each Work that has not been waited for, by its identity.
        self.stream = "compute"
        self.is_muted = False
        self.has_ddp = False
        # Whether a schedule runs on a model of ours. A copy then stands for its original, since messages
        # must be traced back to their passes.
        self.has_stand_in_model = False
        self.follows_streams = True
        # Fills a receive with its true contents and returns True, where those are known.
        self.foresee: Callable[[torch.Tensor], bool] = lambda tensor: False
        # These are told of a backward's tensors with their gradients, of a tensor with its detached twin, and
        # of a tensor whose memory is about to be swapped for another's.
        self.on_backward: Callable[[Sequence[Any], Sequence[Any]], None] = lambda tensors, gradients: None
        self.on_detach: Callable[[torch.Tensor, torch.Tensor], None] = lambda tensor, detached: None
        self.on_swap: Callable[[torch.Tensor], object] = lambda tensor: None
        self.has_stopped = False
        self._thread = threading.get_ident()
        self._calls: Counter[str] = Counter()
        self._waits: set[tuple[str, str]] = set()
        self._settled: dict[str, str] = {}

    def use_stand_in_model(self) -> None:
        self.has_stand_in_model = True
        # This is how Megatron drops an output and keeps its graph.
        self.on_swap = lambda tensor: self.add("free", buffer=self.memory.region(tensor))

    def is_own_thread(self) -> bool:
        return threading.get_ident() == self._thread

    @contextmanager
    def muted(self, muted: bool = True) -> Iterator[None]:
        """Records nothing inside the `with` block, or for False records again."""
        if not self.is_own_thread():  # Another thread must not mute the recorded one.
            yield
            return
        before, self.is_muted = self.is_muted, muted
        try:
            yield
        finally:
            self.is_muted = before or self.has_stopped

    def add(self, op: str, **fields: Any) -> Step:
        """Records a step on the current stream, unless muted, and returns it."""
        step = {"op": op, **fields}
        if self.is_muted:
            return step
        if not self.is_own_thread():
            if op in ("kernel", "record"):
                return step
            self.doubt("another thread communicates, and its order against this one's is not recorded")
        if op != "wait":
            for request in self._settled.values():
                self.wait(request)
        step["at"] = step.get("at") or sites.here()
        if self.follows_streams and self.stream != "compute":
            step["stream"] = self.stream
        self.log.steps.append(step)
        return step

    def issue(self, op: str, **fields: Any) -> Step:
        """Adds a step that can be waited for. Launches are numbered in one series, and events in another."""
        if self.is_muted or (op == "record" and not self.is_own_thread()):
            return {"op": op, "id": None, **fields}
        series = "e" if op == "record" else "#"
        self._calls[series] += 1
        return self.add(op, id=f"{series}{self._calls[series]}", **fields)

    def event(self) -> str | None:
        """Records an event on the current stream, and returns its id, or None if it is not recorded."""
        if not self.follows_streams:
            return None
        request: str | None = self.issue("record")["id"]
        if request is not None:
            self._waits.add((self.stream, request))
        return request

    def wait(self, request: str | None) -> None:
        """Makes the current stream wait for a launch or an event, unless it already has."""
        key = (self.stream if self.follows_streams else "compute", request or "")
        if request is not None and key not in self._waits and not self.is_muted:
            self._waits.add(key)
            self.add("wait", id=request)

    def hold_host(self, request: str | None, source: str) -> None:
        """Makes the host wait for a launch or an event, so that all later steps come after it.

        This replaces the previous request from the same `source`.
        """
        if request is not None:
            self._settled[source] = request

    def finish_stream(self) -> None:
        """Makes the host wait for all the work so far on the current stream."""
        self._settled.pop(self.stream, None)
        self.hold_host(self.event(), self.stream)
        self.transport.finish(self.stream)

    def finish_device(self) -> None:
        """Makes the host wait for all the work so far."""
        self.add("sync")
        self.transport.finish(None)

    def note(self, rule: str, message: str, **fields: Any) -> None:
        note = {
            "rule": rule,
            "message": message,
            "rank": self.rank,
            "step": len(self.log.steps),
            "at": sites.here(),
        }
        self.log.notes.append(note | fields)

    def doubt(self, message: str, **fields: Any) -> None:
        """Notes that what follows may not be what a real run issues. Only a rank's first doubt is kept."""
        if not self.is_muted and not any(note["rule"] == "undecided" for note in self.log.notes):
            self.note("undecided", message, **fields)

    def stop(self, message: str, **fields: Any) -> NoReturn:
        """Ends the rank with an `undecided` note."""
        if not self.has_stopped:
            self.note("undecided", message, **fields)
        self.end()

    def end(self) -> NoReturn:
        """Ends the rank. What it does on its way out, as in a `finally` block, is not recorded."""
        self.has_stopped = self.is_muted = True
        raise Stop
