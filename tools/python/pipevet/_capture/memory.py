"""Tensors as ranges of bytes, so that views of one storage are told apart and followed."""

import itertools
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch


class Region(NamedTuple):
    """The bytes from `start` up to `stop` in the storage that has the number `block`."""

    block: int
    start: int
    stop: int

    def overlaps(self, other: "Region") -> bool:
        return self.block == other.block and self.start < other.stop and other.start < self.stop


@contextmanager
def unseen() -> Iterator[None]:
    """Hides capture's own work on plain tensors from the stand-ins and from autograd."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
        yield


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def has_memory(value: object) -> bool:
    """Whether a value is a plain strided tensor, and so has a range of bytes."""
    return (
        isinstance(value, torch.Tensor)
        and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and value.layout == torch.strided
    )


def local(tensor: torch.Tensor) -> torch.Tensor:
    """This rank's part of a DTensor, or the result that a functional collective wraps."""
    while type(tensor) is not torch.Tensor:
        inner = getattr(tensor, "_local_tensor", getattr(tensor, "elem", None))
        if inner is None:
            break
        tensor = inner
    return tensor


class Memory:
    """Numbers a rank's storages, and knows which are copies and which hold made-up values."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._blocks: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()
        self._originals: dict[int, Region] = {}
        self._made_up: dict[int, str] = {}

    def block(self, tensor: torch.Tensor) -> int:
        storage = tensor.untyped_storage()
        number = self._blocks.get(storage)
        if number is None:
            number = self._blocks[storage] = next(self._numbers)
        return number

    def region(self, tensor: torch.Tensor) -> Region:
        if tensor.numel() == 0 or tensor.is_sparse:
            return Region(next(self._numbers), 0, 1)
        block, width, first = self.block(tensor), tensor.element_size(), tensor.storage_offset()
        last = first + sum(
            (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
        )
        return self._originals.get(block) or Region(block, first * width, (last + 1) * width)

    def stand_for(self, copy: torch.Tensor, original: torch.Tensor) -> None:
        """Makes every later use of `copy` count as a use of `original`."""
        self._originals[self.block(copy)] = self.region(original)

    def made_up_at(self, tensor: torch.Tensor) -> str | None:
        """The site at which the made-up value that a tensor depends on was received, or None."""
        return self._made_up.get(self.block(tensor)) if self._made_up and has_memory(tensor) else None

    def fill(self, tensor: torch.Tensor, made_up_at: str | None) -> None:
        """Notes that a tensor was overwritten, with a value made up at that site or, for None, a real one."""
        if made_up_at is not None:
            self._made_up[self.block(tensor)] = made_up_at
        elif self._made_up and tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes():
            self._made_up.pop(self.block(tensor), None)
