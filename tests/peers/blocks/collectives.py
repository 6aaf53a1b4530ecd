"""Collectives as autograd functions, each with the backward that the block chose."""

import operator
from dataclasses import dataclass, replace

import torch

from .functions import Paired
from .ranks import Rank
from .values import axes_of

REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}


@dataclass
class Transfer:
    """One direction of a collective, on plain tensors."""

    rank: Rank
    axes: tuple = ()
    op: str = "sum"
    dim: int | None = None
    concat: int | None = None
    root: int = 0
    by: int = 1
    uneven: bool = False
    lengths: list | None = None  # What an uneven gather saw, which its backward must cut again.

    @property
    def me(self):
        return self.rank.index(self.axes)

    def meet(self, call, data):
        shape = [None if self.uneven and d == self.dim else n for d, n in enumerate(data.shape)]
        return self.rank.exchange(self.axes, (*call, *shape), data)

    def runs(self, data):
        count = self.rank.count(self.axes)
        return data.split(self.lengths or [data.shape[self.dim] // count] * count, self.dim)

    def identity(self, data):
        return data

    def all_reduce(self, data):
        return REDUCTIONS[self.op](torch.stack(self.meet(("all_reduce", self.op), data)), 0)

    def all_gather(self, data):
        parts = self.meet(("all_gather", self.dim), data)
        self.lengths = [part.shape[self.dim] for part in parts]
        return torch.cat(parts, self.dim)

    def reduce_scatter(self, data):
        return self.slice(sum(self.meet(("reduce_scatter", self.dim), data)))

    def all_to_all(self, data):
        parts = self.meet(("all_to_all", self.dim, self.concat), data)
        return torch.cat([self.slice(part) for part in parts], self.concat)

    def broadcast(self, data):
        return self.meet(("broadcast", self.root), data)[self.root]

    def reduce(self, data):
        return sum(self.meet(("reduce", self.root), data)) * (self.me == self.root)

    def shift(self, data):
        parts = self.meet(("shift", self.by % self.rank.count(self.axes)), data)
        return parts[(self.me - self.by) % len(parts)]

    def slice(self, data):
        return self.runs(data)[self.me]

    def pad(self, data):
        parts = [data if i == self.me else torch.zeros_like(data) for i in range(self.rank.count(self.axes))]
        return torch.cat(parts, self.dim)

    def reverse(self, name, axis=None):
        back = replace(self, by=-self.by)
        if axis is not None and axes_of(axis) != self.axes:
            back.axes, back.lengths = axes_of(axis), None
        if name == "all_to_all":
            back.dim, back.concat = self.concat, self.dim
        return getattr(back, name)


class Collectives:
    """What a block calls. A `backward` arrives as its name, and then its axis if it has one."""

    def __init__(self, rank, one_device):
        self.rank, self.one_device = rank, one_device

    def run(self, name, x, axis, backward, **details):
        transfer = Transfer(self.rank, axes_of(axis), **details)
        forward = getattr(transfer, name)
        if backward is None:
            # One device makes no such call, so its gradient passes.
            return x if self.one_device else x.like(forward(x.data.detach()))
        return x.like(Paired.apply(x.data, forward, lambda gradient: transfer.reverse(*backward)(gradient)))

    def all_reduce(self, x, axis, op="sum", backward=("all_reduce",)):
        if op in ("max", "min"):
            x = x.like(x.data.detach())
        return self.run("all_reduce", x, axis, backward, op=op)

    def all_gather(self, x, dim, axis, uneven=False, backward=("reduce_scatter",)):
        return self.run("all_gather", x, axis, backward, dim=x.at(dim), uneven=uneven)

    def reduce_scatter(self, x, dim, axis, backward=("all_gather",)):
        return self.run("reduce_scatter", x, axis, backward, dim=x.at(dim))

    def all_to_all(self, x, split, concat, axis, backward=("all_to_all",)):
        return self.run("all_to_all", x, axis, backward, dim=x.at(split), concat=x.at(concat))

    def broadcast(self, x, axis, root=0, backward=("reduce",)):
        return self.run("broadcast", x, axis, backward, root=operator.index(root))

    def shift(self, x, axis, by=1, backward=("shift",)):
        return self.run("shift", x, axis, backward, by=operator.index(by))

    def slice(self, x, dim, axis, backward=("pad",)):
        return self.run("slice", x, axis, backward, dim=x.at(dim))

    def copy(self, x, backward=("identity",)):
        return self.run("identity", x, (), backward)
