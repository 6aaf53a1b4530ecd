"""Runs a script's ranks, once or in two layouts, and turns what they report into programs."""

import functools
import gc
import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
import torch._dynamo  # Every optimizer imports it, and it must see the real torch.cuda.

from ..._errors import must_fit
from ..cuda import attention
from ..document import program_of
from ..gradients import against
from ..gradients.examiner import Mode
from ..gradients.inquiry import examine
from ..gradients.verdict import Verdict, undecided
from ..patches import Patches
from ..rank import StandIns
from ..recorder import Log, Recorder
from .hub import Hub
from .link import Link
from .messages import End
from .preload import preload
from .processes import Overrun, Processes
from .request import Layout, Recording, Request
from .script import stay_in_this_process
from .worker import work

Start = Callable[[int], None]


class Run(NamedTuple):
    logs: list[Log]
    verdict: Verdict
    stopped_after: int = 0


def _alone(processes: Processes, start: Start, size: int) -> Run:
    """Runs as many ranks at a time as there are cores."""
    ends: dict[int, End] = {}
    waiting = iter(range(size))
    for _, rank in zip(range(os.cpu_count() or 1), waiting, strict=False):
        start(rank)
    while len(ends) < size:
        rank, end = processes.receive()
        ends[rank] = end
        processes.end(rank)
        processes.status = f"{len(ends)} done"
        if (following := next(waiting, None)) is not None:
            start(following)
    verdict = Verdict()
    if any(end.training.has_optimizer for end in ends.values()):
        verdict = undecided(
            "no hang or race was found, but the optimizer's gradients were not checked",
            hint="leave out --alone, with fewer ranks or a smaller model if need be",
        )
    return Run([ends[rank].log for rank in range(size)], verdict)


def _together(processes: Processes, start: Start, size: int) -> Run:
    for rank in range(size):
        start(rank)
    hub = Hub(processes, size)
    hub.run()
    ends = [hub.ends[rank] for rank in range(size)]
    if hub.has_doubts():
        verdict = Verdict(has_run=False)
    elif hub.was_stuck:
        verdict = undecided("the ranks could not all go on, so the script did not reach its end")
        verdict.has_run = False
    else:
        verdict = examine(processes, [end.training for end in ends])
    return Run([end.log for end in ends], verdict, hub.stopped_after)


class Driver:
    """Its process keeps the stand-ins to its end. The ranks inherit them, and the frameworks."""

    def __init__(self, request: Request, caller: Connection) -> None:
        self._request = request
        self._caller = caller
        torch.set_num_threads(1)
        torch._dynamo.config.disable = True
        recorder, patches = Recorder(0, request.layout.nproc), Patches()
        recorder.is_muted = True
        self._stand_ins = StandIns(recorder, patches)
        self._stand_ins.devices.enter_new_threads(patches)
        stay_in_this_process(recorder, patches)
        with must_fit("PyTorch"):
            attention.install(patches)
        if request.is_module:
            sys.path[0] = os.getcwd()
        elif isinstance(request.code, str):
            sys.path[0] = os.path.dirname(os.path.abspath(request.code))
            with self._stand_ins.watching():
                preload(request.code)

    def record(self) -> Recording:
        request = self._request
        if request.against is None:
            return Recording(self._program(request.layout, self._run(request.layout, Mode.PLAIN)))
        for mode in (Mode.OWN_WEIGHTS, Mode.DRAWN_WEIGHTS):
            ours = self._run(request.layout, mode)
            if not ours.verdict.has_run:
                return Recording(self._program(request.layout, ours))
            theirs = self._run(request.against, mode, "the other run: ")
            verdict = against.compare(ours.verdict, theirs.verdict)
            if mode is Mode.OWN_WEIGHTS:
                first = ours, theirs, verdict
            if not verdict.has_other_weights:
                break
        else:
            ours, theirs, verdict = first  # Drawing has not helped, and may have misled.
        program = self._program(request.layout, ours._replace(verdict=verdict))
        return Recording(program, self._program(request.against, theirs))

    def _run(self, layout: Layout, mode: Mode, title: str = "") -> Run:
        request = self._request
        title += f"{layout.nproc} ranks" if layout.nproc > 1 else "1 rank"
        gc.freeze()  # A collection in a rank would otherwise copy every page that holds an object.
        try:
            with Processes(self._caller, request.timeout, request.memory_gib, title) as processes:

                def start(rank: int) -> None:
                    body: Callable[[Link], None] = functools.partial(
                        work, self._stand_ins, request, layout, mode, rank
                    )
                    processes.start(rank, body)

                return (_alone if request.alone else _together)(processes, start, layout.nproc)
        except Overrun as overrun:
            note = {
                "rule": "undecided",
                "message": str(overrun),
                "hint": overrun.hint,
                "at": request.site,
                "step": 0,
            }
            return Run([Log(notes=[note]), *(Log() for _ in range(1, layout.nproc))], Verdict(has_run=False))

    def _program(self, layout: Layout, run: Run) -> dict[str, Any]:
        request, values = self._request, run.verdict.as_json()
        is_idle = not any(log.comms or log.notes for log in run.logs)
        if is_idle and (layout.nproc > 1 or not (values["checked"] or values["findings"])):
            message = "the script never calls init_process_group, so nothing is recorded"
            values["findings"] = [{"rule": "undecided", "message": message, "at": None}]
        for finding in values["findings"]:
            finding["at"] = finding["at"] or request.site
        source = {
            "framework": "torch",
            "version": torch.__version__,
            "command": [request.site, *map(str, layout.args)],
            "values": "made up" if request.alone else "real",
        }
        return program_of(run.logs, source, values=values | {"stopped_after": run.stopped_after})
