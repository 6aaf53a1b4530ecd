"""Records what a rank computes from its parameters, as reads and writes of storages.

It goes by memory and not by autograd's graph, so the code's own `backward` methods, hooks and reductions play
no part in the derivative. They are what is being tested.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .. import sites
from ..memory import Memory, has_memory, in_backward, local, unseen
from ..operation import Operation
from ..transport import Call
from .entries import Arrival, Departure, Entry, Loss, Meeting, Operand, Operator, Received, Start
from .views import View

if TYPE_CHECKING:
    from ..ranks.messages import Value

# The operators whose derivative does not depend on the values of their operands.
_LINEAR = {
    *("add", "add_", "sub", "sub_", "rsub", "neg", "neg_", "sum", "mean", "_foreach_add", "_foreach_add_"),
    *("clone", "copy_", "_to_copy", "_foreach_copy_", "cat", "stack", "split_with_sizes_copy"),
    "constant_pad_nd",
}
# So are these, if they have only one tensor.
_SCALINGS = {"mul", "mul_", "div", "div_", "_foreach_mul_", "_foreach_div_"}
# A pipeline runs a backward in these to learn its shapes.
_REHEARSALS = ("_initialize_stage", "_initialize_stages", "_initialize_pp_stages")


class FirstUse(NamedTuple):
    """The first operator that reads a tensor."""

    calls: int  # How many calls come before it.
    operators: int  # How many operators do.
    name: str


def _is_real_or_complex(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex()) and tensor.numel() > 0


class Tape:
    def __init__(self, memory: Memory) -> None:
        self.entries: list[Entry] = []
        self.is_on = False
        self.first_uses: dict[tuple[int, int], FirstUse] = {}  # By a view's block and offset.
        self.coarsest = 0.0  # The largest machine epsilon among the tensors on the tape.
        self._memory = memory
        self._followed: set[int] = set()  # The storages that depend on a parameter, or that a backward wrote.
        self._leaves: set[View] = set()
        self._values: dict[int, dict[View, torch.Tensor]] = {}  # Copies of what storages still hold.
        self._detached: WeakIdKeyDictionary = WeakIdKeyDictionary()
        self._swapped: WeakIdKeyDictionary = WeakIdKeyDictionary()
        self._inputs: dict[Call, list[View | None]] = {}
        self._losses: WeakIdKeyDictionary = WeakIdKeyDictionary()
        self._calls = 0
        self._operators = 0

    def view(self, tensor: torch.Tensor) -> View:
        return View.of(tensor, self._memory)

    def follows(self, tensor: torch.Tensor) -> bool:
        return _is_real_or_complex(tensor) and self._memory.block(tensor) in self._followed

    def _followed_view(self, tensor: torch.Tensor) -> View | None:
        return self.view(tensor) if self.follows(tensor) else None

    def _follow(self, tensor: torch.Tensor) -> View | None:
        if not _is_real_or_complex(tensor):
            return None
        self._followed.add(self._memory.block(tensor))
        self.coarsest = max(self.coarsest, torch.finfo(tensor.dtype).eps)
        return self.view(tensor)

    def add_start(self, leaf: int, steps: int, tensor: torch.Tensor) -> None:
        if (view := self._follow(tensor)) is not None:
            self._leaves.add(view)
            self.entries.append(Start(leaf, steps, view))

    def drop_before(self, steps: int) -> None:
        """Forgets what comes before the first Start after that many steps."""
        starts = (i for i, each in enumerate(self.entries) if isinstance(each, Start) and each.steps == steps)
        del self.entries[: next(starts, 0)]
        self._values.clear()

    # Operators.

    def _value(self, tensor: torch.Tensor) -> torch.Tensor:
        view = self.view(tensor)
        # What shares an array's memory can change unseen.
        copies = self._values.setdefault(view.block, {}) if tensor.untyped_storage().resizable() else {}
        if view not in copies or copies[view].dtype != tensor.dtype or tensor.is_conj():
            with unseen():
                copies[view] = tensor.clone()
        return copies[view]

    def _operator(self, operation: Operation, is_opaque: bool) -> Operator:
        reads = set(map(id, operation.reads))
        is_linear = operation.name in _LINEAR or (operation.name in _SCALINGS and _has_one_tensor(operation))
        # What a backward computes is kept only to trace a gradient back to its reductions.
        can_replay = not is_opaque and (is_linear or torch.is_grad_enabled() or not in_backward())

        def recorded(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return list(map(recorded, value))
            if not has_memory(value):
                return None if isinstance(value, torch.Generator) else value
            operand = Operand(None, value.shape, value.dtype, is_conjugate=value.is_conj())
            if id(value) in reads:
                operand.view = self._followed_view(value)
                operand.value = self._value(value) if can_replay and not is_linear else None
            if operand.view is not None:
                use = FirstUse(self._calls, self._operators, operation.name)
                self.first_uses.setdefault((operand.view.block, operand.view.offset), use)
                operand.detached_at = self._detached_at(value)
            return operand

        kwargs = {name: recorded(value) for name, value in operation.kwargs.items()}
        entry = Operator(operation.func, recorded(operation.args), kwargs, operation.site, can_replay)
        if operation.is_random:
            entry.random_state = torch.default_generator.get_state()
        return entry

    def _is_update(self, operation: Operation) -> bool:
        """Whether an operator changes a parameter in place, as a clamp does. Gradients are of the result."""
        if not operation.changes or not all(self.view(each) in self._leaves for each in operation.changes):
            return False
        return "copy" not in operation.name or not any(map(self.follows, operation.reads))

    @contextmanager
    def watch(self, operation: Operation) -> Iterator[None]:
        entry = None
        # A loss scale is a constant, though it is chosen by looking at the gradients.
        may_count = self.is_on and not self._is_update(operation) and operation.name != "_amp_update_scale_"
        if may_count and (in_backward() or any(map(self.follows, operation.reads + operation.changes))):
            entry = self._operator(operation, is_opaque=operation.func.namespace != "aten")
        for tensor in operation.changes:
            self._values.pop(self._memory.block(tensor), None)
        yield
        if entry is not None:
            entry.writes, entry.changed = list(map(self._follow, operation.writes)), len(operation.changes)
            self._operators += 1
            self.entries += [entry] if any(entry.writes) else []

    # What the user's code does to autograd's graph.

    def on_detach(self, tensor: torch.Tensor, detached: torch.Tensor) -> None:
        if self.is_on and tensor.requires_grad and torch.is_grad_enabled() and not in_backward():
            self._detached[local(detached)] = sites.here()

    def _detached_at(self, tensor: torch.Tensor) -> str:
        if not self._detached or tensor.requires_grad:
            return ""
        return str(self._detached.get(tensor if tensor._base is None else tensor._base, ""))

    def on_swap(self, tensor: torch.Tensor) -> None:
        """A loss keeps its place in autograd's graph when its memory is swapped for another."""
        if self.is_on and tensor.grad_fn is not None and tensor.numel() == 1:
            with unseen():
                self._swapped.setdefault(tensor, local(tensor).data)

    def add_losses(self, tensors: Sequence[Any], gradients: Sequence[Any]) -> None:
        """A backward starts from a loss if its first gradient is a constant, and no earlier backward's."""
        if not self.is_on or sites.inside(*_REHEARSALS):
            return
        for tensor, gradient in zip(tensors, gradients, strict=False):
            if not isinstance(tensor, torch.Tensor) or gradient is None or tensor in self._losses:
                continue
            with unseen():
                loss, weight = self._swapped.get(tensor, local(tensor)), local(gradient)
                if self.follows(loss) and not self.follows(weight) and not loss.is_complex():
                    self._losses[tensor] = True
                    weight = weight.double().reshape(loss.shape).clone()
                    self.entries.append(
                        Loss(self.view(loss), weight, float((loss * weight).sum()), sites.here())
                    )

    # Calls.

    def add_post(self, call: Call, meeting: Meeting) -> None:
        self._calls += 1
        if self.is_on:
            inputs = self._inputs[call] = list(map(self._followed_view, call.inputs))
            self.entries += [Departure(meeting, call.seat, inputs)] if any(inputs) else []

    def add_arrival(
        self, call: Call, meeting: Meeting, values: Sequence["Value"], site: str, inner_site: str
    ) -> None:
        inputs, outputs = self._inputs.pop(call, None), []
        for tensor, route, value in zip(call.outputs, call.routes, values, strict=True):
            self._values.pop(self._memory.block(tensor), None)
            # A rank that holds no parameter starts its tape with the first activation that it receives.
            self.is_on = self.is_on or (value.is_followed and not self._followed)
            if self.is_on and (value.is_followed or self.follows(tensor)) and (view := self._follow(tensor)):
                own = next((inputs[index] for seat, index in route if seat == call.seat and inputs), None)
                outputs.append(
                    Received(view, route if value.is_followed else (), own, value.equal, value.winners)
                )
        if outputs:
            arrival = Arrival(
                meeting, call.seat, call.name, call.ranks, call.reduction, outputs, site, inner_site
            )
            self.entries.append(arrival)


def _has_one_tensor(operation: Operation) -> bool:
    other = operation.args[1]
    return not isinstance(other, torch.Tensor) and not (isinstance(other, list) and has_memory(other[0]))
