"""Random blocks that equal one device by construction."""

import contextlib
import math
from typing import NamedTuple

from . import ends
from . import operations as op
from .layers import random_layer
from .moves import place, settle
from .writer import Cut, Value, Writer

MOST_RANKS = 24
MOST_ELEMENTS = 40_000


class Generated(NamedTuple):
    text: str
    sizes: dict  # Those that may be multiplied by any number.


def random_mesh(rng):
    while True:
        axes = dict.fromkeys(rng.choices(["tp", "dp", "cp", "ep"], [5, 4, 3, 2], k=rng.randint(1, 3)))
        mesh = {axis: rng.choice([2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6, 8]) for axis in axes}
        if math.prod(mesh.values()) <= MOST_RANKS:
            return mesh


def choose_style(w):
    if w.affords_case("dp") and w.chance(0.3):
        w.ragged = w.pick("empty", "uneven")
        w.require("b", 2)
    elif w.chance(0.2):
        w.microbatches = w.pick(2, 3, 4, 5)
        w.extents["b"] = "b / m"
        w.require("b", "m")
    w.averaged = [axis for axis in w.mesh if w.chance({"dp": 0.7, "cp": 0.3, "ep": 0.3, "tp": 0}[axis])]
    w.fsdp = next((axis for axis in w.mesh if axis != "tp" and w.chance(0.2)), None)


def choose_home(w):
    """Each axis cuts what its name suggests."""
    orders = [("b", "s"), ("b", "s"), ("b",)] + [("s", "b")] * 2 * (not w.ragged)
    tokens = w.pick(*orders, *[("s",)] * 3 * (not w.ragged and not w.microbatches))
    rows, sequence = "b" if "b" in tokens else "s", "s" if "s" in tokens else "b"
    wishes = {"cp": sequence, "dp": rows, "ep": rows, "tp": w.pick(sequence, sequence, None, None, None, "h")}
    cuts = [Cut(dim, axis) for axis, dim in wishes.items() if axis in w.mesh and dim]
    if w.ragged:
        cuts = [Cut("b", "dp", "ragged"), *(cut for cut in cuts if cut.dim != "b")]
    if Cut("s", "cp") in cuts and w.chance(0.6):
        cuts[cuts.index(Cut("s", "cp"))] = Cut("s", "cp", "zigzag")
        w.require("s", "zigzag")
        if w.chance(0.3):
            w.packs = w.pick(["s / 3", "2 * s / 3"], ["2 * s / 3", "s / 3"], ["s / 3"] * 3)
            w.require("s", "packs")
    return Value("x", (*tokens, "h"), tuple(cuts))


def begin(w):
    """The first activation, and the embedding table if there is one."""
    if w.chance(0.2):
        ids = w.home.beside(w.home.dims[:-1]).but(name="x", owed=frozenset(), grad=False)
        w.inputs.append((w.record(ids), "int"))
        return ends.embed(w, op.microbatch(w, ids))
    free = [axis for axis in w.mesh if axis not in w.home.axes()]
    x = w.home.over([axis for axis in free if w.chance(0.1)], partial=True).but(grad=w.chance(0.85))
    w.inputs.append((w.record(x), "" if x.grad else "no_grad"))
    x = op.microbatch(w, x)
    if not x.grad:
        x = op.linear(w, op.linear(w, settle(w, x), "h", "g"), "g", "h")
    return x, None


def write_body(w):
    """Returns the steps of each parameter's finalizer that are left to its marks."""
    by_loss, after = w.chance(0.55), []
    with w.under("for i in range(m)") if w.microbatches else contextlib.nullcontext():
        x, table = begin(w)
        for _ in range(w.pick(1, 1, 1, 2, 2, 3)):
            x = random_layer(w, x)
            if by_loss and w.chance(0.1):
                ends.loss(w, x := settle(w, x), None)
        if by_loss:
            ends.loss(w, settle(w, x), table)
        elif w.microbatches:
            x = place(w, op.reorder(w, x, w.home.dims), w.home)
            x = w.let(f"{x} if i == 0 else concat([joined, {x}], {x.dims.index('b')})", x)
            w.line(f"joined = {x}")
        steps = {weight: ends.finalizer(w, weight) for weight in w.params}
        by_hand = {weight: steps.pop(weight) for weight in w.params if steps[weight] and w.chance(0.25)}
        if by_loss and w.microbatches and w.chance(0.8):
            w.line("backward")
            for weight in [weight for weight in by_hand if w.chance(0.8)]:
                after += ends.finalize_in_loop(w, weight, by_hand.pop(weight))
    if not by_loss:
        ends.output(w, place(w, x, w.home) if w.chance(0.5) else x)
    elif not w.microbatches and w.chance(0.1):
        ends.output(w, x)
    after += [f"{weight}.grad = {ends.as_code(f'{weight}.grad', rest)}" for weight, rest in by_hand.items()]
    w.lines += ["backward", *after] if by_hand else after
    return steps


def choose_sizes(w):
    """Each size as a number, and as the block declares it."""
    counts = w.mesh | {"m": w.microbatches, "zigzag": 2, "packs": 3, 2: 2, 3: 3}
    sizes, texts = {}, {}
    for dim, divisors in w.divisors.items():
        named = [name for name in (*w.mesh, "m") if name in divisors]
        least = math.prod(counts[divisor] for divisor in divisors)
        # A width of 1 would leave a norm or a softmax with nothing to do.
        sizes[dim] = least * w.pick(
            *((2, 3, 4, 5, 7) if least == 1 else (1, 1, 2, 2, 3, 5)), *[1] * (dim == "b")
        )
        if coinciding := [size for size in sizes.values() if size % least == 0 and w.chance(0.25)]:
            sizes[dim] = coinciding[0]
        rest = sizes[dim] // math.prod(counts[name] for name in named)
        texts[dim] = w.pick(str(sizes[dim]), " * ".join([str(rest), *named]))
    if "n" in sizes:
        texts["p"] = "n * d"
    return sizes, texts


def declarations(w, steps, texts):
    lines = ["mesh " + ", ".join(f"{axis} = {size}" for axis, size in w.mesh.items())]
    lines += [f"serial m = {w.microbatches}"] * bool(w.microbatches)
    lines += ["dims " + ", ".join(f"{dim} = {text}" for dim, text in texts.items())]
    means = {axis for marks in steps.values() for kind, axes in marks if kind == "mean" for axis in axes}
    for x, dtype in w.inputs:
        marks = [*ends.placement_marks(w, x), dtype]
        implied = means.intersection(x.axes()) if w.has_loss else set()
        if x.grad and w.averaged and (implied != set(w.averaged) or w.chance(0.3)):
            marks.append(f"grad_factor({' * '.join(w.averaged)})")
        lines.append(f"input {x}: {' '.join(filter(None, marks))}")
    for weight in w.params:
        marks = ends.as_marks(steps.get(weight, [])) if weight.grad else ["no_grad"]
        lines.append(f"param {weight}: {' '.join(ends.placement_marks(w, weight) + marks)}")
    return lines + [f"case {case}" for case in [f"{w.ragged}(x)"] * bool(w.ragged) + w.cases]


def elements(x, sizes):
    derived = {
        "keys": sizes.get("s"),
        "p": sizes.get("n", 1) * sizes.get("d", 1),
        "tokens": sizes.get("s", 1) * sizes.get("b", 1),
    }
    return math.prod((derived | sizes)[dim] for dim in x.dims)


def sound_block(rng):
    mesh = random_mesh(rng)
    while True:
        w = Writer(rng, mesh)
        choose_style(w)
        w.home = choose_home(w)
        steps = write_body(w)
        sizes, texts = choose_sizes(w)
        if all(elements(x, sizes) <= MOST_ELEMENTS for x in w.values):
            return Generated(
                "\n".join([*declarations(w, steps, texts), "", *w.prologue, *w.lines, ""]), sizes
            )
