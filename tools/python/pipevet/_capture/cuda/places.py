"""The device that the code meant for each storage. Everything really is on the CPU."""

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from ..memory import has_memory, in_backward, local
from ..operation import Operation

# A place is the index of a GPU, or one of these two.
HOST, PINNED = -1, -2


class GpuType(str):
    """The device type "cpu", where it stands for "cuda"."""


@cache
def token(place: int) -> torch.device:
    """The device that PyTorch's own code is given for a place.

    It equals the CPU, and is known again by its identity, so that `device=x.device` hands the place on.
    """
    with torch._C.DisableTorchFunction():
        device = torch.device("cpu")
    _PLACE_OF_TOKEN[id(device)] = place
    return device


_PLACE_OF_TOKEN: dict[int, int] = {}


def is_host(place: int | None) -> bool:
    return place is not None and place < 0


def is_gpu(place: int | None) -> bool:
    return place is not None and place >= 0


def name_of(place: int) -> str:
    return "cpu" if place < 0 else f"cuda:{place}"


class _Target(threading.local):
    """Where the function that is running on this thread puts its result, if it says."""

    place: int | None = None


class Places:
    """The place of each storage, or None where PyTorch's own code has chosen one unseen."""

    def __init__(self) -> None:
        self.current = 0  # The GPU that "cuda" means.
        self.uses_gpu = False
        self._target = _Target()
        self._places: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()

    @property
    def target(self) -> int | None:
        return self._target.place

    def of(self, tensor: torch.Tensor) -> int | None:
        tensor = local(tensor)
        if not has_memory(tensor) or tensor.is_meta:
            return None
        storage = tensor.untyped_storage()
        # Memory that is borrowed from an array can be nowhere else.
        return self._places.get(storage, None if storage.resizable() else HOST)

    def likely(self, tensor: torch.Tensor) -> int:
        """The place to tell code that asks."""
        place = self.of(tensor)
        return place if place is not None else self.current if self.uses_gpu else HOST

    def put(self, tensor: torch.Tensor, place: int | None) -> None:
        tensor = local(tensor)
        if not has_memory(tensor):
            return
        if place is None:
            self._places.pop(tensor.untyped_storage(), None)
        else:
            self._places[tensor.untyped_storage()] = place

    def meant_by(self, device: object, from_pytorch: bool) -> int | None:
        """The place that a `device` argument names. PyTorch may say "cpu" for what would be a GPU."""
        if id(device) in _PLACE_OF_TOKEN:
            return _PLACE_OF_TOKEN[id(device)]
        if type(device) is int:
            return device if device >= 0 else self.current
        kind, _, index = str(device).partition(":")
        if kind == "cuda" or isinstance(device, GpuType):
            return int(index) if index.isdigit() else self.current
        return HOST if kind == "cpu" and not index and not from_pytorch else None

    def inherited(self, operands: Iterable[torch.Tensor]) -> int | None:
        """The place of what is computed from these tensors."""
        places = {self.of(operand) for operand in operands}
        gpus = [place for place in places if is_gpu(place)]
        return gpus[0] if gpus else HOST if places and None not in places else None

    @contextmanager
    def putting(self, place: int | None) -> Iterator[None]:
        self.uses_gpu = self.uses_gpu or is_gpu(place)
        before, self._target.place = self._target.place, place
        try:
            yield
        finally:
            self._target.place = before

    @contextmanager
    def watch(self, operation: Operation) -> Iterator[None]:
        yield
        place = self.target
        # A backward moves gradients between devices in C++, where that is not seen.
        if place is None and not in_backward() and operation.kwargs.get("device") is None:
            place = self.inherited(operation.reads)
        for result in operation.results:
            self.put(result, place)
