"""Operations on global tensors, written as the local code that computes them."""

import string

from .moves import place
from .writer import Value, listed


def param(w, want, *, may_freeze=True):
    """A new parameter, stored in some way and then brought to lie as `want` does."""
    stored = want.but(name=w.fresh("w"), grad=not (may_freeze and w.chance(0.04)))
    if stored.cuts and w.chance(0.1):
        stored = stored.over([stored.cuts[-1].axis], owed=w.chance(0.5))
    if w.fsdp and w.fsdp not in stored.axes() and w.cuttable(stored) and w.chance(0.8):
        stored = stored.over([w.fsdp], dim=w.pick(*w.cuttable(stored)))
    # A hook sums over these axes, so the finalizer need not.
    stored = stored.over([axis for axis in sorted(stored.owed) if w.chance(0.15)])
    w.params.append(w.record(stored))
    return place(w, stored, want)


def declare(w, stem, dims, dtype):
    """An input that needs no gradient, with the tokens of the first input."""
    x = w.home.beside(dims).but(name=w.fresh(stem), owed=frozenset(), grad=False)
    w.inputs.append((w.record(x), dtype))
    return x


def microbatch(w, x):
    if not w.microbatches:
        return x
    dim, length = x.dims.index("b"), " / ".join(["b", *x.axes("b"), "m"])
    return w.let(w.pick(f"chunk({x}, m, {dim})[i]", f"narrow({x}, {dim}, i * {length}, {length})"), x)


def data(w, stem, want, dtype):
    return place(w, microbatch(w, declare(w, stem, want.dims, dtype)), want)


def positions(w, x, dim):
    """The global position of each row that this rank holds."""
    want = x.beside([dim]).but(grad=False)
    if [cut.kind for cut in want.cuts] == ["shard"] and w.chance(0.6):
        length = w.local(x, dim)
        return w.let(f"rank({want.cuts[0].axis}) * {length} + arange({length})", want)
    return place(w, w.let("arange(s)", Value("", (dim,), grad=False)), want)


def aligned(x, dims):
    """`x`, written so that it broadcasts against `dims`."""
    order = [x.dims.index(dim) for dim in dims if dim in x.dims]
    text = x if order == sorted(order) else f"permute({x}, {order})"
    first = min(map(dims.index, x.dims))
    for at, dim in enumerate(dims[first:]):
        if dim not in x.dims:
            text = f"unsqueeze({text}, {at})"
    return text


def combine(w, x, sign, other):
    other = place(w, other, x.beside(other.dims))
    return w.let(f"{x} {sign} {aligned(other, x.dims)}", x.but(grad=x.grad or other.grad))


def reorder(w, x, dims):
    order = [x.dims.index(dim) for dim in dims]
    moved = [dim for dim, other in zip(dims, x.dims, strict=True) if dim != other]
    if len(moved) == 2:
        return w.let(f"transpose({x}, {w.dim(x, moved[0])}, {w.dim(x, moved[1])})", x.but(dims=tuple(dims)))
    return w.let(f"permute({x}, {order})", x.but(dims=tuple(dims))) if moved else x


def product_of(a, b, dims):
    cuts = tuple(dict.fromkeys(a.cuts + b.cuts))
    partial = a.partial | b.partial | {cut.axis for cut in cuts if cut.dim not in dims}
    kept = tuple(cut for cut in cuts if cut.dim in dims)
    return Value("", tuple(dims), kept, partial, a.owed & b.owed, a.grad or b.grad)


def contract(w, a, b, dims):
    result = product_of(a, b, dims)
    for right, (*batch, inner, outer) in ((b, b.dims), (f"{b}.T", b.dims[::-1])):
        fits = a.dims[-1] == inner and result.dims == (*a.dims[:-1], outer)
        if fits and (not batch or (right is b and tuple(batch) == a.dims[:-2])) and w.chance(0.8):
            return w.let(f"{a} @ {right}", result)
    letters = dict(zip(dict.fromkeys(a.dims + b.dims), string.ascii_lowercase, strict=False))
    left, right, out = ("".join(map(letters.get, names)) for names in (a.dims, b.dims, dims))
    return w.let(f'einsum("{left},{right}->{out}", {a}, {b})', result)


def total(w, x, dim):
    result = x.over(x.axes(dim), partial=True).but(dims=tuple(other for other in x.dims if other != dim))
    return w.let(f"sum({x}, {w.dim(x, dim)})", result)


def average(w, x, dim):
    if w.chance(0.5):
        y = total(w, x, dim)
        return w.let(f"{y} / {dim}", y)
    result = x.over(x.axes(dim), partial=True).but(dims=tuple(other for other in x.dims if other != dim))
    return w.let(" / ".join([f"mean({x}, {w.dim(x, dim)})", *x.axes(dim)]), result)


def peak(w, x, dim):
    """What a softmax subtracts, with `dim` kept."""
    text = f"max(detach({x}), {w.dim(x, dim)}, keepdim=True)"
    for axis in x.axes(dim):
        text = f"all_reduce({text}, {axis}, op=max)"
    return w.temporary(text)


def splitting_axes(w, *, unless=()):
    """Those that cut a new dimension: mostly tp, as is the custom."""
    axes = [axis for axis in w.mesh if axis not in unless and w.chance(0.85 if axis == "tp" else 0.1)]
    return w.rng.sample(axes, min(len(axes), 2))


def linear(w, x, old, new, axes=(), batch=()):
    """Maps dimension `old` to `new`, which `axes` cut. Each index of `batch` has a matrix of its own."""
    x = place(w, x, x.over(axes, owed=True))
    want = x.beside([*batch, *w.pick((old, new), (old, new), (new, old))]).over(axes, dim=new)
    weight = param(w, want, may_freeze=x.grad)
    return contract(w, x, weight, [new if dim == old else dim for dim in x.dims])


def regroup(w, x, old, new):
    """Reshapes neighbouring dimensions `old` into `new`. Only the first of either may be cut."""
    at = x.dims.index(old[0])
    result = x.renamed(old[0], new[0]).but(dims=(*x.dims[:at], *new, *x.dims[at + len(old) :]))
    sizes = [" / ".join([dim, *result.axes(dim)]) for dim in new]
    return w.let(f"reshape({x}, {w.shape(x, dict.fromkeys(old, ()) | {old[0]: sizes})})", result)


def flatten_tokens(w, x):
    """[s, b, h] as [tokens, h]. The global order of the tokens changes, which no token can tell."""
    first, second, _ = x.dims
    w.extents["tokens"] = " * ".join(w.extents.get(dim, dim) for dim in (first, second))
    flat = x.renamed(first, "tokens").renamed(second, "tokens").but(dims=("tokens", "h"))
    flat = flat.but(cuts=tuple(cut._replace(kind="shard") for cut in flat.cuts))
    return w.let(f"reshape({x}, {listed([-1, w.local(x, 'h')])})", flat)
