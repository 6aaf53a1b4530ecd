"""Layers that are sound by construction. Each maps a tensor to another with the same dimensions."""

from . import operations as op
from .attention import attend
from .moves import anywhere, place, settle, whole_along
from .writer import listed

ACTIVATIONS = [
    *(f"{name}({{0}})" for name in ["gelu", "gelu", "silu", "silu", "relu", "tanh", "sigmoid", "softplus"]),
    *(f"{name}({{0}})" for name in ["erf", "sin", "cos", "abs"]),
    "relu({0}) ** 2",
    "{0} * sigmoid(1.702 * {0})",
    "where({0} > 0, {0}, {0} / 8)",
    "maximum({0}, -{0} / 4)",
    "minimum({0}, tanh({0}))",
    "log(1 + {0} * {0})",
    "sqrt(1 + {0} ** 2)",
    "exp(-abs({0}))",
]


def activate(w, x):
    x = settle(w, x)
    return w.let(w.pick(*ACTIVATIONS).format(x), x)


def add_bias(w, x, dim):
    want = x.beside([dim])
    bias = place(w, op.param(w, want), want.over(sorted(x.partial), partial=True))
    return w.let(f"{x} + {op.aligned(bias, x.dims)}", x)


def residual(w, x, y):
    y = place(w, op.reorder(w, y, x.dims), x)
    return w.let(f"{x} + {y}", y) if w.chance(0.7) else y


def feed_forward(w, x, batch=()):
    width, axes = w.fresh("f"), op.splitting_axes(w, unless=x.axes(*batch) if batch else ())
    x = place(w, x, x.over(axes, owed=True))
    y = op.linear(w, x, "h", width, axes, batch)
    if not batch and w.chance(0.3):
        y = add_bias(w, y, width)
    y = activate(w, y)
    if w.chance(0.3):
        y = op.combine(w, y, "*", op.linear(w, x, "h", width, axes, batch))
    return op.linear(w, y, width, "h", (), batch)


def mlp(w, x):
    y = feed_forward(w, x)
    return residual(w, x, add_bias(w, y, "h") if w.chance(0.3) else y)


def fused_gate(w, x):
    """One matrix for gate and value, interleaved so that a shard of it has both."""
    axes = op.splitting_axes(w)
    y = op.regroup(w, settle(w, op.linear(w, x, "h", "p", axes)), ["p"], ["n", "d"])
    w.require("d", 2)
    gate, value = w.fresh("t"), w.fresh("t")
    dim = w.dim(y, "d")
    w.line(f"{gate}, {value} = " + w.pick(f"chunk({y}, 2, {dim})", f"split({y}, [d / 2, d / 2], {dim})"))
    y = w.let(f"concat([silu({gate}) * {value}, {value}], {y.dims.index('d')})", y)
    return residual(w, x, op.linear(w, op.regroup(w, y, ["n", "d"], ["p"]), "p", "h"))


def normalize(w, x):
    if x.dims[-1] == "h" and (not x.on("h") or w.chance(0.4)):
        x = whole_along(w, x, "h")
        name, count = w.pick(("norm", 0), ("norm", 1), ("norm", 1), ("layer_norm", 1), ("layer_norm", 2))
        weights = [op.param(w, x.beside(["h"])) for _ in range(count)]
        return w.let(f"{name}({', '.join(map(str, [x, *weights]))})", x)
    square = settle(w, op.average(w, w.let(f"{x} * {x}", x), "h"))
    y = op.combine(w, x, "*", w.let(f"rsqrt({square} + 1e-5)", square))
    return op.combine(w, y, "*", op.param(w, x.beside(["h"])))


def mixable(w, x):
    """Microbatches must not mix their rows, and a ragged dimension may be empty."""
    return w.pick(*(dim for dim in x.dims if dim != "b" or not (w.microbatches or w.ragged)))


def centre(w, x):
    return op.combine(w, x, "-", op.average(w, x, mixable(w, x)))


def softmax(w, x):
    dim = mixable(w, x)
    if not x.on(dim) or w.chance(0.3):
        x = whole_along(w, x, dim)
        ways = ["softmax({0}, {1})", "log_softmax({0}, {1})"]
        ways += [f"{{0}} - {name}({{0}}, {{1}}, keepdim=True)" for name in ("logsumexp", "max", "min")]
        return w.let(w.pick(ways[0], *ways).format(x, w.dim(x, dim)), x)
    powers = w.let(f"exp({x} - {op.peak(w, x, dim)})", x)
    return op.combine(w, powers, "/", op.total(w, powers, dim))


def rotate(w, x):
    """Rotary embedding, with one frequency."""
    x = whole_along(w, x, "h")
    w.require("h", 2)
    angle = w.temporary(f"{op.aligned(op.positions(w, x, 's'), x.dims)} / 3")
    halves, dim = w.temporary(f"chunk({x}, 2, {w.dim(x, 'h')})"), x.dims.index("h")
    return w.let(f"{x} * cos({angle}) + concat([-{halves}[1], {halves}[0]], {dim}) * sin({angle})", x)


def attention(w, x):
    axes = op.splitting_axes(w)
    source = place(w, x, x.over(axes, owed=True))
    heads = [op.regroup(w, op.linear(w, source, "h", "p", axes), ["p"], ["n", "d"]) for _ in range(3)]
    before = settle(w, heads[0])
    # Ulysses trades the cuts of the sequence for cuts of the heads.
    want = before.over(before.axes("s")[::-1], dim="n") if w.chance(0.4) else before
    q, k, v = (place(w, y, want) for y in (before, *heads[1:]))
    if w.chance(0.2):
        q = op.reorder(w, q, [*(dim for dim in q.dims if dim != "d"), "d"])
        q = w.let(f"norm({q}, {op.param(w, q.beside(['d']))})", q)
    y = op.reorder(w, attend(w, q, k, v), before.dims)
    y = op.regroup(w, place(w, y, before), ["n", "d"], ["p"])
    return residual(w, x, op.linear(w, y, "p", "h"))


def experts(w, x):
    start = op.reorder(w, whole_along(w, x, "h"), [*(dim for dim in x.dims if dim != "h"), "h"])
    flat = op.flatten_tokens(w, start) if len(x.dims) == 3 else start
    rows, k = flat.dims[0], w.pick(1, 2)
    axes = ["ep"] if "ep" in w.mesh else op.splitting_axes(w)
    w.require("e", 2)
    logits = op.linear(w, flat, "h", "e")
    scores = w.let(f"{w.pick('softmax', 'sigmoid')}({logits})", logits)
    mask = w.let(f"topk_mask({scores}, {k})", scores.but(grad=False))
    weights = w.let(f"{scores} * {mask}", scores)
    routed = w.let(f"route({flat}, {mask})", flat.but(dims=("e", rows, "h")))
    arrived = place(w, routed, routed.over(axes, dim="e"))
    y = feed_forward(w, arrived, batch=["e"])
    if axes == ["ep"] and y.axes("e") == axes and not w.cases and w.affords_case("ep") and w.chance(0.4):
        w.cases.append("idle(ep)")
        y = w.branch("idle(ep)", f"0 * {y}", y, y)
    if w.chance(0.6):
        y = place(w, y, routed)
    weights = place(w, weights, y.beside([rows, "e"]))
    y = place(w, w.let(f"unroute({y}, {weights})", op.product_of(y, weights, [rows, "h"])), flat)
    if flat is not start:
        y = w.let(f"reshape({y}, {w.shape(start, {})})", start)
    return residual(w, x, y)


def shuffle(w, x):
    """Permutes a local dimension, and later undoes it."""
    dim = w.pick(*w.cuttable(x))
    at, factor = x.dims.index(dim), w.pick(2, 3, *(axis for axis in w.mesh if axis not in x.axes(dim)))
    w.require(dim, factor)
    y, parts = x, [factor, f"{w.local(x, dim)} / {factor}"]
    for finish, order in ((w.pick(*ACTIVATIONS), parts), ("{0}", parts[::-1])):
        view = w.temporary(f"transpose(reshape({y}, {w.shape(x, {dim: order})}), {at}, {at + 1})")
        y = w.let(finish.format(w.temporary(f"reshape({view}, {w.shape(x, {})})")), x)
    return y


def previous_row(w, x):
    """Mixes each row with the one before it, which may be on another rank."""
    dim = mixable(w, x)
    if [cut.kind for cut in x.on(dim)] == ["shard"]:
        (axis,), at, last = x.axes(dim), x.dims.index(dim), f"{w.local(x, dim)} - 1"
        halo = w.temporary(f"shift(narrow({x}, {at}, {last}, 1), {axis})")
        if w.chance(0.5):
            halo = w.branch(f"rank({axis}) > 0", halo, f"0 * {halo}", x)
        return w.let(f"{x} + tanh(concat([{halo}, narrow({x}, {at}, 0, {last})], {at}))", x)
    x = whole_along(w, x, dim)
    at = w.dim(x, dim)
    ways = [
        f"roll({x}, {w.pick(1, 2, -1)}, {at})",
        f"narrow(pad({x}, {at}, 1, 0), {x.dims.index(dim)}, 0, {dim})",
        f"index_select({x}, {at}, {dim} - 1 - arange({dim}))",
    ]
    return w.let(f"{x} + tanh({w.pick(*ways)})", x)


def pad_to_share(w, x):
    """Shares out a dimension that the axis need not divide."""
    dim, axis = w.pick(*(dim for dim in w.cuttable(x) if dim != "b")), w.pick(*w.mesh)
    x = place(w, x, x.over([*x.axes(dim), axis]))
    at = x.dims.index(dim)
    padded = w.temporary(
        f"pad({x}, {at}, 0, {w.pick(f'({axis} - {dim} % {axis}) % {axis}', f'-{dim} % {axis}')})"
    )
    part = w.temporary(f"slice({padded}, {at}, {axis}, backward=all_gather)")
    joined = f"all_gather({w.pick(*ACTIVATIONS).format(part)}, {at}, {axis}, backward=slice)"
    return w.let(f"narrow({joined}, {at}, 0, {dim})", x)


def bend_gradient(w, x):
    twice = listed([2, *(w.local(x, dim) for dim in x.dims)])
    ways = [
        f"{x} + detach(tanh({x}) - {x})",
        f"{x} * detach(sigmoid({x}))",
        f"scale_grad({x}, 1 / 2)",
        f"{x} * grad(sum(sin({x})), {x})",
        f"{x} + grad(tanh({x}), {x}, ones_like({x}))",
        f"squeeze(mean(expand(unsqueeze({x}, 0), {twice}), [0], keepdim=True), 0)",
    ]
    return w.let(w.pick(*ways), x)


def skip_if_empty(w, x):
    x = place(w, x, w.home)
    return w.branch(f"empty({w.home})", f"0 * {x}", w.pick(*ACTIVATIONS).format(x), x)


def wander(w, x):
    axis = w.pick(*w.mesh)
    return place(w, x, x.over([axis], partial=True) if w.chance(0.15) else anywhere(w, x, axis))


def transpose(w, x):
    return op.reorder(w, activate(w, op.reorder(w, x, w.rng.sample(x.dims, len(x.dims)))), x.dims)


def random_layer(w, x):
    weights = {mlp: 6, normalize: 4, wander: 3, softmax: 2, shuffle: 2, previous_row: 2}
    weights |= dict.fromkeys([fused_gate, centre, pad_to_share, bend_gradient, transpose], 1)
    if "s" in x.dims:
        weights |= {attention: 6 if "cp" in w.mesh else 3, rotate: 2}
    if w.ragged:
        weights[skip_if_empty] = 4 * (w.ragged == "empty")
    else:
        weights[experts] = 15 if "ep" in w.mesh else 1
    (layer,) = w.rng.choices(list(weights), list(weights.values()))
    return layer(w, settle(w, x))
