"""Takes a tensor from one placement to another, by any of the ways that real code has."""

from .writer import group, listed


def place(w, x, want):
    """`x`, lying as `want` does."""
    while True:
        stale = [x.on(dim)[-1] for dim in x.dims if x.on(dim) != want.on(dim)[: len(x.on(dim))]]
        due = [
            want.on(dim)[len(x.on(dim))]
            for dim in x.dims
            if x.on(dim) != want.on(dim) and x.on(dim) == want.on(dim)[: len(x.on(dim))]
        ]
        if stale:
            x = remove_cut(w, x, w.pick(*stale), due, want)
        elif due:
            x = add_cut(w, x, w.pick(*due))
        elif axes := sorted(x.partial - want.partial):
            alike = [axis for axis in axes if (axis in want.owed) == (axes[0] in want.owed)]
            x = add_up(w, x, alike[: w.pick(1, 3)], owed=axes[0] in want.owed)
        elif axes := sorted(want.partial - x.partial):
            x = make_partial(w, owing(w, x, axes[0]), axes[0])
        elif axes := sorted(want.owed - x.owed):
            x = owing(w, x, *axes[: w.pick(1, 3)])
        elif axes := sorted(x.owed - want.owed):
            x = complete(w, x, axes[0])
        else:
            return x


def remove_cut(w, x, cut, due, want):
    target = next((other for other in due if other.axis == cut.axis), None)
    if target and target.kind == cut.kind == "shard" and w.chance(0.85):
        return exchange(w, x, cut, target)
    if cut.axis in want.partial or w.chance(0.1) or (cut.kind == "zigzag" and w.packs):
        return pad_out(w, x, cut)
    owed = w.chance(0.5) if cut.axis in want.axes() else cut.axis in want.owed
    return gather(w, x, cut, owed)


def exchange(w, x, cut, target):
    axis, result = cut.axis, x.over([cut.axis], dim=target.dim)
    if w.chance(0.7):
        return w.let(f"all_to_all({x}, {w.dim(x, target.dim)}, {w.dim(x, cut.dim)}, {axis})", result)
    # As all_to_all_single is used: the ranks get a dimension of their own, which moves to the front.
    at, count = x.dims.index(target.dim), len(x.dims)
    apart = w.shape(x, {target.dim: [axis, f"{w.local(x, target.dim)} / {axis}"]})
    order = [at, *(i for i in range(count + 1) if i != at)]
    sent = w.temporary(f"all_to_all(permute(reshape({x}, {apart}), {order}), 0, 0, {axis})")
    order = list(range(1, count + 1))
    order.insert(x.dims.index(cut.dim), 0)
    sizes = {dim: [w.local(x, dim)] for dim in x.dims}
    sizes[cut.dim][0] += f" * {axis}"
    sizes[target.dim][0] += f" / {axis}"
    return w.let(f"reshape(permute({sent}, {order}), {w.shape(x, sizes)})", result)


def gather(w, x, cut, owed):
    dim, axis, result = w.dim(x, cut.dim), cut.axis, x.over([cut.axis], owed=owed)
    backward = w.pick("", "", ", backward=reduce_scatter") if owed else ", backward=slice"
    if cut.kind == "ragged":
        return w.let(f"all_gather({x}, {dim}, {axis}, uneven=True{backward})", result)
    if cut.kind == "zigzag":
        return unzigzag(w, w.let(f"all_gather({x}, {dim}, {axis}{backward})", result), cut)
    at = x.dims.index(cut.dim)
    if owed and w.chance(0.15):
        part, held = w.temporary(x), w.temporary(x)
        with w.under(f"for step in range({axis} - 1)"):
            w.line(f"{part} = shift({part}, {axis}, by=-1)")
            w.line(f"{held} = concat([{held}, {part}], {at})")
        return w.let(f"roll({held}, rank({axis}) * {w.local(x, cut.dim)}, {at})", result)
    if at and not w.ragged and w.chance(0.2):
        return w.let(f"concat(chunk(all_gather({x}, 0, {axis}{backward}), {axis}), {at})", result)
    return w.let(f"all_gather({x}, {dim}, {axis}{backward})", result)


def unzigzag(w, x, cut):
    dim, axis = x.dims.index(cut.dim), cut.axis
    if w.chance(0.5):
        length = w.temporary(f"s / (2 * {axis})")
        run = w.temporary(f"arange(s) // {length}")
        source = f"where({run} < {axis}, 2 * {run}, 2 * (2 * {axis} - 1 - {run}) + 1)"
        return w.let(f"index_select({x}, {dim}, {source} * {length} + arange(s) % {length})", x)
    runs = w.temporary(f"chunk({x}, 2 * {axis}, {dim})")
    y = w.let(f"concat([{runs}[2 * {axis} - 2], {runs}[2 * {axis} - 1]], {dim})", x)
    with w.under(f"for step in range({axis} - 1)"):
        outer = w.temporary(f"2 * ({axis} - 2 - step)")
        w.line(f"{y} = concat([{runs}[{outer}], {y}, {runs}[{outer} + 1]], {dim})")
    return y


def pad_out(w, x, cut):
    dim, axis, result = x.dims.index(cut.dim), cut.axis, x.over([cut.axis], partial=True)

    def padded(part, run, runs):
        length = f"size({part}, {dim})"
        return f"pad({part}, {dim}, ({run}) * {length}, ({runs} - 1 - ({run})) * {length})"

    if cut.kind == "ragged":
        return w.let(f"pad({x}, {dim}, start({w.home}), b - start({w.home}) - size({x}, {dim}))", result)
    if cut.kind == "shard":
        return w.let(padded(x, f"rank({axis})", axis), result)
    packs = []
    for pack in unpack(w, x, dim, f" / {axis}"):
        early, late = w.fresh("t"), w.fresh("t")
        w.line(f"{early}, {late} = chunk({pack}, 2, {dim})")
        first, second = zigzag_runs(axis)
        packs.append(f"{padded(early, first, f'2 * {axis}')} + {padded(late, second, f'2 * {axis}')}")
    return w.let(f"concat({listed(packs)}, {dim})", result)


def zigzag_runs(axis):
    return [f"rank({axis})", f"2 * {axis} - 1 - rank({axis})"]


def unpack(w, x, dim, divided=""):
    if not w.packs:
        return [x]
    names = [w.fresh("t") for _ in w.packs]
    w.line(f"{', '.join(names)} = split({x}, {listed(pack + divided for pack in w.packs)}, {dim})")
    return names


def add_cut(w, x, cut):
    axis, dim = cut.axis, w.dim(x, cut.dim)
    result = x.over([axis]).but(cuts=(*x.cuts, cut))
    if axis in x.partial:
        if cut.kind == "shard" and w.chance(0.8):
            return w.let(f"reduce_scatter({x}, {dim}, {axis})", result)
        x = add_up(w, x, [axis], owed=w.chance(0.5))
    if cut.kind == "shard" and axis not in x.owed and w.chance(0.8):
        return w.let(f"slice({x}, {dim}, {axis}, backward=all_gather)", result)
    x = owing(w, x, axis)
    if cut.kind == "ragged":
        return w.let(f"narrow({x}, {dim}, start({w.home}), size({w.home}, 0))", result)
    if cut.kind == "zigzag":
        return w.let(zigzag(w, x, cut), result)
    length = f"{w.local(x, cut.dim)} / {axis}"
    ways = [
        f"slice({x}, {dim}, {axis})",
        f"chunk({x}, {axis}, {dim})[rank({axis})]",
        f"narrow({x}, {dim}, rank({axis}) * {length}, {length})",
    ]
    return w.let(w.pick(*ways), result)


def zigzag(w, x, cut):
    dim, axis = x.dims.index(cut.dim), cut.axis
    if w.packs or w.chance(0.5):
        chunks = [w.temporary(f"chunk({pack}, 2 * {axis}, {dim})") for pack in unpack(w, x, dim)]
        return f"concat({listed(f'{runs}[{run}]' for runs in chunks for run in zigzag_runs(axis))}, {dim})"
    view = w.temporary(f"reshape({x}, {w.shape(x, {cut.dim: [f'2 * {axis}', f's / (2 * {axis})']})})")
    index = w.pick("{}", "tensor({})").format(listed(zigzag_runs(axis)))
    return f"reshape(index_select({view}, {dim}, {index}), {w.shape(x, {cut.dim: [f's / {axis}']})})"


def add_up(w, x, axes, owed):
    result = x.over(axes, owed=owed)
    if not owed:
        return w.let(f"all_reduce({x}, {group(axes)}, backward=identity)", result)
    if w.chance(0.8):
        mean = f"all_reduce({x}, {group(axes)}, op=mean) * {' * '.join(axes)}"
        return w.let(mean if x.grad and w.chance(0.2) else f"all_reduce({x}, {group(axes)})", result)
    part, total = w.temporary(x), w.let(x, result)
    with w.under(f"for step in range({' * '.join(axes)} - 1)"):
        w.line(f"{part} = shift({part}, {group(axes)})")
        w.line(f"{total} += {part}")
    return total


def make_partial(w, x, axis):
    result = x.over([axis], partial=True)
    if w.chance(0.4):
        return w.let(f"{x} / {axis}", result)
    return w.branch(f"rank({axis}) == {w.pick(0, f'{axis} - 1')}", x, f"0 * {x}", result)


def owing(w, x, *axes):
    """Lets the gradient arrive in terms, which backward then adds up."""
    result = x.over(axes, owed=True)
    if not x.grad or x.owed == result.owed:
        return result
    if w.chance(0.1):
        return w.let(f"broadcast({x}, {group(axes)}, backward=all_reduce)", result)
    return w.let(f"copy({x}, backward=all_reduce({group(axes)}))", result)


def complete(w, x, axis):
    """Lets the gradient arrive whole on each rank, though backward will add the ranks up."""
    result = x.over([axis])
    if not x.grad:
        return result
    if w.chance(0.7):
        return w.let(f"scale_grad({x}, 1 / {axis})", result)
    return w.branch(f"rank({axis}) == 0", x, f"detach({x}) + 0 * {x}", result)


def anywhere(w, x, axis):
    """Some way for `x` to lie over an axis."""
    dims = [dim for dim in w.cuttable(x) if len(x.on(dim)) < 2]
    if dims and w.chance(0.5):
        return x.over([axis], dim=w.pick(*dims))
    return x.over([axis], owed=w.chance(0.5))


def settle(w, x):
    """`x` with no partial sum left."""
    want = x
    for axis in sorted(x.partial):
        want = anywhere(w, want, axis)
    return place(w, x, want)


def whole_along(w, x, dim):
    x = settle(w, x)
    return place(w, x, x.over(x.axes(dim), owed=w.chance(0.5)))
