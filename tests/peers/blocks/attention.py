"""Attention over a sequence that may be cut: by gathering the keys, or by passing them round a ring."""

import contextlib

from . import operations as op
from .moves import place


def attend(w, q, k, v):
    batch = [dim for dim in q.dims if dim not in ("s", "d")]
    k, v = k.renamed("s", "keys"), v.renamed("s", "keys")
    in_runs = [cut.kind for cut in q.on("s")] == ["shard"]
    return (by_ring if in_runs and w.chance(0.5) else by_gather)(w, q, k, v, batch)


def all_keys(w, q, k, v):
    """Keys and values of the whole sequence, and their positions."""
    tensors = [k, v, op.positions(w, k, "keys")]
    axes = q.axes("s")
    if w.chance(0.5):
        return [place(w, x, x.over(axes, owed=True)) for x in tensors]
    # A zigzag stays out of order, which the positions make up for.
    for axis in reversed(axes):
        tensors = [
            w.let(f"all_gather({x}, {w.dim(x, 'keys')}, {axis})", x.over([axis], owed=True)) for x in tensors
        ]
    return tensors


def by_gather(w, q, k, v, batch):
    k, v, key_positions = all_keys(w, q, k, v)
    if w.chance(0.4):
        q, k = op.reorder(w, q, [*batch, "s", "d"]), op.reorder(w, k, [*batch, "d", "keys"])
    scores = op.contract(w, q, k, [*batch, "s", "keys"])
    text = f"{scores}{w.pick('', ' / d', ' * 0.25', ' * d ** -0.5')}"
    if w.chance(0.75):
        rows = f"unsqueeze({op.positions(w, q, 's')}, 1)"
        window = f"({rows} >= {key_positions}) & ~({rows} - {key_positions} > {w.pick(1, 2, 5, 's / 2')})"
        seen = w.temporary(w.pick(f"{rows} >= {key_positions}", f"{key_positions} <= {rows}", window))
        text = w.pick(f"where({seen}, {text}, -inf)", f"{text} + where({seen}, 0.0, -inf)")
    return op.contract(w, w.let(f"softmax({text})", scores), v, w.pick(q.dims, [*batch, "s", "d"]))


def by_ring(w, q, k, v, batch):
    (axis,), length, causal = q.axes("s"), w.local(q, "s"), w.chance(0.6)
    k, v = (w.let(x, x.over([axis], owed=True)) for x in (k, v))
    rows, out, lse = op.positions(w, q, "s"), w.fresh("y"), w.fresh("t")
    with w.under(f"for step in range({axis})"):
        source = w.temporary(f"(rank({axis}) - step) % {axis}")
        with w.under(f"if {source} <= rank({axis})") if causal else contextlib.nullcontext():
            scores = op.contract(w, q, k, [*batch, "s", "keys"])
            if causal:
                seen = f"unsqueeze({rows}, 1) >= arange({length}) + {source} * {length}"
                scores = w.let(f"where({seen}, {scores}, -inf)", scores)
            part_lse = w.temporary(f"logsumexp({scores}, -1, keepdim=True)")
            part = op.contract(w, w.let(f"exp({scores} - {part_lse})", scores), v, [*batch, "s", "d"])
            with w.under("if step == 0"):
                w.line(f"{out}, {lse} = {part}, {part_lse}")
            with w.under("else"):
                merged = w.temporary(f"logaddexp({lse}, {part_lse})")
                w.line(f"{out} = {out} * exp({lse} - {merged}) + {part} * exp({part_lse} - {merged})")
                w.line(f"{lse} = {merged}")
        if causal:
            with w.under("else"):  # Or this rank would skip the backward of a shift.
                w.line(f"{out} += 0 * sum({k} + {v})")
        with w.under(f"if step < {axis} - 1"):
            w.line(f"{k}, {v} = shift({k}, {axis}), shift({v}, {axis})")
    return part.but(name=out)
