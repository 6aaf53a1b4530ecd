"""Turns a rank's regions into named buffers, and drops the steps that touch none.

Memory is cut wherever a message, a collective, a pass or a queued copy of pinned memory starts or stops, and
each piece that one of those covers is a buffer. Two buckets of one flat tensor are then two buffers, and the
whole tensor is both.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from .memory import Region
from .recorder import Log, Step

GIVEN = "given"


def _parts(step: Step) -> list[Step]:
    """A step, and the ops and halves inside it: every object of it that may name a buffer."""
    return [step, *step.get("ops", []), *(step[half] for half in ("forward", "backward") if half in step)]


def _regions(step: Step, single: tuple[str, ...], listed: str) -> Iterator[Region]:
    for part in _parts(step):
        yield from (part[key] for key in single if part.get(key) is not None)
        yield from part.get(listed, [])


def _reads(step: Step) -> Iterator[Region]:
    return _regions(step, ("in", "send"), "reads")


def _writes(step: Step) -> Iterator[Region]:
    return _regions(step, ("out", "recv"), "writes")


class _Buffers:
    """The buffers that a rank's memory is cut into."""

    def __init__(self, regions: set[Region]) -> None:
        cuts: dict[int, set[int]] = defaultdict(set)
        for block, start, stop in regions:
            cuts[block] |= {start, stop}
        self._cuts = {block: sorted(offsets) for block, offsets in cuts.items()}
        self._covered = {piece for region in regions for piece in self._pieces(region)}
        self._names: dict[tuple[int, int], str] = {}

    def _pieces(self, region: Region) -> list[tuple[int, int]]:
        cuts = self._cuts.get(region.block, [])
        first = max(bisect.bisect_right(cuts, region.start) - 1, 0)
        return [(region.block, index) for index in range(first, bisect.bisect_left(cuts, region.stop))]

    def of(self, regions: Iterable[Region], prefix: str = "t") -> list[str]:
        """The names of the buffers that the regions touch. A buffer is named at its first use."""
        pieces = dict.fromkeys(
            piece for region in regions for piece in self._pieces(region) if piece in self._covered
        )
        return [self._names.setdefault(piece, f"{prefix}{len(self._names)}") for piece in pieces]


def _rename(step: Step, buffers: _Buffers) -> Step | None:
    """The step with buffers' names in place of its regions, or None if it touches no buffer."""
    reads, writes = buffers.of(_reads(step), GIVEN), buffers.of(_writes(step))
    if step["op"] == "kernel":
        return step | {"reads": reads, "writes": writes} if reads or writes else None
    if step["op"] == "free":
        freed = buffers.of([step["buffer"]])
        return step | {"buffer": freed[0]} if freed else None
    if step["op"] == "collective":
        step |= {
            "in": reads.pop(0) if reads else None,
            "out": writes.pop(0) if writes else None,
            "reads": [],
            "writes": [],
        }
    else:
        for part, key in itertools.product(_parts(step), ("in", "out", "send", "recv")):
            if part.get(key) is not None:
                part[key] = buffers.of([part[key]])[0]
                others = reads if key in ("in", "send") else writes
                others[:] = [name for name in others if name != part[key]]
    if step["op"] in ("collective", "p2p"):
        step |= {"reads": reads or None, "writes": writes or None}
    return step


def name_buffers(log: Log) -> Log:
    """A copy of the log with named buffers, and without the steps that do not matter or were withdrawn."""
    withdrawn = {step["id"] for step in log.steps if step.get("is_withdrawn")}
    moving = [step for step in log.steps if step["op"] != "kernel" and step.get("id") not in withdrawn]
    regions = {region for step in moving for region in itertools.chain(_reads(step), _writes(step))}
    buffers = _Buffers(regions.union(*(step.pop("queued", ()) for step in log.steps)))
    awaited = {step["id"] for step in moving if step["op"] == "wait"}
    steps: list[Step] = []
    positions = [0]
    for step in log.steps:
        is_idle = step.get("id") in withdrawn or (step["op"] == "record" and step["id"] not in awaited)
        kept = None if is_idle else _rename(step, buffers)
        if kept is not None and not (kept["op"] == "kernel" and steps[-1:] == [kept]):
            steps.append(kept)
        positions.append(len(steps))

    def moved(entries: list[Step]) -> list[Step]:
        return [entry | {"step": positions[entry["step"]]} for entry in entries]

    return replace(log, steps=steps, notes=moved(log.notes), new_groups=moved(log.new_groups))


def given(log: Log) -> set[str]:
    """The buffers that are read before anything that was recorded writes them."""
    names = (
        name
        for step in log.steps
        for part in _parts(step)
        for name in [part.get("in"), part.get("send"), *(part.get("reads") or [])]
    )
    return {name for name in names if name is not None and name.startswith(GIVEN)}
