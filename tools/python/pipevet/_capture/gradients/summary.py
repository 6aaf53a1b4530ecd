"""What a rank tells the driver about its training."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from .adjoint import Flow
from .entries import Meeting
from .tape import FirstUse

Note = dict[str, Any]


class Clip(NamedTuple):
    """The last scaling of the gradients by a number that is no simple fraction."""

    factor: float
    site: str


@dataclass
class Inputs:
    """What the step that is judged was computed from, beside the weights."""

    data: Counter[float] = field(default_factory=Counter)  # How often each number is in the model's input.
    draws: set[bytes] = field(default_factory=set)  # A digest of each random tensor.


@dataclass
class Training:
    """What is known once the script has ended."""

    has_optimizer: bool = False
    steps: int = 0  # The optimizer step whose gradients can be judged: 1, 2, or 0 for none.
    site: str = ""  # The site of that step, or else of the optimizer's constructor.
    notes: list[Note] = field(default_factory=list)  # What the rank has found by itself.
    meetings: list[Meeting] = field(default_factory=list)
    loss: float | None = None  # The sum of the rank's losses, if it has any.
    loss_site: str = ""
    epsilon: float = 0.0  # The machine epsilon of the coarsest type that it computes in.
    clip: Clip | None = None
    inputs: Inputs = field(default_factory=Inputs)


@dataclass(frozen=True)
class Parameter:
    """A tensor of the model on one rank, as it was before the first step."""

    name: str
    shape: tuple[int, ...]
    digest: bytes
    is_constant: bool  # All its elements are equal, so equal values say nothing about being copies.
    is_norm: bool  # It belongs to a normalisation layer.
    # Equal on the ranks that the framework gives the same elements. None if no framework says.
    shard: tuple[int, ...] | None
    occurrence: int = 0  # How many parameters before it on its rank have the same digest.


@dataclass
class Piece:
    """The elements of one parameter that lie together in an optimizer's tensor. All tensors are flat."""

    rank: int
    parameter: Parameter
    start: int  # The index of its first element in the parameter.
    leaf: int
    leaf_start: int  # The same in the optimizer's tensor.
    given: torch.Tensor  # The gradient that the optimizer is given.
    derivative: torch.Tensor  # That of all ranks' losses by this copy alone.
    values: torch.Tensor
    first_use: FirstUse | None

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.given))


class Differentiate(NamedTuple):
    """Asks a rank to walk its tape. The answer is a Derivative."""

    obeys_detach: bool


class Derivative(NamedTuple):
    pieces: list[Piece]
    flows: set[Flow]
    detaches: dict[str, float]
    failure: Note | None


class Trace(NamedTuple):
    """Asks a rank where a piece's gradient comes from. The answer is a list of Suspect, the latest first."""

    leaf: int
    start: int
    size: int


class Suspect(NamedTuple):
    """A reduction or a scaling that a gradient has been through."""

    site: str
    user_site: str
    name: str
    ranks: tuple[int, ...] = ()  # Those of a reduction.
    adds_equal_copies: bool = False
    factor: float | None = None  # That of a scaling.
