"""Numbers and tensors as a block sees them. Both carry the names of sizes, so that `sum(x, s)` works."""

import itertools
import operator
from fractions import Fraction

import torch

# Otherwise a quotient of integer tensors would round to float32.
torch.set_default_dtype(torch.float64)

NAMELESS = frozenset()
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]


class Number(Fraction):
    """Exact. It has `axes` if it is an axis or a group, and `is_name` if it is a declared size itself."""

    def __new__(cls, value, denominator=None, *, names=NAMELESS, axes=(), is_name=False):
        self = super().__new__(cls, value, denominator)
        self.names, self.axes, self.is_name = names, axes, is_name
        return self

    def __index__(self):
        if self.denominator != 1:
            raise ValueError(f"{self} is not a whole number")
        return self.numerator

    def __neg__(self):
        return 0 - self


def exactly(method):
    def apply(a, b):
        result = method(a, b)
        return Number(result, names=a.names | names_of(b)) if isinstance(result, int | Fraction) else result

    return apply


for name in ARITHMETIC:
    for method in (f"__{name}__", f"__r{name}__"):
        setattr(Number, method, exactly(getattr(Fraction, method)))


def names_of(number):
    return getattr(number, "names", NAMELESS)


def axes_of(axis):
    return (
        axis.axes if isinstance(axis, Number) else distinct(name for part in axis for name in axes_of(part))
    )


def distinct(axes):
    axes = tuple(axes)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{axes} has an axis twice")
    return axes


def whole(numbers):
    return [operator.index(number) for number in numbers]


def position(names, dim):
    """Where `dim` is among dimensions with these names. `h = n * d` also finds one written as `n * d`."""
    if not getattr(dim, "is_name", False):
        if names_of(dim):
            raise ValueError("a computed size is neither a name nor a position")
        return range(len(names))[dim]
    likeness = [len(dim.names & other) / len(dim.names | other) for other in names]
    best = max(likeness)
    if best == 0 or likeness.count(best) > 1:
        raise ValueError(f"{sorted(dim.names)} does not name one dimension")
    return likeness.index(best)


class Tensor:
    dtype = device = None

    def __init__(self, data, names=None):
        self.data = data
        self.names = [NAMELESS] * data.dim() if names is None else list(names)

    def at(self, dim):
        return position(self.names, dim)

    def like(self, data):
        return Tensor(data, self.names)

    @property
    def shape(self):
        return [Number(size, names=names) for size, names in zip(self.data.shape, self.names, strict=True)]

    @property
    def requires_grad(self):
        return self.data.requires_grad

    @property
    def T(self):
        return Tensor(self.data.permute(*reversed(range(self.data.dim()))), reversed(self.names))

    def __getitem__(self, index):
        return Tensor(self.data[operator.index(index)], self.names[1:])

    def __neg__(self):
        return self.like(-self.data)

    def __invert__(self):
        return self.like(~self.data.bool())

    def __matmul__(self, other):
        rows, columns = self.names[-2:-1], other.names[-1:] if len(other.names) > 1 else []
        batch = broadcast_names(self.names[:-2], other.names[:-2])
        return Tensor(self.data.double() @ other.data.double(), batch + rows + columns)


class Leaf(Tensor):
    """An input or a parameter. It knows where its rows start."""

    start = 0

    @property
    def grad(self):
        return self.like(torch.zeros_like(self.data) if self.data.grad is None else self.data.grad.clone())

    @grad.setter
    def grad(self, value):
        self.data.grad = None if value is None else value.data.detach().clone()


def broadcast_names(*shapes):
    aligned = itertools.zip_longest(*map(reversed, shapes), fillvalue=NAMELESS)
    return [next(filter(None, names), NAMELESS) for names in aligned][::-1]


def plain(value):
    if isinstance(value, Tensor):
        return value.data
    if isinstance(value, Fraction):
        return torch.tensor(int(value) if value.denominator == 1 else float(value))
    return torch.tensor(value)


def elementwise(function, *, reflected=False):
    def apply(*operands):
        names = broadcast_names(*(x.names for x in operands if isinstance(x, Tensor)))
        return Tensor(function(*map(plain, operands[::-1] if reflected else operands)), names)

    return apply


for name in [*ARITHMETIC, "lt", "le", "gt", "ge", "eq", "ne"]:
    setattr(Tensor, f"__{name}__", elementwise(getattr(operator, name)))
for name in ARITHMETIC:
    setattr(Tensor, f"__r{name}__", elementwise(getattr(operator, name), reflected=True))
Tensor.__and__ = elementwise(torch.logical_and)
Tensor.__or__ = elementwise(torch.logical_or)
