"""Writes the lines of a block, and remembers how each tensor lies on the mesh."""

import collections
import contextlib
import dataclasses
import math
from typing import NamedTuple


class Cut(NamedTuple):
    dim: str
    axis: str
    kind: str = "shard"  # Or zigzag, or ragged: a shard that a data case may shorten.


@dataclasses.dataclass(frozen=True)
class Value:
    """Over each axis a tensor is cut, or a `partial` sum, or replicated.

    The gradient of a replica arrives complete, unless a sum over that axis is still `owed`.
    """

    name: str
    dims: tuple
    cuts: tuple = ()
    partial: frozenset = frozenset()
    owed: frozenset = frozenset()
    grad: bool = True

    def __str__(self):
        return self.name

    but = dataclasses.replace

    def on(self, dim):
        return tuple(cut for cut in self.cuts if cut.dim == dim)

    def axes(self, *dims):
        """Those that cut these dimensions, or any."""
        return [cut.axis for cut in self.cuts if not dims or cut.dim in dims]

    def over(self, axes, *, owed=False, partial=False, dim=None):
        """The same tensor, lying another way over `axes`."""
        axes = list(axes)
        cuts = [cut for cut in self.cuts if cut.axis not in axes] + [Cut(dim, axis) for axis in axes if dim]
        return self.but(
            cuts=tuple(cuts),
            partial=self.partial.union(axes) if partial else self.partial.difference(axes),
            owed=self.owed.union(axes) if owed else self.owed.difference(axes),
        )

    def beside(self, dims):
        """How an operand with these dimensions must lie, to be multiplied with this tensor."""
        others = {cut.axis for cut in self.cuts if cut.dim not in dims}
        cuts = tuple(cut for cut in self.cuts if cut.dim in dims)
        return Value("", tuple(dims), cuts, owed=self.owed | self.partial | others)

    def renamed(self, old, new):
        cuts = tuple(cut._replace(dim=new) if cut.dim == old else cut for cut in self.cuts)
        return self.but(dims=tuple(new if dim == old else dim for dim in self.dims), cuts=cuts)


# Dimensions that are not declared, or not freely: their size, and the one that their cuts must divide.
DERIVED = {"keys": ("s", "s"), "p": ("p", "n"), "tokens": (None, None)}


def group(axes):
    return axes[0] if len(axes) == 1 else f"({', '.join(axes)})"


def listed(items):
    return f"[{', '.join(map(str, items))}]"


class Writer:
    def __init__(self, rng, mesh):
        self.rng, self.mesh = rng, mesh
        self.prologue, self.lines, self.depth = [], [], 0
        self.inputs, self.params, self.cases, self.values = [], [], [], []
        self.counts = collections.Counter()
        self.divisors = collections.defaultdict(set)  # Of each size: numbers, axes and `m`.
        self.extents = {dim: extent for dim, (extent, _) in DERIVED.items()}
        # What `generate` chooses for the whole block.
        self.home = None  # How the first input lies.
        self.averaged = []  # Over these axes the gradients are averaged, so the loss is that much larger.
        self.fsdp = self.microbatches = self.packs = self.ragged = None
        self.has_loss = False

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return self.rng.choice(choices)

    def fresh(self, stem):
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem]}"

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    @contextlib.contextmanager
    def under(self, header):
        self.line(header + ":")
        self.depth += 1
        yield
        self.depth -= 1

    def temporary(self, text, stem="t"):
        self.line(f"{(name := self.fresh(stem))} = {text}")
        return name

    def let(self, text, like):
        return self.record(like.but(name=self.temporary(text, "y")))

    def branch(self, condition, then, otherwise, like):
        if self.chance(0.4):
            return self.let(f"{then} if {condition} else {otherwise}", like)
        y = self.record(like.but(name=self.fresh("y")))
        with self.under(f"if {condition}"):
            self.line(f"{y} = {then}")
        with self.under("else"):
            self.line(f"{y} = {otherwise}")
        return y

    def record(self, x):
        self.values.append(x)
        for dim in x.dims:
            self.require(dim, *(cut.axis for cut in x.on(dim)))
        return x

    def require(self, dim, *divisors):
        if owner := DERIVED[dim][1] if dim in DERIVED else dim:
            self.divisors[owner].update(divisors)

    def dim(self, x, dim):
        """A way to refer to a dimension."""
        at = x.dims.index(dim)
        if self.extents.get(dim, dim) == dim and not {"keys", "tokens"} & set(x.dims) and self.chance(0.5):
            return dim
        return self.pick(at, at, at - len(x.dims))

    def local(self, x, dim):
        if any(cut.kind == "ragged" for cut in x.on(dim)) or self.chance(0.15):
            return f"size({x}, {self.dim(x, dim)})"
        return " / ".join([self.extents.get(dim, dim), *x.axes(dim)])

    def shape(self, x, changes):
        """The local shape, with some dimensions replaced by lists of others."""
        sizes = [size for dim in x.dims for size in changes.get(dim, [self.local(x, dim)])]
        if not self.ragged and self.chance(0.3):
            sizes[self.rng.randrange(len(sizes))] = -1
        return listed(sizes)

    def cuttable(self, x):
        barred = ("tokens", "keys", "d", "b" if self.ragged else None)
        return [dim for dim in x.dims if dim not in barred]

    def affords_case(self, axis):
        """Every assignment of a case to ranks is run, so cases are for small meshes."""
        return axis in self.mesh and self.mesh[axis] <= 4 and math.prod(self.mesh.values()) <= 8
