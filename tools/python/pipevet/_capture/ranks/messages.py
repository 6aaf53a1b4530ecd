"""What a rank and the hub tell each other."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch

from ..recorder import Log
from ..transport import Reduction, Source

# A channel, and how many calls each party has made on it before.
Meeting = tuple[str, int]


class Value(NamedTuple):
    """One tensor that a call carries."""

    tensor: torch.Tensor
    is_followed: bool  # Whether it depends on a parameter.
    made_up_at: str | None
    equal: torch.Tensor | None = None  # For a sum, the elements whose terms are all the same number, if any.
    winners: torch.Tensor | None = None  # For a maximum or a minimum, which term each element is.


class Post(NamedTuple):
    """Starts a call. It gets no answer."""

    meeting: Meeting
    seat: int
    seats: int
    name: str  # Empty for a message.
    inputs: Sequence[Value]
    outputs: Sequence[tuple[torch.dtype, int]]  # The type and the number of elements of each.
    routes: Sequence[Sequence[Source]]
    reduction: Reduction


class Need(IntEnum):
    """Why a rank waits. When no rank can go on, those with the least need are told to go on without."""

    STREAM = 0  # Only a stream waits, and a real host would go on.
    OPERAND = 1  # An operator uses the result. A real host would go on, but here the values are then made up.
    HOST = 2  # A real host blocks too.


class Wait(NamedTuple):
    """Asks for a call's outputs. The answer is a list of Value, None to go on without them, or a Halt."""

    meeting: Meeting
    seat: int
    need: Need


class Pause(NamedTuple):
    """The rank has taken enough optimizer steps. The answer is None to take one more, or a Halt."""

    steps: int


class Progress(NamedTuple):
    """The rank has taken this many optimizer steps. It gets no answer."""

    steps: int


class StoreRequest(NamedTuple):
    method: str
    key: tuple[str, str]  # The store's name and the key in it.
    args: tuple[Any, ...]


class Halt(NamedTuple):
    """Ends a rank where it is."""

    # The calls whose partners would come after the point at which their ranks end. They leave the recording.
    unpaired: frozenset[Meeting] = frozenset()
    doubt: str | None = None  # Why a real run might issue more than the recording holds.


class End(NamedTuple):
    """The rank's script is over."""

    log: Log
    training: Any = None  # A gradients.summary.Training, unless the rank ran alone.
