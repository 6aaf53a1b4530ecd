"""What to capture, and what comes of it. Nothing here imports PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Layout:
    """One way to run the code."""

    nproc: int
    args: tuple[Any, ...]


@dataclass(frozen=True)
class Request:
    code: str | Callable[..., object]  # A script's path, a module's name or a function.
    is_module: bool
    layout: Layout
    against: Layout | None
    alone: bool
    steps: int  # The optimizer steps after which the code is stopped.
    timeout: float  # Seconds for one run.
    memory_gib: float
    output: str | None  # The file that the program is to be saved to, which the code must not use.

    @property
    def site(self) -> str:
        """Where a finding about the code as a whole points."""
        if isinstance(self.code, str):
            return self.code
        source = getattr(self.code, "__code__", None)
        return "" if source is None else f"{source.co_filename}:{source.co_firstlineno}"


@dataclass
class Recording:
    program: dict[str, Any]
    other: dict[str, Any] | None = None  # The program of the run that `against` asks for, if it was made.
