"""Watches every optimizer, and keeps the gradients that each of its tensors is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch.optim import optimizer as optimizers

from .. import sites
from ..memory import has_memory, local, unseen
from ..patches import Patches
from ..recorder import Recorder
from .views import View

JUDGED_STEP = 2  # In the second step, the loss depends on the optimizer's own tensors through any copies.


@dataclass
class Given:
    """One of an optimizer's tensors just before a step."""

    values: torch.Tensor
    gradient: torch.Tensor | None  # A copy.
    original: torch.Tensor | None  # The gradient itself.
    gradient_view: View | None


@dataclass
class Leaf:
    """A tensor that an optimizer holds."""

    number: int
    tensor: torch.Tensor
    steps: int = 0
    backwards: int = 0  # How many backwards had started at its last step.
    given: Given | None = None


@dataclass
class _Step:
    """A call of `step` that is running."""

    given: list[tuple[Leaf, Given]] = field(default_factory=list)
    is_container: bool = False  # It steps other optimizers.
    rates: list[tuple[dict[str, Any], Any]] = field(
        default_factory=list
    )  # Each group with its learning rate.


class Listener(Protocol):
    def on_new_optimizer(self) -> None: ...
    def on_new_leaves(self, leaves: list[Leaf]) -> None: ...
    def before_update(self, leaves: list[Leaf]) -> None: ...
    def after_update(self, leaves: list[Leaf], is_counted: bool) -> None: ...


class Optimizers:
    """With `holds_weights`, every step has a learning rate of 0."""

    def __init__(self, recorder: Recorder, listener: Listener, holds_weights: bool) -> None:
        self.leaves: dict[int, Leaf] = {}
        self.backwards = 0
        self.site = ""  # That of the step which is judged, or else of the first optimizer's constructor.
        self._recorder = recorder
        self._listener = listener
        self._holds_weights = holds_weights
        self._running: list[_Step] = []

    def install(self, patches: Patches) -> None:
        add_group = torch.optim.Optimizer.add_param_group

        def added(optimizer: Any, param_group: dict[str, Any]) -> None:
            if not self.site:
                self.site = sites.here()
                self._listener.on_new_optimizer()
            add_group(optimizer, param_group)
            self._listener.on_new_leaves(self._leaves_of(optimizer.param_groups[-1:]))

        patches.set(torch.optim.Optimizer, "add_param_group", added)
        optimizers.register_optimizer_step_pre_hook(self._before)
        optimizers.register_optimizer_step_post_hook(self._after)

    def _leaves_of(self, groups: list[dict[str, Any]]) -> list[Leaf]:
        return [
            self.leaves.setdefault(id(tensor), Leaf(len(self.leaves), tensor))
            for group in groups
            for tensor in group["params"]
            if has_memory(local(tensor))
        ]

    def _gradient(self, tensor: torch.Tensor) -> torch.Tensor | None:
        gradient = tensor.grad if tensor.grad is not None else getattr(tensor, "decoupled_grad", None)
        if (
            getattr(gradient, "placements", None) != getattr(tensor, "placements", None)
            and gradient is not None
        ):
            with self._recorder.muted(), torch.no_grad():  # The optimizer's operators would do the same.
                gradient = gradient.redistribute(placements=tensor.placements).to_local() + 0
        return None if gradient is None else local(gradient)

    def _take(self, leaf: Leaf) -> Given:
        gradient = self._gradient(leaf.tensor)
        with unseen():
            if gradient is not None and gradient.is_sparse:
                gradient = gradient.to_dense()
            values = local(leaf.tensor).clone()
            if gradient is None:
                return Given(values, None, None, None)
            self._recorder.transport.touch([gradient])
            return Given(values, gradient.clone(), gradient.data, View.of(gradient, self._recorder.memory))

    def _update(self, optimizer: Any, step: _Step) -> None:
        """Called once the gradients are final, just before the optimizer uses them."""
        leaves = self._leaves_of(optimizer.param_groups)
        self._listener.before_update(leaves)
        step.given = [(leaf, self._take(leaf)) for leaf in leaves if leaf.steps < JUDGED_STEP]
        self.site = sites.here() if step.given else self.site
        for group in optimizer.param_groups if self._holds_weights else ():
            if "lr" in group:
                step.rates.append((group, group["lr"]))
                group["lr"] = group["lr"] * 0

    def _before(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._running:
            self._running[-1].is_container = True
        self._running.append(step := _Step())
        closure: Callable[[], object] | None = kwargs.get("closure", args[1] if args[1:] else None)
        if not callable(closure):
            self._update(optimizer, step)
            return None
        calls = []

        def then_update() -> object:
            calls.append(closure())
            if len(calls) == 1:
                self._update(optimizer, step)
            return calls[-1]

        return (
            (args, kwargs | {"closure": then_update})
            if "closure" in kwargs
            else ((args[0], then_update), kwargs)
        )

    def _after(self, optimizer: Any, args: object, kwargs: object) -> None:
        step = self._running.pop()
        for group, rate in reversed(step.rates):
            group["lr"] = rate
        if step.is_container:
            return
        leaves = self._leaves_of(optimizer.param_groups)
        # A step with no backward before it only sets up the optimizer's state.
        counted = [leaf for leaf in leaves if leaf.backwards < self.backwards]
        for leaf, given in step.given:
            leaf.given = given if leaf.backwards < self.backwards else leaf.given
        for leaf in counted:
            leaf.steps, leaf.backwards = leaf.steps + 1, self.backwards
        self._listener.after_update(leaves, bool(counted))
