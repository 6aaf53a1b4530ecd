"""Notes what a step is computed from, so that two runs on different data are not held against each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules import module as modules
from torch.utils import _pytree as pytree

from ..memory import has_memory, in_backward, local, unseen
from ..operation import Operation
from ..patches import Patches
from .parameters import digest
from .summary import Inputs
from .tape import Tape


class InputWatch:
    def __init__(self, tape: Tape) -> None:
        self.inputs = Inputs()
        self._tape = tape
        self._depth = 0

    def install(self, patches: Patches) -> None:
        call = modules.Module._call_impl

        def watched(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
            if self._depth == 0 and self._tape.is_on and not in_backward():
                self._count(args, kwargs)
            self._depth += 1
            try:
                return call(module, *args, **kwargs)
            finally:
                self._depth -= 1

        patches.set(modules.Module, "_call_impl", watched)

    def _count(self, *arguments: Any) -> None:
        """Counts the numbers in an outermost module's first argument. Cutting a batch keeps the counts."""
        tensors = (local(each) for each in pytree.tree_leaves(arguments) if isinstance(each, torch.Tensor))
        first: Any = next(tensors, None)
        with unseen():
            if has_memory(first) and not self._tape.follows(first) and not first.is_complex():
                numbers, counts = first.double().unique(return_counts=True)
                self.inputs.data.update(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))

    @contextmanager
    def watch(self, operation: Operation) -> Iterator[None]:
        yield
        if self._tape.is_on and operation.is_random and "attention" not in operation.name:
            self.inputs.draws.update(map(digest, operation.writes))
