"""Records what every operator reads and writes, and spreads the mark of a made-up value."""

from contextlib import ExitStack
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from . import sites
from .cuda import host
from .memory import in_backward
from .numbers import escapes
from .operation import Operation
from .recorder import Recorder

_ALLOCATORS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_BOOKKEEPING = {
    "_unsafe_view",
    "set_",
    "resize_",
    "resize_storage_bytes_",
    "is_same_size",
    "is_pinned",
    "_has_compatible_shallow_copy_type",
    "_wrap_tensor_autograd",
}
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")
_UNRECORDED = _ALLOCATORS | _BOOKKEEPING
_COPIES = {"clone", "_to_copy", "copy_"}
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


def _fails_for_any_values(operation: Operation) -> bool:
    """Whether an operator refuses its arguments' shapes or types, whatever values they hold."""
    given = operation.args, operation.kwargs
    args, kwargs = pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), given)
    try:
        operation.func(*args, **kwargs)
    except Exception as error:
        return not isinstance(error, NotImplementedError)
    return False


class Accesses(TorchDispatchMode):
    """Sees every operator, and records it as a kernel with the regions that it reads and writes."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Importing dynamo takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None:
            return func(*args, **kwargs)  # PyTorch is only working out a shape.
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # A DTensor, say, comes back as operators on plain tensors.
        if func.namespace == "c10d":
            self._recorder.stop(f"the call {name.strip('_')} is not recorded")
        with torch._C.DisableTorchFunction():
            if func.is_view or torch.Tag.inplace_view in func.tags or name in _UNRECORDED:
                return func(*args, **kwargs)
            if name in _PRODUCTS and func._overloadname in ("dtype", "dtype_out"):
                return self._widened(func.overloadpacket, *args, **kwargs)
            operation = Operation(func, args, kwargs)
            if operation.is_meta or func.namespace in ("profiler", "prim"):
                return func(*args, **kwargs)
            return self._run(operation) if func.namespace == "aten" else self._look_inside(operation)

    def _widened(self, product: Any, *args: Any, **kwargs: Any) -> Any:
        """A matrix product with an `out_dtype`, which has no kernel for the CPU."""
        *operands, dtype = args
        with self:
            return product(*(operand.to(dtype) for operand in operands), **kwargs)

    def _look_inside(self, operation: Operation) -> Any:
        """Runs a library's operator, such as a functional collective, so that those in it are seen."""
        recorder = self._recorder
        before = recorder.operations
        with self:
            result = operation.func.redispatch(_CPU, *operation.args, **operation.kwargs)
        if recorder.operations == before and "c10d" not in operation.func.namespace:
            operation.returned(result)
            self._record(operation)
            for watcher in recorder.watchers:
                with watcher.watch(operation):
                    pass
        return result

    def _run(self, operation: Operation) -> Any:
        recorder, memory = self._recorder, self._recorder.memory
        recorder.operations += 1
        recorder.transport.touch(operation.reads + operation.changes)
        operation.site = sites.here()
        with ExitStack() as watching:
            for watcher in recorder.watchers:
                watching.enter_context(watcher.watch(operation))
            try:
                result = operation.run()
            except Exception:
                source = next(filter(None, map(memory.made_up_at, operation.reads)), None)
                if source is not None and not _fails_for_any_values(operation):
                    escapes(recorder, source, f"an operand that {operation.name} refuses")
                raise
        self._record(operation)
        return result

    def _record(self, operation: Operation) -> None:
        recorder, memory = self._recorder, self._recorder.memory
        reads, writes = operation.reads, operation.writes
        source = next(filter(None, map(memory.made_up_at, reads)), None)
        copies = (
            recorder.has_stand_in_model
            and operation.name in _COPIES
            and len(reads) == 1
            and reads[0].shape == writes[0].shape
        )
        # In a pipeline's backward, autograd's own work belongs to the pass.
        if not recorder.is_muted and not (recorder.has_stand_in_model and in_backward()):
            host.add_kernel(recorder, operation, [] if copies else writes)
            self._judge(operation, source)
        for tensor in writes:
            memory.fill(tensor, source)
        if copies:
            memory.stand_for(writes[0], reads[0])

    def _judge(self, operation: Operation, source: str | None) -> None:
        """Records the host's wait for an operator that hands it a value, or a tensor whose size is one.

        If that value is made up, what follows is put in doubt.
        """
        recorder, name, tags = self._recorder, operation.name, operation.func.tags
        if torch.Tag.data_dependent_output in tags:
            what = "a branch or a number"
        elif torch.Tag.dynamic_output_shape in tags:
            what = f"the size of the result of {name}"
            if name in ("index", "masked_select"):
                masks = [
                    tensor for tensor in operation.reads[1:] if tensor.dtype in (torch.bool, torch.uint8)
                ]
                if not masks:
                    return
                source = next(filter(None, map(recorder.memory.made_up_at, masks)), None)
        else:
            return
        host.await_values(recorder, operation.reads)
        if source is not None:
            escapes(recorder, source, what)
