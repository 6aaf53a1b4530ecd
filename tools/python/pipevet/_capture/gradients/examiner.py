"""One rank's part in the check of the gradients."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import torch

from .. import sites
from ..memory import has_memory, local, unseen
from ..patches import Patches
from ..recorder import Recorder
from . import pieces
from .adjoint import Walk, meetings_on
from .copies import Span
from .entries import Loss
from .inputs import InputWatch
from .optimizers import JUDGED_STEP, Leaf, Optimizers
from .parameters import Census, Owned, model_parameters, variable_name
from .pieces import Member
from .redraw import redraw
from .summary import Derivative, Differentiate, Inputs, Parameter, Trace, Training
from .suspects import suspects_of
from .symptoms import Clipping, Leftovers, NotFinite, mark_empty_parameters
from .tape import Tape
from .verdict import listed, note

if TYPE_CHECKING:
    from ..ranks.link import Link
    from ..ranks.together import Together


class Mode(Enum):
    PLAIN = auto()
    # For a comparison of two runs, in which no step changes the weights.
    OWN_WEIGHTS = auto()
    DRAWN_WEIGHTS = auto()


class Examiner:
    """Keeps a tape of the step that is judged: the second, or the first if the script takes no more."""

    def __init__(self, recorder: Recorder, patches: Patches, mode: Mode) -> None:
        self.tape = Tape(recorder.memory)
        self._recorder = recorder
        self._patches = patches
        self._mode = mode
        self._transport: Together | None = None
        self._most_steps = 0
        self._optimizers = Optimizers(recorder, self, holds_weights=mode is not Mode.PLAIN)
        self._leftovers = Leftovers(recorder.memory)
        self._not_finite = NotFinite(recorder.memory)
        self._clipping = Clipping()
        self._input_watch = InputWatch(self.tape)
        self._census = Census()
        self._parameters: dict[int, tuple[Owned, Parameter]] = {}  # By the identity of the tensor.
        self._model: list[Member] = []
        self._training = Training()
        self._end = 0  # The length of the tape at the step that is judged.
        self._optimizers.install(patches)
        mark_empty_parameters(patches)

    def start(self, transport: "Together", most_steps: int) -> None:
        """Without this call, it only notices that there is an optimizer."""
        recorder, self._transport, self._most_steps = self._recorder, transport, most_steps
        recorder.watchers += [self._leftovers, self._clipping, self._not_finite, self.tape]
        recorder.on_backward, recorder.on_detach = self._on_backward, self.tape.on_detach
        recorder.on_swap = self.tape.on_swap
        if self._mode is not Mode.PLAIN:
            self._input_watch.install(self._patches)
            recorder.watchers.append(self._input_watch)

    # While the script runs.

    def _is_recording(self) -> bool:
        return self._transport is not None and self._training.steps < JUDGED_STEP

    def _turn(self, is_on: bool) -> None:
        self.tape.is_on = self._not_finite.is_on = self._clipping.is_on = is_on

    def on_new_optimizer(self) -> None:
        self._training.has_optimizer = True
        if self._mode is Mode.DRAWN_WEIGHTS:  # The model is complete by now, and has no master weights yet.
            with self._recorder.muted():
                redraw()

    def on_new_leaves(self, leaves: list[Leaf]) -> None:
        if self._is_recording():
            self._turn(True)
            with unseen():
                for leaf in leaves:
                    self.tape.add_start(leaf.number, leaf.steps, local(leaf.tensor))

    def _on_backward(self, tensors: Sequence[Any], gradients: Sequence[Any]) -> None:
        self._optimizers.backwards += 1
        if self._training.steps == 1 and self._end:  # A second step is coming, and the first can go.
            self.tape.drop_before(1)
            self._end = 0
        self.tape.add_losses(tensors, gradients)

    def before_update(self, leaves: list[Leaf]) -> None:
        if self._transport is None:
            return
        steps = max((leaf.steps for leaf in leaves), default=0)
        if steps >= self._most_steps:
            self._most_steps = steps + 1
            self._transport.pause(steps)
        self._turn(False)
        if self._is_recording() and self._optimizers.backwards:
            self._take_census(leaves)
            self._training.clip = self._clipping.clip

    def _take_census(self, leaves: list[Leaf]) -> None:
        """Describes the parameters before any step has changed them."""
        if not self._parameters:
            self._parameters = {
                id(each.tensor): (each, self._census.describe(each)) for each in model_parameters()
            }
        for leaf in leaves:
            if leaf.steps == 0 and id(leaf.tensor) not in self._parameters:
                name = variable_name(leaf.tensor) or f"tensor {leaf.number} of the optimizer"
                owned = Owned(leaf.tensor, name, None)
                self._parameters[id(leaf.tensor)] = owned, self._census.describe(owned)

    def after_update(self, leaves: list[Leaf], is_counted: bool) -> None:
        if self._transport is None:
            return
        if is_counted:
            self._transport.report_steps(max(leaf.steps for leaf in leaves))
        if is_counted and self._is_recording():
            with unseen():
                self._count_step(leaves)
        self.on_new_leaves([leaf for leaf in leaves if leaf.steps < JUDGED_STEP])

    def _count_step(self, leaves: list[Leaf]) -> None:
        training = self._training
        training.steps = min(leaf.steps for leaf in self._optimizers.leaves.values() if leaf.steps)
        training.inputs, self._input_watch.inputs = self._inputs_so_far(), Inputs()
        self._end = len(self.tape.entries)
        self._model = [
            Member(owned.tensor, parameter, self.tape.view(local(owned.tensor)))
            for owned, parameter in self._parameters.values()
        ]
        self._look_for_trouble(leaves)
        if training.steps == JUDGED_STEP:
            self._leftovers.forget()
        elif not any(leaf.steps > 1 for leaf in leaves):
            self._remember_gradients(leaves)

    def _inputs_so_far(self) -> Inputs:
        """A second optimizer's step comes right after the first one's, with nothing new between them."""
        new = self._input_watch.inputs
        return new if new.data or new.draws else self._training.inputs

    def _remember_gradients(self, leaves: list[Leaf]) -> None:
        """Those of the optimizer's own tensors, and of the model's that no optimizer holds."""
        own = {id(leaf.tensor) for leaf in leaves}
        is_first = all(leaf.steps == 0 or id(leaf.tensor) in own for leaf in self._optimizers.leaves.values())
        has_copies = any(self._parameters[each][0].module is None for each in own)
        for key, (owned, _) in self._parameters.items():
            if key in own or (is_first and has_copies and owned.module is not None):
                for gradient in (owned.tensor.grad, getattr(owned.tensor, "main_grad", None)):
                    if gradient is not None and has_memory(local(gradient)):
                        self._leftovers.remember(owned.name, local(gradient))

    def _look_for_trouble(self, leaves: list[Leaf]) -> None:
        notes, site = self._training.notes, self._optimizers.site
        first = [(leaf, leaf.given.values) for leaf in leaves if leaf.steps == 1 and leaf.given and not notes]
        if unset := [
            self._parameters[id(leaf.tensor)][0].name for leaf, values in first if values.isnan().any()
        ]:
            message = f"{unset[0]} has no value at the first step"
            details = [f"Neither do {listed(unset[1:], 2)}."] if unset[1:] else []
            hint = "after to_empty, initialise or load every parameter"
            notes.append(note("not-finite", message, site, details, hint))
        for leaf in leaves if not notes else ():
            if leaf.given is None or leaf.given.original is None or leaf.given.gradient is None:
                continue
            name = self._parameters[id(leaf.tensor)][0].name
            if self._recorder.memory.made_up_at(leaf.given.original):
                message = (
                    f"the gradient of {name} rests on a call that could not complete in the host's order"
                )
                notes.append(
                    note("undecided", message, self._recorder.memory.made_up_at(leaf.given.original))
                )
            elif not leaf.given.gradient.isfinite().all():
                notes.append(self._not_finite_note(name, leaf, site))
            if notes:
                return

    def _not_finite_note(self, name: str, leaf: Leaf, site: str) -> dict[str, Any]:
        assert leaf.given is not None
        message = f"the gradient of {name} is not finite at step {leaf.steps}"
        origin = self._not_finite.origin(leaf.given.original)
        details = [f"{sites.short(origin[1])}: {origin[0]} gives the first NaN or infinity"] if origin else []
        # A loss scale is meant to make float16 overflow now and then.
        is_half = self.tape.coarsest == torch.finfo(torch.float16).eps
        return note("undecided" if is_half else "not-finite", message, origin[1] if origin else site, details)

    # Once it has ended.

    def summary(self) -> Training:
        training, tape = self._training, self.tape
        self._turn(False)
        if training.steps:
            del tape.entries[self._end :]
            if training.steps == JUDGED_STEP:
                tape.drop_before(1)
        losses = [entry for entry in tape.entries if isinstance(entry, Loss)]
        if losses:
            training.loss, training.loss_site = sum(loss.value for loss in losses), losses[-1].site
        training.site, training.epsilon = self._optimizers.site, tape.coarsest
        training.meetings = meetings_on(tape.entries)
        if self._leftovers.names and training.steps == JUDGED_STEP:
            first, *others = self._leftovers.names
            message = f"the gradient of {first} at the second step still holds that of the first"
            details = [f"So do those of {listed(others)}."] if others else []
            hint = "call zero_grad() between one step and the next backward"
            training.notes.append(note("stale-grad", message, training.site, details, hint))
        if training.steps and not self._end:
            message = "a backward follows the only optimizer step, and no second step follows it"
            training.notes.append(note("undecided", message, training.site, hint="let it take two steps"))
        return training

    def serve(self, link: "Link") -> None:
        leaves = {leaf.number: leaf for leaf in self._optimizers.leaves.values() if leaf.steps}
        while True:
            request = link.receive()
            if isinstance(request, Differentiate):
                walk = Walk(link.send, link.ask, request.obeys_detach)
                walk.run(self.tape.entries)
                link.send(self._derivative(list(leaves.values()), walk))
            elif isinstance(request, Trace):
                given = leaves[request.leaf].given
                view = given and given.gradient_view
                link.send(suspects_of(self.tape.entries, view, request.start, request.size) if view else [])

    def _derivative(self, leaves: list[Leaf], walk: Walk) -> Derivative:
        failure = note("undecided", walk.failure.message, walk.failure.site) if walk.failure else None
        in_modules = [
            member for member in self._model if self._parameters[id(member.tensor)][0].module is not None
        ]
        spans = pieces.locate(leaves, in_modules, self.tape)
        by_identity = {id(member.tensor): member for member in self._model}
        found = []
        for leaf in leaves:
            member, key = by_identity.get(id(leaf.tensor)), (leaf.number, self._training.steps - 1)
            if member is None or leaf.given is None or not member.view.size:
                continue
            if key not in walk.derivatives:
                message = "the optimizer holds copies of the model's tensors, which takes two steps to check"
                failure = failure or note(
                    "undecided", message, self._training.site, hint="let it take two steps"
                )
                continue
            own = spans[leaf.number] or [(member, Span(leaf.number, 0, 0, member.view.size))]
            found += pieces.cut(self._recorder.rank, leaf, walk.derivatives[key], own, self.tape)
        return Derivative(found, walk.flows, walk.detaches, failure)
