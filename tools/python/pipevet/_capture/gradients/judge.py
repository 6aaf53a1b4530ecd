"""Compares each parameter's gradients with the sum of the derivatives by its copies.

All gradients may differ from the derivative by one common factor. That absorbs clipping, a loss scale, and
the choice between a sum and a mean over ranks.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import torch

from .replicas import Replicas, grouped
from .summary import Derivative, Piece, Suspect, Training
from .symptoms import simple_fraction

# A gradient is right within this relative error, by the machine epsilon of the coarsest type in the run.
_TOLERANCES = {2.0**-52: 1e-7, 2.0**-23: 2e-4, 2.0**-10: 2e-2, 2.0**-7: 6e-2}
# Where the derivative is far smaller than a typical one, the error is measured against this part of that.
_FLOOR = 1e-2


def tolerance_of(epsilon: float) -> float:
    return next((tolerance for most, tolerance in _TOLERANCES.items() if epsilon <= most), 6e-2)


class State(Enum):
    RIGHT = auto()
    UNUSED = auto()  # Neither the loss nor the gradient depends on it.
    SCALED = auto()  # By a clean factor.
    DRIFTING = auto()  # Its copies are given different gradients, or come to hold different values.
    AMBIGUOUS = auto()  # It is wrong if its pieces are copies, and right if they are separate parameters.
    DIFFERENT = auto()


def _dot(a: torch.Tensor, b: torch.Tensor) -> float:
    return float(a.double() @ b.double())


def length(vector: torch.Tensor) -> float:
    return math.sqrt(_dot(vector, vector))


@dataclass(eq=False)
class Weight:
    """One parameter or one shard of it, with its pieces on all ranks."""

    pieces: list[Piece]
    state: State = State.DIFFERENT
    error: float = math.inf  # Relative to the common factor times the derivative.
    factor: float = 0  # The multiple of the derivative that is nearest to the gradient.
    residual: float = math.inf  # The relative error that is left with that factor.

    def __post_init__(self) -> None:
        self.name = self.pieces[0].parameter.name
        self.size = max(piece.span.stop for piece in self.pieces)
        self.derivative = torch.zeros(self.size, dtype=self.pieces[0].derivative.dtype)
        for piece in self.pieces:
            self.derivative[piece.span] += piece.derivative
        self.elements = sum(len(piece.given) for piece in self.pieces)
        self.wanted_length = math.hypot(*(length(self.derivative[piece.span]) for piece in self.pieces))
        self.given_length = math.hypot(*(length(piece.given) for piece in self.pieces))
        if self.wanted_length and self.given_length:
            product = sum(_dot(piece.given, self.derivative[piece.span]) for piece in self.pieces)
            self.factor = product / self.wanted_length**2
            self.residual = self.distance(self.factor) / self.given_length

    def distance(self, factor: float) -> float:
        """From the gradients to that multiple of the derivative."""
        return math.hypot(*(length(each.given - factor * self.derivative[each.span]) for each in self.pieces))

    def spread(self, of: Callable[[Piece], torch.Tensor]) -> tuple[float, Piece, Piece]:
        """The largest distance between two copies of the same elements, and their pieces."""
        first = self.pieces[0]
        pairs = [(0.0, first, first)]
        for one, *others in grouped(self.pieces, lambda piece: (piece.start, len(piece.given))):
            pairs += [(length(of(other) - of(one)), one, other) for other in others]
        return max(pairs, key=lambda pair: pair[0])

    def assembled(self, of: Callable[[Piece], torch.Tensor]) -> torch.Tensor:
        whole = torch.zeros(self.size, dtype=of(self.pieces[0]).dtype)
        for piece in self.pieces:
            whole[piece.span] = of(piece)
        return whole


class Evidence:
    """The weights of one run, each with its state."""

    def __init__(
        self,
        trainings: Sequence[Training],
        derivatives: Sequence[Derivative],
        suspects: Callable[[Piece], list[Suspect]],
    ) -> None:
        self.trainings = trainings
        self.tolerance = tolerance_of(max(training.epsilon for training in trainings))
        self.is_coarse = self.tolerance > 1e-3
        pieces = [piece for each in derivatives for piece in each.pieces]
        flows = set().union(*(each.flows for each in derivatives))
        self.replicas = Replicas(pieces, flows, [training.loss is not None for training in trainings])
        self.weights = list(map(Weight, self.replicas.copies()))
        sizes = [each.wanted_length / math.sqrt(each.elements) for each in self.weights if each.wanted_length]
        self._typical = statistics.median(sizes) if sizes else 0.0
        self.is_finite = all(math.isfinite(weight.wanted_length) for weight in self.weights)
        self.factor = self._common_factor(suspects) if self.is_finite else 0.0
        self.weights = (
            [part for weight in self.weights for part in self._judged(weight)] if self.factor else []
        )

    def weights_in(self, *states: State) -> list[Weight]:
        return [weight for weight in self.weights if weight.state in states]

    def count(self, weights: Sequence[Weight]) -> int:
        """How many parameters of the whole model these weights are, or are shards of."""
        return len({(self.replicas.stage_of(each.pieces[0].rank), each.name) for each in weights})

    def clips_differ(self) -> bool:
        factors = [each.clip.factor if each.clip else 1 for each in self.trainings if each.steps]
        return max(factors) > min(factors) * (1 + self.tolerance)

    def _common_factor(self, suspects: Callable[[Piece], list[Suspect]]) -> float:
        """The factor that most weights have, leaving out those with a sum of equal copies behind them."""
        candidates = sorted((each for each in self.weights if each.factor), key=lambda each: each.factor)
        clean = [each for each in candidates if each.residual <= self.tolerance and each.size > 1]
        if not clean:
            return statistics.median_low(each.factor for each in candidates) if candidates else 0.0
        clusters = [[clean[0]]]
        for before, weight in itertools.pairwise(clean):
            if abs(weight.factor - before.factor) > self.tolerance * abs(weight.factor):
                clusters.append([])
            clusters[-1].append(weight)

        def merit(cluster: list[Weight]) -> tuple[bool, bool, int, bool]:
            is_sure = any(self.replicas.are_surely_copies(each.pieces) for each in cluster)
            is_innocent = not any(each.adds_equal_copies for each in suspects(cluster[0].pieces[0]))
            has_loss = any(
                self.trainings[piece.rank].loss is not None for each in cluster for piece in each.pieces
            )
            return is_sure, is_innocent, len(cluster), has_loss

        largest = sorted(clusters, key=len)[-4:]
        best = max(largest, key=merit) if len(largest) > 1 else largest[0]
        return statistics.median_low(each.factor for each in best)

    def _scale(self, weight: Weight) -> float:
        """What the length of a weight's error is measured against."""
        floor = (10 if self.is_coarse else 1) * _FLOOR * self._typical * math.sqrt(weight.elements)
        return abs(self.factor) * max(weight.wanted_length, floor)

    def has_drifted(self, weight: Weight, of: Callable[[Piece], torch.Tensor], scale: float) -> bool:
        """Copies go through the same operators, so any precision leaves them equal."""
        return weight.spread(of)[0] > min(self.tolerance, 1e-2) * scale

    def _state(self, weight: Weight) -> State:
        if not weight.wanted_length and not weight.given_length:
            return State.UNUSED
        weight.error = weight.distance(self.factor) / self._scale(weight)
        if self.has_drifted(weight, lambda piece: piece.given, max(self._scale(weight), weight.given_length)):
            return State.DRIFTING
        if weight.spread(lambda piece: piece.values)[0] > 1e-5 * max(length(weight.pieces[0].values), 1e-3):
            return State.DRIFTING
        if weight.error <= self.tolerance:
            return State.RIGHT
        ratio = weight.factor / self.factor
        if weight.residual > self.tolerance or (self.is_coarse and weight.size < 4):
            return State.DIFFERENT
        is_simple = simple_fraction(ratio, self.tolerance, 1 if self.is_coarse else 8) not in (None, 1)
        return State.SCALED if is_simple or (weight.size > 1 and self.clips_differ()) else State.DIFFERENT

    def _judged(self, weight: Weight) -> list[Weight]:
        weight.state = self._state(weight)
        if weight.state in (State.RIGHT, State.UNUSED) or self.replicas.are_surely_copies(weight.pieces):
            return [weight]
        parts = list(map(Weight, self.replicas.by_place(weight.pieces)))
        for part in parts:
            part.state = self._state(part)
        if all(part.state in (State.RIGHT, State.UNUSED) for part in parts):
            weight.state = State.AMBIGUOUS
            return [weight]
        # It is wrong under either reading. The one as copies explains a clean factor, and the other a drift.
        return parts if weight.state is State.DRIFTING else [weight]
