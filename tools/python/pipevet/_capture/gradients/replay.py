"""The derivative of one recorded operator: it runs again in float64, under PyTorch's own autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..operation import Operation, tensors_in
from .entries import Operand, Operator
from .views import View


class CannotDifferentiate(Exception):
    def __init__(self, message: str, site: str) -> None:
        super().__init__(message, site)
        self.message = message
        self.site = site


def _grouped_mm(a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    """For tokens that are sorted by expert, with a matrix for each expert."""
    if offs is None:
        return a @ b
    ends = offs.tolist()
    parts = [a[start:end] @ matrix for start, end, matrix in zip([0, *ends], ends, b, strict=False)]
    return torch.cat([*parts, a.new_zeros(len(a) - ends[-1], b.shape[-1])])


# What stands for the operators that have no derivative, or no kernel in float64.
_EQUIVALENTS: dict[str, Callable[..., Any]] = {
    "_foreach_copy_": lambda targets, sources, *_: list(map(torch.Tensor.expand_as, sources, targets)),
    "_grouped_mm": _grouped_mm,
}


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.complex128 if dtype.is_complex else torch.float64 if dtype.is_floating_point else dtype


def _run(entry: Operator, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """What the operator writes, in the order of the entry's views."""
    if entry.name in _EQUIVALENTS:
        return tensors_in(_EQUIVALENTS[entry.name](*args, **kwargs))
    outs = {formal.name for formal in entry.func._schema.arguments if formal.is_out}
    if outs:  # Autograd refuses those, so the operator's other form runs.
        others = {name: value for name, value in kwargs.items() if name not in outs}
        return tensors_in(entry.func.overloadpacket(*args, **others))
    if entry.random_state is not None:
        torch.default_generator.set_state(entry.random_state)
    operation = Operation(entry.func, args, kwargs)
    operation.run()
    return operation.writes


def _as_real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def pull_back(
    entry: Operator, seeds: Sequence[torch.Tensor | None], is_wanted: Callable[[Operand], bool]
) -> list[tuple[View, torch.Tensor]]:
    """Given the derivative by each of an operator's writes, returns that by each wanted operand."""
    if not any(each.view is not None and is_wanted(each) for each in entry.operands()):
        return []
    if not entry.can_replay:
        what = (
            "the result of a backward"
            if entry.func.namespace == "aten"
            else "an operator that cannot be opened"
        )
        raise CannotDifferentiate(f"the loss depends on {what}, {entry.func}", entry.site)
    inputs: list[tuple[Operand, View, torch.Tensor]] = []

    def revived(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(revived, value))
        if not isinstance(value, Operand):
            return _wide(value) if isinstance(value, torch.dtype) else value
        dtype = _wide(value.dtype)
        tensor = (
            torch.zeros(value.shape, dtype=dtype) if value.value is None else value.value.to(dtype, copy=True)
        )
        if value.view is None or not is_wanted(value):
            return tensor
        inputs.append((value, value.view, tensor.requires_grad_()))
        return tensor.clone() if entry.changed else tensor

    try:
        with torch.enable_grad():
            outputs = _run(
                entry, revived(entry.args), {key: revived(each) for key, each in entry.kwargs.items()}
            )
            pairs = [
                (real := _as_real(output), seed.reshape(real.shape))
                for output, seed in zip(outputs, seeds, strict=False)
                if seed is not None and output.requires_grad
            ]
            if not pairs:
                return []
            results, gradients = zip(*pairs, strict=True)
            found = torch.autograd.grad(results, [each for *_, each in inputs], gradients, allow_unused=True)
    except (RuntimeError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise CannotDifferentiate(f"{entry.func} cannot be differentiated: {reason}", entry.site) from None
    return [
        (view, _as_real(gradient.conj() if operand.is_conjugate else gradient))
        for (operand, view, _), gradient in zip(inputs, found, strict=True)
        if gradient is not None
    ]
