"""Serves the ranks while their scripts run, and decides what happens when none can go on.

The hub is more lenient than any runtime, and judges nothing: the verifier reads hangs and races from the
recording. All that the hub must do is to get a recording that is as long as a real run's.
"""

from collections.abc import Callable
from typing import Any

from .meetings import Meetings
from .messages import End, Halt, Meeting, Need, Pause, Post, Progress, StoreRequest, Wait
from .processes import Processes
from .table import Table

# How many more optimizer steps the ranks may take, for calls that are under way to find their partners.
_SPARE_STEPS = 8


class Hub:
    def __init__(self, processes: Processes, size: int) -> None:
        self.ends: dict[int, End] = {}
        self.stopped_after = 0  # The optimizer steps after which the script was stopped, if it was.
        self.was_stuck = False
        self._processes = processes
        self._size = size
        self._meetings = Meetings()
        self._table = Table()
        self._blocked: dict[int, Wait | Pause | StoreRequest] = {}
        self._spare_steps = 0
        self._steps = 0
        self._unpaired_at_last_pause: frozenset[Meeting] | None = None

    def run(self) -> None:
        """Returns once every rank has ended."""
        while len(self.ends) < self._size:
            if len(self._blocked) + len(self.ends) == self._size:
                self._unblock()
            rank, message = self._processes.receive()
            if isinstance(message, Post):
                self._meetings.post(message)
            elif isinstance(message, Progress):
                self._steps = max(self._steps, message.steps)
            elif isinstance(message, End):
                self.ends[rank] = message
            else:
                self._blocked[rank] = message
            self._serve()
            self._processes.status = f"optimizer steps: {self._steps}, calls: {self._meetings.completed}"

    def has_doubts(self) -> bool:
        """Whether some rank has raised, or could not be followed."""
        return any(end.log.doubted_from() <= len(end.log.steps) for end in self.ends.values())

    def _answer(self, rank: int, answer: object) -> None:
        del self._blocked[rank]
        self._processes.send(rank, answer)

    def _serve(self) -> None:
        """Answers the ranks whose requests can be met. Reads of the store come last, after any write."""
        for rank, request in sorted(self._blocked.items(), key=lambda entry: _is_read(entry[1])):
            if isinstance(request, Wait):
                outputs = self._meetings.take(request.meeting, request.seat)
                if outputs is not None:
                    self._answer(rank, outputs)
            elif isinstance(request, StoreRequest) and (
                not _is_read(request) or self._table.check(request.key)
            ):
                self._answer(rank, getattr(self._table, request.method)(request.key, *request.args))

    def _release(self, chosen: Callable[[Any], bool]) -> bool:
        """Tells the ranks with such a request to go on. Returns whether there are any."""
        ranks = [rank for rank, request in self._blocked.items() if chosen(request)]
        for rank in ranks:
            self._answer(rank, None)
        return bool(ranks)

    def _halt(self, halt: Halt) -> None:
        for rank, request in list(self._blocked.items()):
            if isinstance(request, StoreRequest) and not halt.unpaired and not self.has_doubts():
                self._answer(rank, Halt(doubt=f"the rank waits for the key {request.key[1]!r} of a Store"))
            else:
                self._answer(rank, halt)

    def _unblock(self) -> None:
        """Lets some rank go on, at the least cost to the values, or else ends them all."""
        if self.has_doubts():
            self._halt(Halt(self._meetings.unpaired()))
        elif not (
            self._release(_needs(Need.STREAM))
            or self._stop_or_resume()
            or self._release(_needs(Need.OPERAND))
        ):
            self.was_stuck = True
            has_pause = any(isinstance(request, Pause) for request in self._blocked.values())
            doubt = "the script was stopped while calls still waited for their partners"
            self._halt(Halt(doubt=doubt if has_pause else None))

    def _stop_or_resume(self) -> bool:
        """Deals with the ranks that have taken enough optimizer steps. Returns whether it has."""
        steps = [request.steps for request in self._blocked.values() if isinstance(request, Pause)]
        if not steps:
            return False
        unpaired, earlier = self._meetings.unpaired(), self._unpaired_at_last_pause
        # A call may be for the next step, as a prefetch is. Those of one step ago must have paired by now.
        is_settled = not unpaired or (earlier is not None and earlier.isdisjoint(unpaired))
        if is_settled:
            self.stopped_after = min(steps)
            self._halt(Halt(unpaired))
            return True
        self._unpaired_at_last_pause = unpaired
        self._spare_steps += 1
        return self._spare_steps <= _SPARE_STEPS and self._release(lambda request: isinstance(request, Pause))


def _is_read(request: object) -> bool:
    return isinstance(request, StoreRequest) and request.method == "get"


def _needs(need: Need) -> Callable[[Any], bool]:
    return lambda request: isinstance(request, Wait) and request.need == need
