"""How a random block begins, and how it ends: embeddings, losses, outputs and the finalizer."""

from . import operations as op
from .moves import place, settle, whole_along
from .writer import group


def first_row(w, table):
    if table in w.params and w.chance(0.7):
        return f"start({table})"
    return f"rank({group(table.axes('v'))}) * {' / '.join(['v', *table.axes('v')])}"


def embed(w, ids):
    axes = op.splitting_axes(w)
    ids = place(w, ids, ids.over(axes, owed=True))
    ids = ids.over([axis for axis in w.mesh if axis not in ids.axes() + axes], owed=w.chance(0.2))
    table = op.param(w, ids.beside(["v", "h"]).over(axes, dim="v"), may_freeze=False)
    local = f"{ids} - {first_row(w, table)}" if axes else ids
    text = w.pick(f"embedding({table}, {local})", f"one_hot({local}, {w.local(table, 'v')}) @ {table}")
    return w.let(text, op.product_of(ids, table, [*ids.dims, "h"])), table


def token_cross_entropy(w, x, table):
    tokens = [dim for dim in x.dims if dim != "h"]
    if table and w.chance(0.6):
        x = place(w, x, x.over(axes := table.axes("v"), owed=True))
        table = place(w, table, x.beside(table.dims).over(axes, dim="v"))
        logits = op.contract(w, x, table, [*tokens, "v"])
    else:
        logits = op.reorder(w, op.linear(w, x, "h", "v", op.splitting_axes(w)), [*tokens, "v"])
    logits = whole_along(w, logits, "v") if w.chance(0.2) else settle(w, logits)
    labels = op.data(w, "labels", logits.beside(tokens), "int")
    result = logits.over(logits.axes("v")).but(dims=tuple(tokens))
    if not logits.on("v"):
        return w.let(f"cross_entropy({logits}, {labels})", result)
    z, width = w.let(f"{logits} - {op.peak(w, logits, 'v')}", logits), w.local(logits, "v")
    hot = f"one_hot({labels} - rank({group(z.axes('v'))}) * {width}, {width})"
    powers, picked = (
        place(w, op.total(w, w.let(text, z), "v"), result) for text in (f"exp({z})", f"{z} * {hot}")
    )
    return w.let(f"log({powers}) - {picked}", result)


def token_error(w, x):
    error = op.combine(w, x, "-", op.data(w, "target", x.beside(x.dims), "no_grad"))
    return op.average(w, w.let(w.pick(f"{error} ** 2", f"{error} * {error}", f"abs({error})"), error), "h")


def scaled(text, above, below):
    """Factors that cancel are left out, as they would be in real code."""
    text = " * ".join([text, *(factor for factor in above if factor not in below)])
    return " / ".join([text, *(factor for factor in below if factor not in above)])


def loss(w, x, table):
    w.has_loss = True
    each = token_cross_entropy(w, x, table) if table or w.chance(0.4) else token_error(w, x)
    below = sorted(each.owed)
    if w.chance(0.35):
        whole = op.declare(w, "mask", each.dims, "bool")
        mask = op.microbatch(w, whole)
        if mask.cuts != each.cuts:  # On its way it may be summed, which a mask cannot be.
            mask = place(w, w.let(f"to({mask}, f32)", mask), each.beside(each.dims))
            mask = w.let(f"{mask} > 0", mask)
        count = w.pick(f"sum({whole})", f"sum(to({whole}, f32))")
        count = w.temporary(f"all_reduce({count}, {group(whole.axes())})" if whole.cuts else count)
        text = w.pick(f"sum({each} * {mask})", f"sum(where({mask}, {each}, 0))") + f" / {count}"
    elif w.ragged or w.chance(0.4):
        text = f"sum({each})" + w.pick("", f" / ({' * '.join(each.dims)})")
    else:
        text, below = f"mean({each})", [*below, *each.axes(), *["m"] * bool(w.microbatches)]
    text = scaled(text, w.averaged, below)
    if (axes := each.axes() + sorted(each.partial)) and w.chance(0.2):
        text = f"all_reduce({text}, {group(axes)}, backward=identity)"
    w.line(f"loss {text}")


def placement_marks(w, x):
    packs = f", lengths=[{', '.join(w.packs)}]" if w.packs else ""
    cuts = [
        f"zigzag({dim}, {axis}{packs})" if kind == "zigzag" else f"shard({dim}, {axis})"
        for dim, axis, kind in x.cuts
    ]
    return [f"[{', '.join(x.dims)}]", *cuts, *(f"partial({axis})" for axis in sorted(x.partial))]


def output(w, x):
    x = place(w, x, x.over(sorted(x.owed)))
    factor = [f"grad_factor({' * '.join(w.averaged)})"] if w.averaged else []
    w.line(f"output {x}: {' '.join(placement_marks(w, x) + factor)}")


def finalizer(w, weight):
    """The steps that the gradient still needs: each an operation, and its axes."""
    steps = []
    for axis in w.mesh:
        if axis in weight.owed and axis in w.averaged and w.chance(0.8):
            steps.append(("mean", [axis]))
        else:
            steps += [("sum", [axis])] * (axis in weight.owed) + [("scale", [axis])] * (axis in w.averaged)
    w.rng.shuffle(steps)
    if len(steps) > 1 and steps[0][0] == steps[1][0] != "scale" and w.chance(0.5):
        steps[:2] = [(steps[0][0], steps[0][1] + steps[1][1])]
    return steps if weight.grad else []


def as_marks(steps):
    return [f"grad_{kind}({'1 / ' * (kind == 'scale')}{group(axes)})" for kind, axes in steps]


def as_code(text, steps):
    for kind, axes in steps:
        how = ", op=mean" * (kind == "mean")
        text = f"{text} / {axes[0]}" if kind == "scale" else f"all_reduce({text}, {group(axes)}{how})"
    return text


def finalize_in_loop(w, weight, steps):
    """Follows a microbatch's backward. Returns the lines that follow the loop."""
    reduced = as_code(f"{weight}.grad", steps)
    if all(kind == "mean" for kind, _ in steps) and w.chance(0.5):
        w.line(f"{weight}.grad = {reduced}")  # Averaging an average again is harmless.
    elif w.chance(0.5):
        with w.under("if i == m - 1" + w.pick("", f" and has_grad({weight})")):
            w.line(f"{weight}.grad = {reduced}")
    else:
        kept = w.fresh("main_grad")
        w.prologue.append(f"{kept} = zeros_like({weight})")
        w.line(f"{kept} += {reduced}")
        w.line(f"{weight}.grad = None")
        return [f"{weight}.grad = {kept}"]
    return []
