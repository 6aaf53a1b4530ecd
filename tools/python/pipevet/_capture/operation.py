"""One call of one of PyTorch's operators, with the tensors that it reads and writes."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Protocol

import torch

from .memory import has_memory

# Fillers take only a shape from their arguments, and read nothing.
_FILLERS = {
    "zeros_like",
    "ones_like",
    "full_like",
    "rand_like",
    "randn_like",
    "randint_like",
    "new_zeros",
    "new_ones",
    "new_full",
}
_OVERWRITERS = {
    "copy_",
    "fill_",
    "zero_",
    "_foreach_zero_",
    "_foreach_copy_",
    "normal_",
    "uniform_",
    "bernoulli_",
}


def tensors_in(value: object) -> list[torch.Tensor]:
    """The plain tensors in an operator's argument or result."""
    return [leaf for leaf in (value if isinstance(value, list | tuple) else [value]) if has_memory(leaf)]


@cache
def _arguments(func: Any) -> list[tuple[int, str, bool, bool]]:
    """The position and name of each argument that may hold tensors, and whether it is read and written."""
    name = func.overloadpacket.__name__
    found = []
    for index, formal in enumerate(func._schema.arguments if name not in _FILLERS else []):
        is_written = formal.alias_info is not None and formal.alias_info.is_write
        is_read = not (is_written and (formal.is_out or name in _OVERWRITERS))
        if "Tensor" in str(formal.type):
            found.append((index, formal.name, is_read, is_written))
    return found


class Operation:
    def __init__(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.func = func
        self.name: str = func.overloadpacket.__name__
        self.args = args
        self.kwargs = kwargs
        self.reads: list[torch.Tensor] = []
        self.changes: list[torch.Tensor] = []  # The arguments that it writes to.
        self.results: list[torch.Tensor] = []  # The new tensors that it returns, once it has run.
        self.site = ""
        for index, name, is_read, is_written in _arguments(func):
            tensors = tensors_in(args[index] if index < len(args) else kwargs.get(name))
            self.reads += tensors if is_read else []
            self.changes += tensors if is_written else []

    @property
    def writes(self) -> list[torch.Tensor]:
        return self.changes + self.results

    @property
    def is_meta(self) -> bool:
        """Whether it only works out a shape."""
        device = self.kwargs.get("device")
        if device is not None:
            return bool(device.type == "meta")
        return any(each.is_meta for each in [*tensors_in(self.args[:1]), *self.reads, *self.changes])

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.func.tags

    def run(self) -> Any:
        return self.returned(self.func(*self.args, **self.kwargs))

    def returned(self, result: Any) -> Any:
        changed = set(map(id, self.changes))
        self.results = [tensor for tensor in tensors_in(result) if id(tensor) not in changed]
        return result


class Watcher(Protocol):
    def watch(self, operation: Operation) -> AbstractContextManager[object]:
        """The operator runs inside this context."""
