"""What a rank can tell about its gradients by itself, as its operators run."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

import torch

from .. import sites
from ..memory import Memory, Region, has_memory, in_backward, local, unseen
from ..operation import Operation
from ..patches import Patches
from .summary import Clip

_ACCUMULATORS = {"add_", "_foreach_add_", "addmm_", "add", "addmm"}
_SCALINGS = {"mul", "mul_", "div", "div_", "_foreach_mul_", "_foreach_div_"}


def mark_empty_parameters(patches: Patches) -> None:
    """Has `to_empty` leave NaN, so that a parameter which is never initialised shows in every run."""
    to_empty = torch.nn.Module.to_empty

    def marked(module: torch.nn.Module, *, device: str, recurse: bool = True) -> torch.nn.Module:
        to_empty(module, device=device, recurse=recurse)
        with unseen():
            for tensor in filter(has_memory, map(local, module.parameters(recurse))):
                tensor.fill_(torch.nan if tensor.is_floating_point() else 0)
        return module

    patches.set(torch.nn.Module, "to_empty", marked)


def simple_fraction(number: float, tolerance: float, largest_part: int = 8) -> Fraction | None:
    """The whole number, the reciprocal of one, or the ratio of two small ones that a number is close to."""
    size = abs(number)
    if not 1e-12 < size < 1e12:
        return None
    near = Fraction(round(size)) if size >= 1 else Fraction(1, round(1 / size))
    small = Fraction(size).limit_denominator(largest_part)
    for fraction in (near, *([small] if small.numerator <= largest_part else [])):
        if abs(fraction - size) <= tolerance * size:
            return fraction if number > 0 else -fraction
    return None


class Leftovers:
    """Notices that a backward adds to a gradient which still holds that of the step before."""

    def __init__(self, memory: Memory) -> None:
        self.names: list[str] = []
        self._memory = memory
        self._old: dict[int, list[tuple[Region, str, torch.Tensor, torch.Tensor]]] = {}

    def remember(self, name: str, gradient: torch.Tensor) -> None:
        with unseen():
            if gradient.any():
                region = self._memory.region(gradient)
                self._old.setdefault(region.block, []).append((region, name, gradient.data, gradient.clone()))

    def forget(self) -> None:
        self._old.clear()

    @contextmanager
    def watch(self, operation: Operation) -> Iterator[None]:
        for target in operation.changes if self._old and operation.name in _ACCUMULATORS else ():
            region = self._memory.region(target)
            old = self._old.get(region.block, [])
            for entry in [each for each in old if each[0].overlaps(region)]:
                old[:] = [each for each in old if each is not entry]
                _, name, now, before = entry
                with unseen():
                    if now.untyped_storage().nbytes() and torch.equal(now, before) and name not in self.names:
                        self.names.append(name)
        yield


class NotFinite:
    """Knows for each storage with a NaN or an infinity where the first of those arose."""

    def __init__(self, memory: Memory) -> None:
        self.is_on = False
        self._memory = memory
        self._origins: dict[int, tuple[str, str]] = {}
        self._forward_sites: dict[int, str] = {}  # By the number of an autograd node.

    def origin(self, tensor: torch.Tensor) -> tuple[str, str] | None:
        """The operator and the site."""
        return self._origins.get(self._memory.block(tensor))

    @contextmanager
    def watch(self, operation: Operation) -> Iterator[None]:
        yield
        if not self.is_on:
            return
        name, site, node = operation.name, operation.site, torch._C._current_autograd_node()
        if node is None:
            self._forward_sites.setdefault(torch.autograd._get_sequence_nr() - 1, site)
        for tensor in operation.writes:
            with unseen():
                # A mask may well hold minus infinity.
                is_fine = (
                    not tensor.is_floating_point() or tensor.element_size() < 2 or tensor.sum() < torch.inf
                )
            if is_fine:
                continue
            if node is not None:
                name, site = node.name(), self._forward_sites.get(node._sequence_nr(), site)
            inherited = next(filter(None, map(self.origin, operation.reads)), None)
            self._origins[self._memory.block(tensor)] = inherited or (name, site)


class Clipping:
    """Finds the factor by which the gradients are clipped, between the last backward and the step."""

    def __init__(self) -> None:
        self.is_on = False  # It is off inside an optimizer, which scales its moments.
        self.clip: Clip | None = None

    @contextmanager
    def watch(self, operation: Operation) -> Iterator[None]:
        if in_backward():
            self.clip = None
        elif (
            self.is_on
            and operation.name in _SCALINGS
            and any(tensor.numel() > 1 for tensor in operation.reads)
        ):
            by = operation.args[1]
            if isinstance(by, float) or (
                isinstance(by, torch.Tensor) and by.numel() == 1 and not by.is_complex()
            ):
                with unseen():
                    number = float(by)
                factor = 1 / number if "div" in operation.name and number else number
                if 0 < factor < 1 and simple_fraction(factor, 2e-7) is None:
                    self.clip = Clip(factor, sites.innermost())
        yield
