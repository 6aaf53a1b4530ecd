"""The transport that gets real values from the other ranks, through the hub."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .. import sites
from ..gradients.tape import Tape
from ..memory import Region, has_memory, unseen
from ..recorder import Recorder
from ..transport import Call, Transport
from .link import Link
from .messages import Halt, Meeting, Need, Pause, Post, Progress, StoreRequest, Value, Wait


@dataclass
class _Pending:
    """A call whose outputs have not come."""

    meeting: Meeting
    site: str  # The user's line.
    inner_site: str  # The nearest line outside PyTorch.
    regions: list[Region]  # Those of its outputs. Empty once they are made up.
    stream: str | None = None  # A stream that waits for it.
    is_made_up: bool = False


class Together(Transport):
    """Inputs are read when a call starts. Outputs are written at its wait, or else at their first use."""

    def __init__(self, recorder: Recorder, link: Link, tape: Tape) -> None:
        super().__init__(recorder)
        self._link = link
        self._tape = tape
        self._counts: Counter[tuple[str, int]] = Counter()
        self._pending: dict[Call, _Pending] = {}

    def _is_connected(self) -> bool:
        return self.recorder.is_own_thread() and not self.recorder.has_stopped

    def _ask(self, request: object) -> Any:
        answer = self._link.ask(request)
        if isinstance(answer, Halt):
            self._forget(answer.unpaired)
            if answer.doubt is not None:
                self.recorder.stop(answer.doubt)
            self.recorder.end()
        return answer

    def post(self, call: Call) -> None:
        memory = self.recorder.memory
        if not all(map(has_memory, [*call.inputs, *call.outputs])):
            self.recorder.stop("a call on a sparse tensor is not followed")
        if not self._is_connected():
            self.make_up(call)
            return
        self.touch([*call.inputs, *call.outputs])
        meeting = call.channel, self._counts[call.channel, call.seat]
        self._counts[call.channel, call.seat] += 1
        inputs = [Value(each, self._tape.follows(each), memory.made_up_at(each)) for each in call.inputs]
        outputs = [(each.dtype, each.numel()) for each in call.outputs]
        name = "" if call.message else call.name
        self._link.send(
            Post(meeting, call.seat, len(call.ranks), name, inputs, outputs, call.routes, call.reduction)
        )
        self._tape.add_post(call, meeting)
        regions = list(map(memory.region, call.outputs))
        self._pending[call] = _Pending(meeting, sites.here(), sites.innermost(), regions)

    def wait(self, call: Call) -> None:
        pending = self._pending.get(call)
        if pending is None or pending.stream is not None or not self._is_connected():
            return
        pending.stream = self.recorder.stream
        self._fetch(call, Need.STREAM)

    def touch(self, tensors: Sequence[Tensor]) -> None:
        if not self._pending or not self._is_connected():
            return
        blocks = set(map(self.recorder.memory.block, tensors))
        for call, pending in list(self._pending.items()):
            near = [region for region in pending.regions if region.block in blocks]
            used = map(self.recorder.memory.region, tensors if near else ())
            if any(each.overlaps(region) for each in used for region in near) and not self._fetch(
                call, Need.OPERAND
            ):
                pending.regions, pending.is_made_up = [], True
                self.make_up(call, pending.site)

    def finish(self, stream: str | None) -> None:
        if not self._is_connected():
            return
        for call, pending in list(self._pending.items()):
            # Whether a send blocks its stream depends on the runtime.
            if pending.stream is not None and stream in (None, pending.stream) and call.name != "send":
                self._fetch(call, Need.HOST)

    def ask_store(self, method: str, *args: Any) -> Any:
        if not self._is_connected():
            return super().ask_store(method, *args)
        return self._ask(StoreRequest(method, args[0], args[1:]))

    def report_steps(self, steps: int) -> None:
        self._link.send(Progress(steps))

    def pause(self, steps: int) -> None:
        """Returns only if the rank is to take another optimizer step."""
        if self.recorder.has_stopped:
            self.recorder.end()
        self._ask(Pause(steps))

    def _fetch(self, call: Call, need: Need) -> bool:
        """Waits for a call's outputs, and writes them. Returns False if no rank could go on without them."""
        pending = self._pending[call]
        values = self._ask(Wait(pending.meeting, call.seat, need))
        if values is None:
            return False
        del self._pending[call]
        if not pending.is_made_up:
            with unseen():
                for output, value in zip(call.outputs, values, strict=True):
                    output.data.copy_(value.tensor.view(output.shape))
                    self.recorder.memory.fill(output, value.made_up_at)
                self._tape.add_arrival(call, pending.meeting, values, pending.site, pending.inner_site)
        return True

    def _forget(self, unpaired: frozenset[Meeting]) -> None:
        """Takes calls out of the recording, and waits for the others, as the rest of the script would."""
        recorder = self.recorder
        for work in list(recorder.unwaited.values()):
            recorder.wait(work.step["id"])
        for call, pending in self._pending.items():
            if pending.meeting in unpaired:
                others = [message for message in call.step.get("ops", []) if message is not call.message]
                call.step.update({"ops": others} if others else {"is_withdrawn": True})
