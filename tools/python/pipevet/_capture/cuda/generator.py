"""The GPU's random generator. It must be a second one: Megatron seeds its shards apart through it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .. import sites
from ..operation import Operation
from ..patches import Patches, class_like
from .places import Places, is_gpu

_SALT = 0x5BD1E995  # One seed gives the two real generators different numbers too.


class GpuGenerator:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._generator = torch.Generator()

    def manual_seed(self, seed: int) -> None:
        self._generator.manual_seed(int(seed) ^ _SALT)

    @contextmanager
    def watch(self, operation: Operation) -> Iterator[None]:
        """Lets a random operator on the GPU draw from this generator."""
        if not (
            operation.is_random and operation.kwargs.get("generator") is None and self._is_on_gpu(operation)
        ):
            yield
            return
        host = torch.default_generator.get_state()
        torch.default_generator.set_state(self._generator.get_state())
        try:
            yield
        finally:
            self._generator.set_state(torch.default_generator.get_state())
            torch.default_generator.set_state(host)

    def _is_on_gpu(self, operation: Operation) -> bool:
        places, first = self._places, operation.args[0] if operation.args else None
        if places.target is not None:
            return is_gpu(places.target)
        return is_gpu(places.likely(first)) if isinstance(first, torch.Tensor) else places.uses_gpu

    def install(self, patches: Patches) -> None:
        own = self._generator
        for owner in (torch.cuda, torch.cuda.random):
            patches.set(owner, "manual_seed", lambda seed: self.manual_seed(seed))
            patches.set(owner, "manual_seed_all", lambda seed: self.manual_seed(seed))
            patches.set(owner, "initial_seed", lambda: own.initial_seed() ^ _SALT)
            patches.set(owner, "get_rng_state", lambda device=None: own.get_state())
            patches.set(owner, "get_rng_state_all", lambda: [own.get_state()])
            patches.set(owner, "set_rng_state", lambda new_state, device=None: own.set_state(new_state))
            patches.set(owner, "set_rng_state_all", lambda new_states: own.set_state(new_states[0]))
        patches.set(torch.cuda, "default_generators", (own,) * 4096)

        def call_now(callback: Callable[[], object], **options: object) -> None:
            if not sites.is_pytorchs(sys._getframe(1)):
                callback()

        patches.set(torch.cuda, "_lazy_call", call_now)
        real = torch.Generator
        patches.set(torch, "Generator", class_like(real, lambda device=None: real()))
        self._join_states(patches)

    def _join_states(self, patches: Patches) -> None:
        """PyTorch sees no GPU, so to recompute a dropout it saves only the CPU's state. That gets both."""
        host, own = torch.default_generator, self._generator
        size = len(host.get_state())

        def get_state() -> Any:
            if not sites.is_pytorchs(sys._getframe(1)):
                return host.get_state()
            return torch.cat([host.get_state(), own.get_state()])

        def set_state(new_state: torch.Tensor) -> None:
            host.set_state(new_state[:size].clone())
            if len(new_state) > size:
                own.set_state(new_state[size:].clone())

        for owner in (torch, torch.random):
            patches.set(owner, "get_rng_state", get_state)
            patches.set(owner, "set_rng_state", set_state)
