"""Strided views of storages, and a number in float64 for each of their elements."""

import math
from typing import NamedTuple

import torch

from ..memory import Memory


class View(NamedTuple):
    """Where a tensor's elements are. A complex tensor has a last dimension for its two parts."""

    block: int
    width: int  # The bytes in one element, which is the unit of the rest.
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(tensor: torch.Tensor, memory: Memory) -> "View":
        block, width, offset = memory.block(tensor), tensor.element_size(), tensor.storage_offset()
        if tensor.is_complex():
            strides = (*(2 * stride for stride in tensor.stride()), 1)
            return View(block, width // 2, 2 * offset, (*tensor.shape, 2), strides)
        return View(block, width, offset, tuple(tensor.shape), tensor.stride())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
        """The offset after the last element."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + (last + 1 if self.size else 0)

    def is_contiguous(self) -> bool:
        dimensions = [
            (size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if size > 1
        ]
        strides = [stride for _, stride in dimensions]
        return self.end - self.offset == self.size and strides == sorted(strides, reverse=True)

    def repeats_elements(self) -> bool:
        """Whether two of its indices may name one element, as after `expand` or `unfold`."""
        reach = 0
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride <= reach:
                return True
            reach += (size - 1) * stride
        return False


class Shadow:
    """A number for each element of each storage. It is 0 until something is added."""

    def __init__(self) -> None:
        self._flat: dict[tuple[int, int], torch.Tensor] = {}

    def _storage(self, view: View) -> torch.Tensor:
        flat = self._flat.get((view.block, view.width))
        if flat is None or len(flat) < view.end:
            # Doubling keeps the cost linear where a flat buffer is met one parameter at a time.
            larger = torch.zeros(max(view.end, 0 if flat is None else 2 * len(flat)), dtype=torch.float64)
            if flat is not None:
                larger[: len(flat)] = flat
            flat = self._flat[view.block, view.width] = larger
        return flat

    def add(self, view: View, values: torch.Tensor) -> None:
        flat, values = self._storage(view), values.reshape(view.shape)
        if view.repeats_elements():
            indices = torch.arange(view.offset, view.end).as_strided(view.shape, view.strides)
            flat.index_add_(0, indices.flatten(), values.flatten().double())
        else:
            flat.as_strided(view.shape, view.strides, view.offset).add_(values)

    def take(self, view: View, is_new: bool = False) -> torch.Tensor | None:
        """The numbers of a view, which become 0, or None if all are. `is_new` forgets the whole storage."""
        if (view.block, view.width) not in self._flat:
            return None
        window = self._storage(view).as_strided(view.shape, view.strides, view.offset)
        if is_new:
            del self._flat[view.block, view.width]
        if not window.any():
            return None
        if is_new:
            return window
        values = window.clone()
        window.zero_()
        return values
