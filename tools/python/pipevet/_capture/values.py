"""Notices where a made-up value leaves its tensor and may steer the code."""

import json
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from . import sites
from .cuda import host
from .memory import has_memory
from .numbers import AGREEMENTS, OBJECT_CALLS, MadeUpNumber, escapes, plain_arguments
from .patches import Patches
from .recorder import Recorder


def call(recorder: Recorder, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Calls one of PyTorch's functions, and records the reads of the few that use no operator for them."""
    result = plain_arguments(recorder, function, args, kwargs)
    name = getattr(function, "__name__", "")
    if name not in ("tensor", "as_tensor", "asarray", "new_tensor", "tensor_split") or recorder.is_muted:
        return result
    data = (
        args[1:]
        if name in ("new_tensor", "tensor_split")
        else [arg for arg in args if type(arg) in (list, tuple)]
    )
    for tensor in filter(has_memory, pytree.tree_leaves(data)):
        recorder.add("kernel", name=name, reads=[recorder.memory.region(tensor)], writes=[])
        source = recorder.memory.made_up_at(tensor)
        if source is not None and name == "tensor_split":
            escapes(recorder, source, "a size")
        elif source is not None:
            recorder.memory.fill(result, source)
    return result


def _let_numbers_be_logged(patches: Patches) -> None:
    def passing(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, *more: x.apply(function, x, *more) if type(x) is MadeUpNumber else function(x, *more)

    for name in ("exp", "log", "sqrt"):
        patches.set(math, name, passing(getattr(math, name)))
    default = json.JSONEncoder.default
    patches.set(
        json.JSONEncoder, "default", lambda self, o: o.value if type(o) is MadeUpNumber else default(self, o)
    )


def install(recorder: Recorder, patches: Patches) -> None:
    """Watches the methods that read a tensor without an operator, or whose result need not matter."""

    def watch(name: str, deliver: Callable[[str, Any], Any]) -> None:
        method = getattr(torch.Tensor, name)

        def watched(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            if recorder.is_muted or not has_memory(tensor):
                return method(tensor, *args, **kwargs)
            with torch._C.DisableTorchFunction():
                host.add_read(recorder, name.strip("_"), tensor)
            source = recorder.memory.made_up_at(tensor)
            with recorder.muted():
                result = method(tensor, *args, **kwargs)
            return result if source is None else deliver(source, result)

        patches.set(torch.Tensor, name, watched)

    def numbers(source: str, result: Any) -> Any:
        if isinstance(result, list):
            return [numbers(source, item) for item in result]
        if type(result) in (int, float) and not sites.inside(*AGREEMENTS, *OBJECT_CALLS):
            return MadeUpNumber(recorder, source, result)
        escapes(recorder, source, "a Python value")
        return result

    def becomes(what: str) -> Callable[[str, Any], Any]:
        def deliver(source: str, result: Any) -> Any:
            escapes(recorder, source, what)
            return result

        return deliver

    for name in ("item", "tolist"):
        watch(name, numbers)
    for name in ("numpy", "__dlpack__"):
        watch(name, becomes("an array"))
    watch("__bool__", becomes("a branch"))
    for name in ("__repr__", "__format__", "__reduce_ex__"):
        watch(name, lambda source, text: text)
    _let_numbers_be_logged(patches)
