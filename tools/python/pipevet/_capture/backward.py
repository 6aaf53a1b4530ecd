"""Stands between the code and autograd's engine, which every backward goes through."""

from contextlib import nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from .memory import in_backward
from .recorder import Recorder


class Engine:
    def __init__(self, recorder: Recorder, mode: TorchFunctionMode) -> None:
        self._recorder = recorder
        self._mode = mode
        self._engine = torch.autograd.Variable._execution_engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        given = (
            dict(zip(("tensors", "grad_tensors", "keep_graph", "create_graph"), args, strict=False)) | kwargs
        )
        # With create_graph, as for a gradient penalty, a backward is part of the forward.
        if not in_backward() and not given["create_graph"]:
            self._recorder.on_backward(given["tensors"], given["grad_tensors"])
        # A mode is off inside the functions that it sees, and a backward runs the user's code inside one.
        with nullcontext() if self._mode in _get_current_function_mode_stack() else self._mode:
            return self._engine.run_backward(*args, **kwargs)
