"""A process group that records its calls, and leaves their values to the transport."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from torch import Tensor, distributed

from .cuda import mixing
from .memory import unseen
from .origins import Origins
from .recorder import Recorder, Step
from .transport import Call, Reduction, Source
from .work import Work

Tensors = Sequence[Tensor]
Routes = Sequence[Sequence[Source]]


def _type_of(tensor: Tensor) -> Step:
    if tensor.is_sparse:
        return {"dtype": str(tensor.dtype).removeprefix("torch.")}
    strides = {} if tensor.is_contiguous() else {"strides": list(tensor.stride())}
    # A scalar is recorded as one element, which is what PyTorch's own handshake receives it into.
    return {"shape": list(tensor.shape) or [1], "dtype": str(tensor.dtype).removeprefix("torch."), **strides}


def _total(tensors: Tensors) -> Step:
    if len(tensors) == 1:
        return _type_of(tensors[0])
    return {"shape": [sum(tensor.numel() for tensor in tensors)], "dtype": _type_of(tensors[0])["dtype"]}


def _cut(wholes: Tensors, sizes: Sequence[Sequence[int]]) -> list[Tensor]:
    """Flat views of the parts of each tensor, which have these numbers of elements."""
    if not all(whole.is_contiguous() for whole in wholes):
        raise ValueError("Tensors must be contiguous")
    with unseen():
        return [
            part for whole, own in zip(wholes, sizes, strict=True) for part in whole.data.view(-1).split(own)
        ]


class Group(distributed.ProcessGroup):
    """A process group that records each call as a step.

    The methods have ProcessGroup's names. A method that is not here finds no back end, and raises.
    """

    def __init__(
        self, recorder: Recorder, origins: Origins, members: list[int], name: str, backend: str
    ) -> None:
        super().__init__(members.index(recorder.rank), len(members))
        self.comm = name
        self.members = members
        self.backend = backend
        self.registered_as = ""
        self._recorder = recorder
        self._origins = origins
        self._collectives = 0
        self._batch: Work | None = None
        self._is_batching = False
        self._last_work: Work | None = None

    def getBackendName(self) -> str:
        return self.backend

    def getGroupName(self) -> str:
        return self.registered_as

    def _get_backend(self, device: object) -> SimpleNamespace:
        """What torch.distributed.pipelining asks of a back end before it makes a group for each edge."""
        return SimpleNamespace(supports_splitting=True, options=SimpleNamespace(_timeout=None))

    group_name = property(getGroupName)
    group_desc = property(lambda self: self.comm)

    def _post(self, work: Work, call: Call) -> Work:
        recorder = self._recorder
        recorder.log.comms[self.comm] = self.members
        with unseen():
            if self.backend.startswith("nccl"):
                mixing.check_call(recorder, call)
            recorder.transport.post(call)
        work.calls.append(call)
        self._last_work = work
        return work

    # Point to point.

    @contextmanager
    def batching(self) -> Iterator[None]:
        self._start_coalescing(None)
        try:
            yield
        finally:
            self._is_batching, self._batch = False, None

    def _start_coalescing(self, device: object) -> None:
        self._is_batching, self._batch = True, None

    def _end_coalescing(self, device: object) -> Work | None:
        self._is_batching, self._batch = False, None
        return self._last_work

    def _p2p(self, direction: str, tensor: Tensor, peer: int, tag: int) -> Work:
        recorder = self._recorder
        if not 0 <= peer < len(self.members):
            raise ValueError(f"there is no rank {peer} in a group of {len(self.members)}")
        recorder.log.p2p_backends.add(self.backend)
        if tag != 0 and not self.backend.startswith("nccl"):
            recorder.doubt("gloo pairs messages by their tags, and pipevet by order alone, as NCCL does")
        work = self._batch or Work(
            recorder,
            recorder.issue("p2p", comm=self.comm, batched=self._is_batching, ops=[], **self._origins.site()),
            [tensor],
        )
        self._batch = work if self._is_batching else None
        message = {direction: recorder.memory.region(tensor), "peer": self.members[peer], **_type_of(tensor)}
        work.step["ops"].append(message)

        seat = int(direction == "recv")
        ranks = [recorder.rank, self.members[peer]][:: -1 if seat else 1]
        call = Call(direction, f"{self.comm} {ranks}", ranks, seat, step=work.step, message=message)
        if direction == "send":
            call.inputs = [tensor]
        else:
            call.outputs, call.routes = [tensor], [[Source(0, 0)]]
        return self._post(work, call)

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._p2p("send", tensors[0], peer, tag)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._p2p("recv", tensors[0], peer, tag)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        self._recorder.stop(
            "a receive from any source is not recorded, and NCCL has none", hint="give it a `src`"
        )

    # Collectives.

    def _call(self, name: str, inputs: Tensors = (), outputs: Tensors = (), routes: Routes = ()) -> Call:
        return Call(name, self.comm, self.members, self.rank(), inputs, outputs, routes)

    def _reducing(self, name: str, options: Any, inputs: Tensors, outputs: Tensors, routes: Routes) -> Call:
        op = getattr(options, "reduceOp", options) or distributed.ReduceOp.SUM
        how = re.findall(r"[A-Z_]{2,}", str(getattr(op, "op", op)))[-1].lower()
        call = self._call(f"{name}({how})", inputs, outputs, routes)
        if how == "avg":
            call.reduction = Reduction("sum", 1 / len(self.members))
        elif how == "premul_sum":
            call.reduction = Reduction("sum", float(op.__getstate__()[1]))
        else:
            call.reduction = Reduction(how)
        return call

    def _collective(
        self,
        kind: str,
        call: Call,
        reads: Tensors | None = None,
        writes: Tensors | None = None,
        **fields: Any,
    ) -> Work:
        """Records and starts a collective. `reads` and `writes` are the wholes, if the call has parts."""
        recorder = self._recorder
        reads, writes = call.inputs if reads is None else reads, call.outputs if writes is None else writes
        self._collectives += 1
        call.step = recorder.issue(
            "collective",
            comm=self.comm,
            kind=kind,
            call=call.name,
            reads=[recorder.memory.region(tensor) for tensor in reads],
            writes=[recorder.memory.region(tensor) for tensor in writes],
            **fields,
            **self._origins.of_collective(f"collective {self._collectives} on {self.comm}"),
        )
        return self._post(Work(recorder, call.step, writes or reads), call)

    def _of_all(self, index: int) -> list[Source]:
        """The input with this index, of every member."""
        return [Source(seat, index) for seat in range(len(self.members))]

    def _one_from_each(self, *indices: int) -> Routes:
        return [[source] for index in indices for source in self._of_all(index)]

    def _root(self, options: Any) -> int:
        """The rank in the group of a collective's root."""
        seat = int(options if isinstance(options, int) else options.rootRank)
        if not 0 <= seat < len(self.members):
            raise ValueError(f"there is no rank {seat} in a group of {len(self.members)}")
        return seat

    def allreduce(self, tensors: Tensor | Tensors, opts: Any = None) -> Work:
        tensors = [tensors] if isinstance(tensors, Tensor) else tensors
        routes = [self._of_all(index) for index in range(len(tensors))]
        call = self._reducing("all_reduce", opts, tensors, tensors, routes)
        return self._collective("all_reduce", call, **_total(tensors))

    allreduce_coalesced = allreduce

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        root = self._root(opts)
        outputs = tensors if root == self.rank() else []
        call = self._reducing("reduce", opts, tensors, outputs, [self._of_all(0)] * len(outputs))
        return self._collective("all_reduce", call, root=self.members[root], **_total(tensors))

    def broadcast(self, tensors: Tensors, opts: Any) -> Work:
        root = self._root(opts)
        if root == self.rank():
            call = self._call("broadcast", tensors)
        else:
            call = self._call("broadcast", (), tensors, [[Source(root, 0)]])
        return self._collective("broadcast", call, root=self.members[root], **_total(tensors))

    def _parts(self, parts: Tensors, own: Tensor) -> Step:
        """The type that the members of a gather or a scatter must agree on.

        That is the type of one part or, where the parts are uneven, of the whole.
        """
        if len(parts) != len(self.members) or parts[self.rank()].numel() != own.numel():
            raise ValueError(f"the list needs {len(self.members)} tensors, with this rank's of its own size")
        return _type_of(own) if len({part.numel() for part in parts}) == 1 else _total(parts)

    def _even_parts(self, wholes: Tensors, parts: Tensors) -> list[Tensor]:
        """Cuts each whole into a part for every member."""
        for whole, part in zip(wholes, parts, strict=True):
            if whole.numel() != part.numel() * len(self.members) or whole.dtype != part.dtype:
                raise ValueError(f"{_type_of(whole)} is not {len(self.members)} times {_type_of(part)}")
        return _cut(wholes, [[part.numel()] * len(self.members) for part in parts])

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        call = self._call("all_gather", inputs, outputs[0], self._one_from_each(0))
        return self._collective("all_gather", call, **self._parts(outputs[0], inputs[0]))

    def allgather_into_tensor_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        routes = self._one_from_each(*range(len(inputs)))
        call = self._call("all_gather", inputs, self._even_parts(outputs, inputs), routes)
        return self._collective("all_gather", call, writes=outputs, **_total(inputs))

    def _allgather_base(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.allgather_into_tensor_coalesced([output], [tensor])

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work:
        call = self._reducing("reduce_scatter", opts, inputs[0], outputs, [self._of_all(self.rank())])
        return self._collective("reduce_scatter", call, **self._parts(inputs[0], outputs[0]))

    def reduce_scatter_tensor_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        routes = [self._of_all(index * len(self.members) + self.rank()) for index in range(len(inputs))]
        call = self._reducing("reduce_scatter", opts, self._even_parts(inputs, outputs), outputs, routes)
        return self._collective("reduce_scatter", call, reads=inputs, **_total(outputs))

    def _reduce_scatter_base(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_tensor_coalesced([output], [tensor], opts)

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Work:
        root = self._root(opts)
        call = self._call("gather", inputs)
        if root == self.rank():
            call.outputs, call.routes = outputs[0], self._one_from_each(0)
        return self._collective("all_gather", call, root=self.members[root], **_total(inputs))

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any) -> Work:
        parts = self._even_parts([output], [tensor]) if self._root(opts) == self.rank() else []
        return self.gather([parts], [tensor], opts)

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Work:
        root = self._root(opts)
        parts = inputs[0] if root == self.rank() else []
        call = self._call("scatter", parts, outputs, [[Source(root, self.rank())]])
        return self._collective("broadcast", call, root=self.members[root], **_total(outputs))

    def _all_to_all(self, outputs: Tensors, inputs: Tensors, reads: Tensors, writes: Tensors) -> Work:
        if not len(inputs) == len(outputs) == len(self.members):
            raise ValueError(f"an all-to-all needs a part for each of {len(self.members)} ranks")
        by_rank = sorted(range(len(self.members)), key=self.members.__getitem__)
        return self._collective(
            "all_to_all",
            self._call("all_to_all", inputs, outputs, self._one_from_each(self.rank())),
            reads,
            writes,
            dtype=_type_of(inputs[0])["dtype"],
            sends=[inputs[seat].numel() for seat in by_rank],
            expects=[outputs[seat].numel() for seat in by_rank],
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._all_to_all(outputs, inputs, inputs, outputs)

    def alltoall_base(
        self, output: Tensor, tensor: Tensor, expects: list[int], sends: list[int], opts: Any = None
    ) -> Work:
        def parts(whole: Tensor, splits: list[int]) -> list[Tensor]:
            rows = [int(split) for split in splits] or [len(whole) // len(self.members)] * len(self.members)
            if sum(rows) != len(whole):
                raise ValueError(f"the splits {rows} do not add up to the tensor's {len(whole)} rows")
            return _cut([whole], [[row * whole.shape[1:].numel() for row in rows]])

        return self._all_to_all(parts(output, expects), parts(tensor, sends), [tensor], [output])

    def barrier(self, opts: Any = None) -> Work:
        work = self._collective("barrier", self._call("barrier"))
        if not getattr(opts, "asyncOp", False):
            work.wait()
            self._recorder.finish_stream()
        return work

    def monitored_barrier(self, timeout: object = None, wait_all_ranks: bool = False) -> None:
        self.barrier()

    # The names that newer versions call.
    all_gather_single = _allgather_base
    all_gather_single_coalesced = allgather_into_tensor_coalesced
    reduce_scatter_single = _reduce_scatter_base
    reduce_scatter_single_coalesced = reduce_scatter_tensor_coalesced
    all_to_all_single = alltoall_base
