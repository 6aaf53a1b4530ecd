"""What a call moves between ranks, and the transport that makes those values up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor

from . import sites
from .memory import has_memory, unseen

if TYPE_CHECKING:
    from .recorder import Recorder


class Source(NamedTuple):
    """One input of one party to a call."""

    seat: int  # The party's rank in its group. For a message, the sender has 0 and the receiver 1.
    input: int


class Reduction(NamedTuple):
    name: str = "sum"
    factor: float = 1  # What the result is multiplied by, as for an average.


@dataclass(eq=False)
class Call:
    """One rank's side of a collective or of a single message.

    Output i is the reduction of the inputs that `routes[i]` lists, or a copy if it lists one.
    """

    name: str  # Such as "all_reduce(sum)" or "send".
    channel: str  # The calls of all parties on one channel pair by their order.
    ranks: Sequence[int]  # The rank in each seat.
    seat: int
    inputs: Sequence[Tensor] = ()
    outputs: Sequence[Tensor] = ()
    routes: Sequence[Sequence[Source]] = ()
    reduction: Reduction = field(default_factory=Reduction)
    # The recorded step, and for a message its entry in that step's `ops`.
    step: dict[str, Any] = field(default_factory=dict)
    message: dict[str, Any] | None = None


class Transport:
    """Supplies the values that calls receive. This one makes them up, so that a rank can run alone."""

    def __init__(self, recorder: "Recorder") -> None:
        self.recorder = recorder

    def post(self, call: Call) -> None:
        """Starts a call, which reads its inputs now."""
        self.make_up(call)

    def wait(self, call: Call) -> None:
        """The current stream waits for a call."""

    def touch(self, tensors: Sequence[Tensor]) -> None:
        """An operator is about to use these tensors."""

    def finish(self, stream: str | None) -> None:
        """The host waits for all the work on a stream, or for None on the whole device."""

    def ask_store(self, method: str, *args: Any) -> Any:
        """Calls a method of the Store that all ranks share."""
        if method != "set":
            self.recorder.stop("what ranks exchange through a Store is not recorded")

    def make_up(self, call: Call, site: str | None = None) -> None:
        """Fills a call's outputs, and marks them as made up at a site, by default the present one."""
        recorder = self.recorder
        for index, output in enumerate(filter(has_memory, call.outputs)):
            if not (output.untyped_storage().resizable() or output.is_shared()):
                recorder.doubt("a tensor is received in the memory of an array, whose reads are not recorded")
            own = call.inputs[min(index, len(call.inputs) - 1)] if call.inputs else None
            is_true = own is not None and len(call.ranks) == 1
            source = recorder.memory.made_up_at(own) if is_true else site or sites.here()
            with unseen():
                if own is None and recorder.foresee(output):
                    source = None
                # What a broadcast replaces is the best guess at what it brings.
                elif call.name != "broadcast" or sites.inside("broadcast_object_list"):
                    _guess(output, own)
            recorder.memory.fill(output, source)


def _guess(output: Tensor, own: Tensor | None) -> None:
    """Takes peers to hold what this rank does, or else ones, which serve as a size, an index or a divisor."""
    if own is None or own.numel() == 0 or output.numel() % own.numel() != 0:
        output.data.fill_(1)
    elif own is not output:
        output.data.copy_(own.data.flatten().repeat(output.numel() // own.numel()).view(output.shape))
