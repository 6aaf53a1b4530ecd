"""Changes to other people's modules, all of which are undone."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any
from unittest import mock

from .._errors import CannotCapture


def part_of(owner: object, name: str) -> Any:
    """Gets an attribute that capture needs. Raises CannotCapture if the installed version lacks it."""
    if not hasattr(owner, name):
        label = getattr(owner, "__name__", type(owner).__name__)
        raise CannotCapture(f"capture needs {label}.{name}, which the installed version does not have")
    return getattr(owner, name)


def always(value: object) -> Callable[..., object]:
    """A function that returns `value`. It is new each time: torch._dynamo refuses one with two names."""
    return lambda *args, **kwargs: value


def class_like(base: type, make: Callable[..., object]) -> type:
    """A class whose constructor is `make`, and that can stand in an annotation or an isinstance."""

    class Meta(type):
        def __call__(cls, *args: object, **kwargs: object) -> object:
            return make(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, base)

    return Meta(base.__name__, (), {})


def _rebind(name: str, old: object, new: object) -> None:
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType) and vars(module).get(name) is old:
            setattr(module, name, new)


class Patches(ExitStack):
    """Replaces attributes, and restores them all when its `with` block ends."""

    def set(self, owner: object, name: str, value: object) -> None:
        self.enter_context(mock.patch.object(owner, name, value, create=True))

    def everywhere(self, module: object, name: str, value: object) -> None:
        """Replaces a module's attribute, also in the modules that have imported it or do so meanwhile."""
        original = part_of(module, name)
        _rebind(name, original, value)
        self.callback(_rebind, name, value, original)

    def keep(self, module: ModuleType) -> None:
        """Gives the module its present globals back afterwards."""
        self.callback(vars(module).update, dict(vars(module)))
