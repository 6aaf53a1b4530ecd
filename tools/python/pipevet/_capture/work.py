"""What an asynchronous call returns."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from .memory import in_backward
from .recorder import Recorder, Step
from .transport import Call


class Work(distributed.Work):
    """One recorded launch, with the calls in it."""

    def __init__(self, recorder: Recorder, step: Step, results: Sequence[Tensor]) -> None:
        super().__init__()
        self.step = step
        self.calls: list[Call] = []
        self._recorder = recorder
        self._results = list(results)
        recorder.unwaited[id(self)] = self  # C++ holds a Work that Python made only weakly.

    def wait(self, timeout: object = None) -> bool:
        recorder = self._recorder
        recorder.wait(self.step["id"])
        recorder.unwaited.pop(id(self), None)
        for call in self.calls:
            recorder.transport.wait(call)
        return True

    synchronize = block_current_stream = wait

    def is_completed(self) -> bool:
        recorder = self._recorder
        recorder.doubt(
            "the code asks whether a call has completed, which depends on timing", hint="call wait()"
        )
        recorder.hold_host(self.step["id"], str(self.step["id"]))
        return True

    def result(self) -> list[Tensor]:
        return self._results

    def get_future(self) -> "Future":
        return Future(self._recorder, self.wait, self._results)


class Future(torch.futures.Future):
    """A future that has its result from the start. `awaited` makes the current stream wait for it."""

    def __init__(self, recorder: Recorder, awaited: Callable[[], object], result: Any) -> None:
        super().__init__()
        self._recorder = recorder
        self._awaited = awaited
        # DistributedDataParallel waits for those of its backward in C++, where that cannot be seen.
        self._is_ddps = recorder.has_ddp and in_backward()
        if self._is_ddps:
            awaited()
        self.set_result(result)

    def wait(self) -> Any:
        self._awaited()
        return super().wait()

    def then(self, callback: Callable[["Future"], Any]) -> "Future":
        """A callback has a stream of its own, which waits for the call."""
        recorder, stream = self._recorder, self._recorder.stream
        recorder.stream = stream if self._is_ddps else "callbacks"
        try:
            self.wait()
            result = callback(self)
            event = recorder.event()
            return Future(recorder, lambda: recorder.wait(event), result)
        finally:
            recorder.stream = stream
