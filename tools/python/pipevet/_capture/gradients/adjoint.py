"""Walks one rank's tape backwards, and carries the derivative of all ranks' losses along.

The derivative of a call is its transpose: what an output is owed goes back along its route.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ..transport import Source
from .entries import Arrival, Departure, Entry, Loss, Meeting, Operand, Operator, Start
from .replay import CannotDifferentiate, pull_back
from .views import Shadow


class Owe(NamedTuple):
    """Hands the derivative by a call's outputs to the ranks whose inputs they came from, with no answer."""

    meeting: Meeting
    parts: Sequence[tuple[Source, torch.Tensor]]


class Collect(NamedTuple):
    """Asks for the derivative by a call's inputs. The answer has it for each input's index."""

    meeting: Meeting
    seat: int


class Flow(NamedTuple):
    """These ranks work on one loss: its derivative passes between them."""

    ranks: tuple[int, ...]
    is_message: bool


def meetings_on(entries: Sequence[Entry]) -> list[Meeting]:
    """The calls for which a walk of these entries sends an Owe."""
    return [entry.meeting for entry in entries if isinstance(entry, Arrival) and _is_followed(entry)]


def _is_followed(arrival: Arrival) -> bool:
    return any(output.route for output in arrival.outputs)


class Walk:
    """With `obeys_detach`, the derivative stops where the user's code detaches a tensor and computes on."""

    def __init__(
        self, send: Callable[[Owe], None], ask: Callable[[Collect], Any], obeys_detach: bool
    ) -> None:
        self.derivatives: dict[tuple[int, int], torch.Tensor | None] = {}  # By a Start's leaf and steps.
        self.flows: set[Flow] = set()
        self.detaches: dict[
            str, float
        ] = {}  # The site of each detach that the derivative reaches, and its size.
        self.failure: CannotDifferentiate | None = None
        self._send = send
        self._ask = ask
        self._obeys_detach = obeys_detach
        self._adjoints = Shadow()

    def run(self, entries: Sequence[Entry]) -> None:
        for entry in reversed(entries):
            if isinstance(entry, Operator):
                self._operator(entry)
            elif isinstance(entry, Arrival):
                self._arrival(entry)
            elif isinstance(entry, Departure):
                for index, value in self._ask(Collect(entry.meeting, entry.seat)).items():
                    if (view := entry.inputs[index]) is not None:
                        self._adjoints.add(view, value)
            elif isinstance(entry, Loss):
                self._adjoints.add(entry.view, entry.weight)
            elif isinstance(entry, Start):
                self.derivatives.setdefault((entry.leaf, entry.steps), self._adjoints.take(entry.view))

    def _is_wanted(self, operand: Operand) -> bool:
        return not (self._obeys_detach and operand.detached_at)

    def _operator(self, entry: Operator) -> None:
        seeds = [
            view and self._adjoints.take(view, is_new=index >= entry.changed)
            for index, view in enumerate(entry.writes)
        ]
        if self.failure is not None or all(seed is None for seed in seeds):
            return
        try:
            gradients = pull_back(entry, seeds, self._is_wanted)
        except CannotDifferentiate as failure:
            self.failure = failure  # The walk goes on, because other ranks wait for its answers.
            return
        detached = {each.view: each.detached_at for each in entry.operands() if each.detached_at}
        for view, gradient in gradients:
            self._adjoints.add(view, gradient)
            if view in detached:
                site = detached[view]
                self.detaches[site] = max(self.detaches.get(site, 0), float(gradient.norm()))

    def _arrival(self, entry: Arrival) -> None:
        parts = []
        for output in entry.outputs:
            value = self._adjoints.take(output.view)
            if value is None or not output.route:
                continue
            value = value.flatten() * entry.reduction.factor
            if len(output.route) > 1 and entry.reduction.name not in ("sum", "max", "min"):
                self.failure = CannotDifferentiate(f"{entry.name} cannot be differentiated", entry.site)
            for term, source in enumerate(output.route):
                parts.append((source, value if output.winners is None else value * (output.winners == term)))
            # A sum of the ranks' losses does not make them parts of one model.
            if len(value) > 1:
                self.flows.add(Flow(tuple(entry.ranks), entry.name == "recv"))
        if _is_followed(entry):
            self._send(Owe(entry.meeting, parts))
