"""What an asynchronous call returns."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from .recorder import Recorder


class Work(distributed.Work):
    def __init__(self, recorder: Recorder, request: str | None, results: Sequence[Tensor]) -> None:
        super().__init__()
        self._recorder = recorder
        self._request = request
        self._results = list(results)

    def wait(self, timeout: object = None) -> bool:
        self._recorder.wait(self._request)
        return True

    synchronize = block_current_stream = wait

    def is_completed(self) -> bool:
        self._recorder.doubt(
            "the code asks whether a call has completed, which depends on timing", hint="call wait()"
        )
        self._recorder.hold_host(self._request, str(self._request))
        return True

    def result(self) -> list[Tensor]:
        return self._results

    def get_future(self) -> "Future":
        return Future(self._recorder, self._request, self._results)


class Future(torch.futures.Future):
    def __init__(self, recorder: Recorder, request: str | None, result: Any) -> None:
        super().__init__()
        self._recorder = recorder
        self._request = request
        # DistributedDataParallel waits for those of its backward in C++, where that cannot be seen.
        self._is_ddps = recorder.has_ddp and torch._C._current_graph_task_id() != -1
        if self._is_ddps:
            recorder.wait(request)
        self.set_result(result)

    def wait(self) -> Any:
        self._recorder.wait(self._request)
        return super().wait()

    def then(self, callback: Callable[["Future"], Any]) -> "Future":
        """A callback has a stream of its own, which waits for the call."""
        recorder, stream = self._recorder, self._recorder.stream
        recorder.stream = stream if self._is_ddps else "callbacks"
        try:
            self.wait()
            result = callback(self)
            return Future(recorder, recorder.event(), result)
        finally:
            recorder.stream = stream
