"""Cuts an optimizer's tensors, with their gradients and derivatives, into pieces of the parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from ..memory import local
from .copies import Copies, Span
from .optimizers import Leaf
from .summary import Parameter, Piece
from .tape import Tape
from .views import View


class Member(NamedTuple):
    """A parameter of the model, with the place of its elements at the step that is judged."""

    tensor: torch.Tensor
    parameter: Parameter
    view: View


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).flatten()


def locate(
    leaves: Sequence[Leaf], model: Sequence[Member], tape: Tape
) -> dict[int, list[tuple[Member, Span]]]:
    """For each leaf's number, the parameters that it stands for. A span counts from its parameter's start."""
    found: dict[int, list[tuple[Member, Span]]] = {leaf.number: [] for leaf in leaves}
    by_identity = {id(member.tensor): member for member in model}
    copied = {}
    for leaf in leaves:
        if (member := by_identity.pop(id(leaf.tensor), None)) is not None:
            found[leaf.number].append((member, Span(leaf.number, 0, 0, member.view.size)))
        else:
            copied[leaf.number] = tape.view(local(leaf.tensor))
    copies = Copies(copied, tape.entries if copied else ())
    for member in by_identity.values():
        for span in copies.inside(member.view) if member.view.is_contiguous() else ():
            if not any(other.leaf_start == span.leaf_start for _, other in found[span.leaf]):
                found[span.leaf].append((member, span))
    return found


def cut(
    rank: int, leaf: Leaf, derivative: torch.Tensor | None, spans: Sequence[tuple[Member, Span]], tape: Tape
) -> list[Piece]:
    assert leaf.given is not None
    values = _flat(leaf.given.values)
    # Rounding the derivative to float32 halves what the driver holds, far inside any tolerance.
    dtype = torch.promote_types(values.dtype, torch.float32)
    zeros = torch.zeros(len(values), dtype=dtype)
    given = zeros if leaf.given.gradient is None else _flat(leaf.given.gradient).to(dtype)
    derivative = zeros if derivative is None else derivative.flatten().to(dtype)
    pieces = []
    for member, span in spans:
        if leaf.given.gradient is None and not member.tensor.requires_grad:
            continue  # It is frozen.
        own = slice(span.leaf_start, span.leaf_start + span.size)
        use = tape.first_uses.get((member.view.block, member.view.offset))
        place = rank, member.parameter, span.start, leaf.number, span.leaf_start
        pieces += [Piece(*place, given[own], derivative[own], values[own], use)] if span.size else []
    return pieces
