"""Traces a gradient back along its rank's tape, to the reductions and scalings that it has been through."""

from collections.abc import Iterator, Sequence

import torch

from .entries import Arrival, Entry, Operand, Operator
from .replay import CannotDifferentiate, pull_back
from .summary import Suspect
from .views import Shadow, View

_MOVES = {"cat", "stack", "split_with_sizes_copy"}


def _scaling(entry: Operator) -> float | None:
    """The number that an operator multiplies by, if that is all it does."""
    name = entry.name.removeprefix("_foreach").strip("_")
    by = entry.args[1] if name in ("mul", "div") else None
    if isinstance(by, Operand) and by.value is not None and by.value.numel() == 1 and by.view is None:
        by = by.value.item()
    if not isinstance(by, int | float) or by in (0, 1):
        return None
    return float(by if name == "mul" else 1 / by)


def _operands_of(entry: Operator, write: int) -> list[Operand]:
    if not entry.name.startswith("_foreach"):
        return entry.operands()
    return [each[write] for each in entry.args if isinstance(each, list) and isinstance(each[write], Operand)]


class _Trace:
    def __init__(self, view: View, marks: torch.Tensor) -> None:
        self._marks = Shadow()
        self._marks.add(view, marks)
        self._is_direct = True  # So far, each element has come from one element.

    def operator(self, entry: Operator) -> Iterator[Suspect]:
        marks = [view and self._marks.take(view) for view in entry.writes]
        if all(mark is None for mark in marks):
            return
        if (factor := _scaling(entry)) is not None:
            yield Suspect(
                entry.site, entry.site, entry.name.removeprefix("_foreach").strip("_"), factor=factor
            )
        if entry.name in _MOVES:
            try:
                for view, mark in pull_back(entry, marks, lambda operand: True):
                    self._marks.add(view, mark)
                return
            except CannotDifferentiate:
                pass
        for write, mark in enumerate(marks):
            for operand in _operands_of(entry, write) if mark is not None else ():
                self._pass_on(operand.view, mark, entry)

    def _pass_on(self, view: View | None, mark: torch.Tensor, entry: Operator) -> None:
        # A single number, such as the clipping norm, depends on every gradient.
        if view is None or (view.size == 1 and mark.numel() > 1):
            return
        is_elementwise = (
            torch.Tag.pointwise in entry.func.tags or "copy" in entry.name or "foreach" in entry.name
        )
        if view.size == mark.numel() and is_elementwise:
            self._marks.add(view, mark != 0)
        else:
            self._is_direct = self._is_direct and entry.name == "_chunk_cat"
            self._marks.add(view, torch.ones(view.shape))

    def arrival(self, entry: Arrival) -> Iterator[Suspect]:
        for output in entry.outputs:
            mark = self._marks.take(output.view)
            if mark is None:
                continue
            if output.own is not None:
                self._marks.add(output.own, mark)
            marked = mark.flatten() != 0
            equal = (
                0
                if output.equal is None or len(output.equal) != len(marked)
                else int(output.equal[marked].sum())
            )
            # Some terms are equal by chance, and those that are 0 do not count.
            is_repeated = equal > 0.1 * int(marked.sum()) and (self._is_direct or equal > 2)
            if len(output.route) > 1 and (is_repeated or self._is_direct):
                yield Suspect(entry.inner_site, entry.site, entry.name, tuple(entry.ranks), is_repeated)


def suspects_of(entries: Sequence[Entry], gradient: View, start: int, size: int) -> list[Suspect]:
    """For the elements from `start` on of a gradient, the latest first."""
    marks = torch.zeros(gradient.size)
    marks[start : start + size] = 1
    trace = _Trace(gradient, marks)
    found: list[Suspect] = []
    for entry in reversed(entries):
        if isinstance(entry, Operator):
            found += trace.operator(entry)
        elif isinstance(entry, Arrival):
            found += trace.arrival(entry)
    return list(dict.fromkeys(found))
