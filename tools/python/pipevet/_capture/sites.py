"""Finds the line of the user's code that something comes from."""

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

Line = tuple[CodeType, int]


@cache
def _interest(code: CodeType, file: str) -> int:
    """2 for the user's own code, 1 for a library that they might have forked, and 0 for plumbing."""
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


def frames() -> Iterator[FrameType]:
    """From the caller outwards, up to where the rank started."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name != "run_rank":
        yield frame
        frame = frame.f_back


def choose(lines: Iterable[Line]) -> str:
    """The first of the most interesting, as file:line."""
    best, chosen = 0, ""
    for code, line in lines:
        interest = _interest(code, code.co_filename)
        if interest > best:
            best, chosen = interest, f"{code.co_filename}:{line}"
        if best == 2:
            break
    return chosen


def here() -> str:
    return choose((frame.f_code, frame.f_lineno) for frame in frames())


def short(place: str) -> str:
    return os.path.basename(place)


def inside(*functions: str) -> bool:
    """Whether one of these functions of PyTorch's is running."""
    return any(f.f_code.co_name in functions and f.f_code.co_filename.startswith(_TORCH) for f in frames())
