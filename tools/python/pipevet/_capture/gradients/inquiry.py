"""The driver's part in the check of the gradients: it has the ranks differentiate, and judges the result."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import torch

from ..ranks.processes import Processes
from .adjoint import Collect, Owe
from .entries import Meeting
from .findings import Accuser
from .judge import Evidence, State
from .summary import Derivative, Differentiate, Piece, Suspect, Trace, Training
from .verdict import Verdict, listed, undecided


class _Ranks:
    """The ranks, once their scripts have ended."""

    def __init__(self, processes: Processes, trainings: Sequence[Training]) -> None:
        self._processes = processes
        self._trainings = trainings
        self._suspects: dict[tuple[int, Trace], list[Suspect]] = {}

    def differentiate(self, obeys_detach: bool = False) -> list[Derivative]:
        """Passes the derivative of each call from the ranks that received it to those that sent it."""
        processes, size = self._processes, len(self._trainings)
        processes.status = "differentiating"
        processes.restart_clock()
        debtors = Counter(meeting for training in self._trainings for meeting in training.meetings)
        owed: dict[tuple[Meeting, int], dict[int, torch.Tensor]] = defaultdict(dict)
        waiting: dict[Meeting, list[tuple[int, int]]] = defaultdict(list)
        results: dict[int, Derivative] = {}
        for rank in range(size):
            processes.send(rank, Differentiate(obeys_detach))
        while len(results) < size:
            rank, message = processes.receive()
            if isinstance(message, Owe):
                debtors[message.meeting] -= 1
                for (seat, index), value in message.parts:
                    sums = owed[message.meeting, seat]
                    sums[index] = sums[index] + value if index in sums else value
            elif isinstance(message, Collect):
                waiting[message.meeting].append((rank, message.seat))
            else:
                results[rank] = message
                continue
            for creditor, seat in waiting.pop(message.meeting, ()) if debtors[message.meeting] == 0 else ():
                processes.send(creditor, owed.pop((message.meeting, seat), {}))
        return [results[rank] for rank in range(size)]

    def suspects(self, piece: Piece) -> list[Suspect]:
        key = piece.rank, Trace(piece.leaf, piece.leaf_start, len(piece.given))
        if key not in self._suspects:
            self._processes.send(*key)
            self._suspects[key] = self._processes.receive()[1]
        return self._suspects[key]


def _obstacle(trainings: Sequence[Training]) -> Verdict | None:
    """What the ranks have found by themselves, or why there is nothing to differentiate."""
    notes = [note for training in trainings for note in training.notes]
    if notes:
        # The rank on which a NaN arose knows where.
        return Verdict([min(notes, key=lambda note: (note["rule"] == "undecided", not note["details"]))])
    steps = {rank: training.steps for rank, training in enumerate(trainings) if training.has_optimizer}
    site = trainings[min(steps)].site
    if not any(steps.values()):
        message = "an optimizer is made, but takes no step after a backward, so no gradient was checked"
        return undecided(message, site, "let the script train for two steps")
    if len(set(steps.values())) > 1:
        behind = [rank for rank, count in steps.items() if count < max(steps.values())]
        return undecided(f"the optimizer takes fewer steps on rank {listed(behind)} than on others", site)
    if all(training.loss is None for training in trainings):
        return undecided("no backward starts from a loss that depends on the optimizer's tensors", site)
    return None


def examine(processes: Processes, trainings: Sequence[Training]) -> Verdict:
    if not any(training.has_optimizer for training in trainings):
        return Verdict()
    if (obstacle := _obstacle(trainings)) is not None:
        return obstacle
    ranks = _Ranks(processes, trainings)
    derivatives = ranks.differentiate()
    if failures := [each.failure for each in derivatives if each.failure is not None]:
        return Verdict(failures[:1])
    evidence = Evidence(trainings, derivatives, ranks.suspects)
    accuser = Accuser(evidence, ranks.suspects)
    detaches = {site: size for each in derivatives for site, size in each.detaches.items()}
    if detaches and (evidence.weights_in(State.SCALED, State.DIFFERENT) or not evidence.weights):
        obedient = Evidence(trainings, ranks.differentiate(obeys_detach=True), ranks.suspects)
        if obedient.weights and not obedient.weights_in(State.SCALED, State.DIFFERENT):
            accuser.detach_site = max(detaches, key=detaches.__getitem__)
    return accuser.verdict()
