"""What the host does itself: its work on pinned memory, and its waits for the GPU."""

from collections.abc import Sequence

import torch

from ..operation import Operation
from ..recorder import Recorder
from .places import PINNED, is_gpu, is_host


def _add(recorder: Recorder, name: str, on_host: bool, **fields: object) -> None:
    if not on_host:
        recorder.add("kernel", name=name, **fields)
        return
    # The host has done its work before it issues anything more.
    stream, recorder.stream = recorder.stream, "host"
    recorder.add("kernel", name=name, **fields)
    recorder.hold_host(recorder.event(), "host")
    recorder.stream = stream


def add_kernel(recorder: Recorder, operation: Operation, writes: Sequence[torch.Tensor]) -> None:
    """Records an operator on the current stream, or on the host's own if it works on pinned memory."""
    region, tensors = recorder.memory.region, [*operation.reads, *writes]
    places = [recorder.places.of(tensor) for tensor in tensors]
    fields: dict[str, object] = {
        "reads": list(map(region, operation.reads)),
        "writes": list(map(region, writes)),
        "at": operation.site,
    }
    crosses = (
        operation.name in ("copy_", "_to_copy") and any(map(is_host, places)) and any(map(is_gpu, places))
    )
    is_queued = operation.kwargs.get("non_blocking") or (crosses and operation.args[2:] == (True,))
    if crosses and is_queued:
        fields["queued"] = [
            region(each) for each, place in zip(tensors, places, strict=True) if place == PINNED
        ]
    _add(recorder, operation.name, PINNED in places and all(map(is_host, places)), **fields)
    if crosses and not is_queued:
        recorder.finish_stream()


def await_values(recorder: Recorder, tensors: Sequence[torch.Tensor]) -> None:
    """The host reads these tensors, for which it waits unless they are in its own memory."""
    places, memory = recorder.places, recorder.memory
    if any(not is_host(places.of(tensor)) or memory.made_up_at(tensor) for tensor in tensors):
        recorder.finish_stream()


def add_read(recorder: Recorder, name: str, tensor: torch.Tensor) -> None:
    """Records a method that hands a tensor's values to Python without an operator."""
    if not recorder.is_own_thread():
        return
    recorder.transport.touch([tensor])
    is_pinned = recorder.places.of(tensor) == PINNED
    # An array only shares the memory. Megatron makes one while the copy is queued, and reads it after a wait.
    if not (is_pinned and name == "numpy"):
        _add(recorder, name, is_pinned, reads=[recorder.memory.region(tensor)], writes=[])
    await_values(recorder, [tensor])
