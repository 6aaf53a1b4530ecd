"""Finds which elements of the model's parameters an optimizer's own tensors stand for.

A master weight or a flat partition is copied into the model after each step, and the tape holds those copies.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .entries import Arrival, Entry, Loss, Operand, Operator
from .views import View


class Span(NamedTuple):
    """Elements of an optimizer's tensor that lie in a row in some other storage or tensor."""

    leaf: int
    leaf_start: int
    start: int
    size: int

    def within(self, view: View, new_start: int) -> "Span | None":
        """The part inside a contiguous view, counted as if that began at `new_start`."""
        first, end = max(self.start, view.offset), min(self.start + self.size, view.end)
        if first >= end:
            return None
        return Span(
            self.leaf, self.leaf_start + first - self.start, new_start + first - view.offset, end - first
        )


def _copies(entry: Entry) -> Iterator[tuple[View | None, View | None, int]]:
    """Each source that an entry copies, with its target and how far into that it goes."""
    if isinstance(entry, Arrival):
        yield from ((each.own, each.view, 0) for each in entry.outputs if len(each.route) == 1)
    elif isinstance(entry, Operator) and entry.name == "cat" and not any(entry.args[1:]):
        offset = 0
        for operand in entry.args[0]:
            yield operand.view, entry.writes[0], offset
            offset += operand.shape.numel()
    elif isinstance(entry, Operator) and entry.name in ("copy_", "_foreach_copy_", "_to_copy", "clone"):
        given = entry.args[1 if entry.changed else 0]
        sources = [given] if isinstance(given, Operand) else given if isinstance(given, list) else []
        yield from ((source.view, target, 0) for source, target in zip(sources, entry.writes, strict=False))


class Copies:
    def __init__(self, leaves: Mapping[int, View], entries: Sequence[Entry]) -> None:
        self._spans: dict[int, list[Span]] = defaultdict(list)
        for leaf, view in leaves.items():
            if view.is_contiguous():
                self._spans[view.block].append(Span(leaf, 0, view.offset, view.size))
        for entry in entries:
            if isinstance(entry, Loss):
                break
            for source, target, offset in _copies(entry):
                if source and target and source.is_contiguous() and target.is_contiguous():
                    copied = self.inside(source, target.offset + offset)
                    known = self._spans[target.block]
                    known += [span for span in copied if span not in known]

    def inside(self, view: View, new_start: int = 0) -> list[Span]:
        """The spans that a contiguous view holds, counted from its start."""
        return list(filter(None, (span.within(view, new_start) for span in self._spans.get(view.block, ()))))
