"""Which part of a global tensor a rank holds, given its marks and the data cases."""

import itertools
import math
from typing import NamedTuple

import torch

from .values import axes_of, distinct, names_of, position, whole


class Cut(NamedTuple):
    kind: str
    at: int
    axes: tuple
    lengths: list | None


class Case(NamedTuple):
    """A declared case, and which ranks along `axes` it strikes."""

    kind: str
    names: frozenset
    axes: tuple
    struck: tuple

    def counts(self, rows):
        counts = [rows // len(self.struck)] * len(self.struck)
        spared = [i for i, struck in enumerate(self.struck) if not struck]
        for i in itertools.compress(range(len(counts)), self.struck):
            left = counts[i] if self.kind == "empty" else counts[i] // 2
            counts[i] -= left
            counts[next((j for j in spared if j > i), spared[0])] += left
        return counts


class Placement:
    def __init__(self, shape, marks):
        self.shape, self.names, self.marks = whole(shape), [*map(names_of, shape)], marks
        self.cuts = []
        for kind, arguments, lengths in marks:
            if kind in ("shard", "zigzag"):
                self.add(Cut(kind, position(self.names, arguments[0]), axes_of(arguments[1]), lengths))
        distinct(itertools.chain(self.axes("partial"), *(cut.axes for cut in self.cuts)))

    def add(self, cut):
        """Two shards of one dimension are one shard over both axes, which is how a case sees them."""
        if cut.kind == "shard" and self.cuts and self.cuts[-1][:2] == cut[:2]:
            cut = cut._replace(axes=self.cuts.pop().axes + cut.axes)
        self.cuts.append(cut)

    def has(self, kind):
        return any(mark.kind == kind for mark in self.marks)

    def axes(self, kind):
        return tuple(axis for mark in self.marks if mark.kind == kind for axis in axes_of(mark.arguments[0]))

    @property
    def factor(self):
        return float(math.prod(mark.arguments[0] for mark in self.marks if mark.kind == "grad_factor"))

    @property
    def rows(self):
        return min(self.cuts, key=lambda cut: cut.at)

    def indices(self, rank, cases):
        indices = [torch.arange(size) for size in self.shape]
        for cut in self.cuts:
            held, count, me = indices[cut.at], rank.count(cut.axes), rank.index(cut.axes)
            if count == 1:
                continue
            if cut.kind == "zigzag":
                packs = [pack.view(2 * count, -1) for pack in held.split(whole(cut.lengths or [len(held)]))]
                indices[cut.at] = torch.cat([pack[run] for pack in packs for run in (me, -1 - me)])
                continue
            counts = [len(held) // count] * count
            for case in cases:
                if (case.names, case.axes) == (self.names[cut.at], cut.axes) and any(case.struck):
                    counts = case.counts(len(held))
            indices[cut.at] = held.split(counts)[me]
        return indices

    def start(self, rank, cases):
        """The first row held. An empty rank starts where the one before it ends."""
        if not self.cuts:
            return 0
        held = self.indices(rank, cases)[self.rows.at]
        if len(held):
            return int(held[0])
        case = next(case for case in cases if case.names == self.names[self.rows.at] and any(case.struck))
        return sum(case.counts(self.shape[self.rows.at])[: rank.index(case.axes)])

    def part(self, data, rank, cases):
        if list(data.shape) != self.shape:
            raise ValueError(f"one device has the shape {list(data.shape)}, not {self.shape}")
        for at, index in enumerate(self.indices(rank, cases)):
            data = data.index_select(at, index)
        return data
