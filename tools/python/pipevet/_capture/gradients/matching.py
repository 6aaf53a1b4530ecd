"""Finds the elements of one run's weights among those of another, whose layout is not known.

A few random numbers in a row are their own address. Weights that are constant, or that repeat, are found by
their gradients instead.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from .judge import Weight, length

_RUNS = (4, 1)  # How many elements in a row make an address. The shorter serves narrow and transposed shards.
_MIX = -0x61C8864680B583EB  # An odd number with well-spread bits.


class Match(NamedTuple):
    """The gradients of the elements that two runs have in common."""

    weight: Weight
    ours: torch.Tensor
    theirs: torch.Tensor


def _values(weight: Weight) -> torch.Tensor:
    return weight.assembled(lambda piece: piece.values).float()


def _gradients(weight: Weight) -> torch.Tensor:
    return weight.assembled(lambda piece: piece.given)


def _addresses(values: torch.Tensor, run: int) -> torch.Tensor:
    """A hash of each `run` elements in a row."""
    bits, count = values.view(torch.int32).long(), max(len(values) - run + 1, 0)
    keys = bits[:count]
    for shift in range(1, run):
        keys = keys * _MIX + bits[shift : shift + count]
    return keys


class Directory:
    """The weights of one run, to look up those of another in."""

    def __init__(self, weights: Sequence[Weight]) -> None:
        self._weights = weights
        self._gradients = torch.cat(list(map(_gradients, weights)))
        values = torch.cat(list(map(_values, weights)))
        self._sorted = {run: _addresses(values, run).sort() for run in _RUNS}

    def _look_up(self, values: torch.Tensor, run: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each address among these values: whether it is here, whether only once, and where."""
        keys, order = self._sorted[run]
        wanted = _addresses(values, run)
        first, end = torch.searchsorted(keys, wanted), torch.searchsorted(keys, wanted, right=True)
        where = order[first.clamp(max=len(order) - 1)] if len(order) else first
        return end > first, end == first + 1, where

    def has_values_of(self, weight: Weight) -> bool:
        """Whether most of a weight is here. The rest may be padding that one layout needs."""
        values = _values(weight)
        is_exact = weight.pieces[0].values.element_size() > 2 and len(values.unique()) > len(values) / 2
        for run in _RUNS if is_exact or len(values) < _RUNS[0] else _RUNS[:1]:
            is_here = self._look_up(values, run)[0]
            if len(is_here) and is_here.double().mean() > (0.9 if run == 1 else 0.2):
                return True
        return False

    def match(self, weight: Weight) -> Match | None:
        values, gradients = _values(weight), _gradients(weight)
        places = torch.full(values.shape, -1)
        for run in _RUNS:
            _, is_unique, where = self._look_up(values, run)
            for shift in range(run):
                window = places[shift : shift + len(where)]
                window.copy_(torch.where(is_unique & (window < 0), where + shift, window))
            # A single number may be met by chance, so those count only where nothing else is found.
            if (places >= 0).double().mean() >= 0.5:
                return Match(weight, gradients[places >= 0], self._gradients[places[places >= 0]])
        return self._match_by_gradient(weight, values, gradients)

    def _match_by_gradient(
        self, weight: Weight, values: torch.Tensor, gradients: torch.Tensor
    ) -> Match | None:
        """Looks among the weights with the same values, whole or in equal chunks, for a parallel gradient."""
        best, best_cosine = None, 0.995
        for other in self._weights:
            size = min(weight.size, other.size)
            if max(weight.size, other.size) % size or size < 2:
                continue
            own, theirs = gradients.view(-1, size), _gradients(other).view(-1, size)
            is_same = (values.view(-1, size) == _values(other).view(-1, size)).all(1)
            cosines = torch.cosine_similarity(own.double(), theirs.double(), 1, 1e-300).where(is_same, 0)
            cosine, chunk = map(lambda each: each.item(), cosines.max(0))
            if cosine > best_cosine and length(gradients):
                best_cosine = cosine
                best = Match(weight, own[min(chunk, len(own) - 1)], theirs[min(chunk, len(theirs) - 1)])
        return best
