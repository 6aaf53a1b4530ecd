"""Finds the site, as `file:line`, in the user's code that a step comes from."""

import ast
import linecache
import os
import runpy
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from types import CodeType, FrameType

import torch

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.join(_TORCH, "nn", "modules")
_SHARDING = tuple(os.path.join(_TORCH, "distributed", part) for part in ("fsdp", "tensor", "_composable"))
_PACKAGES = (*site.getsitepackages(), site.getusersitepackages())
_STANDARD = (sysconfig.get_path("stdlib"), "<frozen", runpy.__file__)
# Every message or pass of a schedule goes through these, so their caller says more.
_HELPERS = {
    "__call__",
    "<listcomp>",
    "_batch_p2p",
    "_sorted_batch_p2p",
    "_wait_batch_p2p",
    "forward_step",
    "backward_step",
    "custom_backward",
    "deallocate_output_tensor",
}

_LOGGERS = {"print", "debug", "info", "warning", "log", "add_scalar", "set_postfix", "set_description"}

Line = tuple[CodeType, int]


@cache
def _interest(code: CodeType, file: str) -> int:
    """How much a frame tells: 2 for the user's code, 1 for a library they might fork, and 0 for plumbing."""
    if file.startswith(_OURS):
        return 0
    if os.path.basename(file) == "schedules.py" or f"{os.sep}megatron{os.sep}core{os.sep}" in file:
        if code.co_name in _HELPERS or file.endswith(("p2p_communication.py", "utils.py")):
            return 0
        return 1 if file.startswith(_PACKAGES) else 2
    if file.startswith(_TORCH):
        return 0
    if file.startswith(_PACKAGES):
        return 1
    return 0 if file.startswith(_STANDARD) else 2


def is_users(frame: FrameType) -> bool:
    """Whether a frame runs the user's own code."""
    return _interest(frame.f_code, frame.f_code.co_filename) == 2


@cache
def _is_pytorchs(file: str) -> bool:
    if file.startswith((_OURS, _TORCH)) or file.endswith("typing_extensions.py"):
        return True
    return f"{os.sep}triton{os.sep}" in file if file.startswith(_PACKAGES) else file.startswith(_STANDARD)


def is_pytorchs(frame: FrameType) -> bool:
    """Whether a frame runs code that is not told of a GPU: PyTorch's, Triton's, Python's or our own."""
    return _is_pytorchs(frame.f_code.co_filename)


def is_layer(frame: FrameType) -> bool:
    """Whether a frame runs one of torch.nn's layers, which pass on what the user's code gives them."""
    return frame.f_code.co_filename.startswith(_LAYERS)


def is_sharding(frame: FrameType) -> bool:
    """Whether a frame runs a part of torch.distributed that may move a module to its mesh."""
    return frame.f_code.co_filename.startswith(_SHARDING)


def caller(frame: FrameType) -> FrameType:
    """The frame that called one of PyTorch's functions, given the one that calls a function mode for it."""
    while frame.f_code.co_name in ("__torch_function__", "handle_torch_function") and frame.f_back:
        # The function that hands itself over has a frame too.
        is_wrapped = frame.f_code.co_name == "handle_torch_function"
        frame = (frame.f_back.f_back if is_wrapped else None) or frame.f_back
    return frame


def is_ours(frame: FrameType) -> bool:
    """Whether a frame runs this package's code."""
    return frame.f_code.co_filename.startswith(_OURS)


def frames() -> Iterator[FrameType]:
    """The stack's frames from the caller outwards, up to where the rank started."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name != "run_rank":
        yield frame
        frame = frame.f_back


def choose(lines: Iterable[Line]) -> str:
    """The first of the lines with the most interest, as `file:line`. Empty if all are plumbing."""
    best, chosen = 0, ""
    for code, line in lines:
        interest = _interest(code, code.co_filename)
        if interest > best:
            best, chosen = interest, f"{code.co_filename}:{line}"
        if best == 2:
            break
    return chosen


def here() -> str:
    """The site of the code that is running now."""
    return choose((frame.f_code, frame.f_lineno) for frame in frames())


def innermost() -> str:
    """The site of the nearest code outside PyTorch, which may be a library's."""
    frame = next((each for each in frames() if not is_pytorchs(each)), None)
    return "" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def short(place: str) -> str:
    return os.path.basename(place)


def inside(*functions: str) -> bool:
    """Whether one of these functions of PyTorch's is running."""
    return any(f.f_code.co_name in functions and f.f_code.co_filename.startswith(_TORCH) for f in frames())


@cache
def _logging_lines(file: str) -> set[int]:
    """The lines that hold nothing but a call to print or to log, with no choice inside it."""
    logs: set[int] = set()
    others: set[int] = set()
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        call = node.value if isinstance(node, ast.Expr) else None
        name = (
            getattr(call.func, "id", None) or getattr(call.func, "attr", "")
            if isinstance(call, ast.Call)
            else ""
        )
        if isinstance(node, ast.Expr) and name in _LOGGERS:
            logs.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
        elif isinstance(
            node,
            ast.stmt | ast.IfExp | ast.BoolOp | ast.NamedExpr | ast.Lambda | ast.ListComp | ast.GeneratorExp,
        ):
            others.add(node.lineno)
    return logs - others


def only_logs() -> bool:
    """Whether the nearest line that is no plumbing does nothing but log."""
    frame = next((f for f in frames() if _interest(f.f_code, f.f_code.co_filename) > 0), None)
    try:
        return frame is not None and frame.f_lineno in _logging_lines(frame.f_code.co_filename)
    except SyntaxError:
        return False
