"""What a tape holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ..transport import Reduction, Source
from .views import View

Meeting = tuple[str, int]


@dataclass(slots=True)
class Operand:
    """A tensor among an operator's arguments."""

    view: View | None  # None unless the operator reads it, and it depends on a parameter.
    shape: torch.Size
    dtype: torch.dtype
    value: torch.Tensor | None = None  # None where the derivative does not depend on it.
    is_conjugate: bool = False
    detached_at: str = ""  # The site of the user's `detach` that it comes from.


@dataclass(slots=True)
class Operator:
    func: Any
    args: Sequence[Any]  # With an Operand for each tensor.
    kwargs: dict[str, Any]
    site: str
    can_replay: bool
    writes: Sequence[View | None] = ()  # Its changed arguments and then its results. None if not floating.
    changed: int = 0  # How many of those are arguments.
    random_state: torch.Tensor | None = None

    @property
    def name(self) -> str:
        return str(self.func.overloadpacket.__name__)

    def operands(self) -> list[Operand]:
        values = [*self.args, *self.kwargs.values()]
        flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
        return [each for each in flat if isinstance(each, Operand)]


class Departure(NamedTuple):
    """A call reads its inputs."""

    meeting: Meeting
    seat: int
    inputs: Sequence[View | None]


class Received(NamedTuple):
    """One output of a call."""

    view: View
    route: Sequence[Source]  # Empty if it depends on no parameter.
    own: View | None  # This rank's input, if that is among its sources.
    equal: torch.Tensor | None
    winners: torch.Tensor | None


class Arrival(NamedTuple):
    """A call writes its outputs."""

    meeting: Meeting
    seat: int
    name: str
    ranks: Sequence[int]
    reduction: Reduction
    outputs: Sequence[Received]
    site: str  # The user's line.
    inner_site: str  # The nearest line outside PyTorch.


class Loss(NamedTuple):
    """A backward starts here."""

    view: View
    weight: torch.Tensor  # The gradient that it starts with.
    value: float  # The loss times that weight.
    site: str


class Start(NamedTuple):
    """From here on, one of an optimizer's tensors holds the value that its next gradient is for."""

    leaf: int
    steps: int  # How many steps the optimizer has taken on it.
    view: View


Entry = Operator | Departure | Arrival | Loss | Start
