"""Decides whether an exception is the fault of the captured code, or of the stand-ins that it ran in."""

import linecache
import re
import traceback
from types import FrameType

from . import sites
from .recorder import Recorder

SHRINK = "shrink the model, its batch or its sequence: a fault in the gradients shows at any size"

_MISSING = "this needs a package that is not installed"
_NEEDS_GPU = "this needs a real GPU"
# For each pattern in an exception's first line, why a real run would not raise that exception.
_OUR_DOING = {
    r"MadeUpNumber": "a made-up number goes where it cannot be followed",
    r"No backend type associated|'(Group|Work)' object has no": "this call is not recorded",
    r"autograd's threading": "after a backward with a GPU or torch.compile, capture takes only a script",
    r"(?i)^MemoryError|can't allocate memory": f"the memory runs out; {SHRINK}",
    r"(?i)not installed|please install|\bapex\b|transformer.?engine|\bflash.?att": _MISSING,
    r"(?i)cuda|nvidia|nvml|triton|on GPU|GPU modules": _NEEDS_GPU,
    r"(?i)CPU only|(for|on|the) '?CPU\b|not implemented for '": _NEEDS_GPU,
}
_MISFIT = "capture does not fit this code or this release"


def _names_a_stand_in(error: BaseException) -> bool:
    """Whether an error is about an attribute that one of our objects lacks."""
    owner = getattr(error, "obj", None)
    return type(owner).__module__.startswith(f"{__package__}.")


def _is_misfit(error: BaseException, innermost: FrameType) -> bool:
    """Whether code has met a stand-in that lacks something of the real thing."""
    if sites.is_ours(innermost):
        # The other modules pass the code's calls on to PyTorch, and raise what it would.
        is_own_work = innermost.f_globals["__package__"].endswith((".gradients", ".ranks"))
        is_slip = isinstance(error, AttributeError | TypeError | LookupError | NameError | AssertionError)
        return is_own_work or is_slip
    # In a library, these come of a stand-in or of an optional package that is missing.
    is_slip = isinstance(error, AttributeError | TypeError | NameError)
    return is_slip and (_names_a_stand_in(error) or not sites.is_users(innermost))


def _causes(error: BaseException | None) -> list[BaseException]:
    """An exception, and those that it was raised from."""
    return [] if error is None else [error, *_causes(error.__cause__)]


def _excuse(error: BaseException, first: str, source: str, frame: FrameType) -> str | None:
    """Why a real run might not raise an exception, given its first line and the line that raised it."""
    if isinstance(error, ImportError):
        return _MISSING
    for pattern, reason in _OUR_DOING.items():
        if re.search(pattern, first):
            return reason
    if source.startswith(("assert", "raise")) and "cuda" in source and "is_cuda" not in source:
        return _NEEDS_GPU
    if isinstance(error, OSError | EOFError):
        return "a file or a service that the code needs is not here, or another rank has yet to write it"
    return _MISFIT if _is_misfit(error, frame) else None


def blame(recorder: Recorder, error: BaseException) -> None:
    """Notes an exception: as the code's fault if a real run would raise it too, and else as undecided."""
    if recorder.has_stopped:
        return
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    site = sites.choose((frame.f_code, line) for frame, line in frames)
    file, _, number = site.rpartition(":")
    source = linecache.getline(file, int(number or 0)).strip()
    first, *more = "".join(traceback.format_exception_only(error)).strip().splitlines()
    details = [line for line in [source, *more[:8]] if line.strip()]

    doubts = [note for note in recorder.log.notes if note["rule"] == "undecided"]
    if doubts:
        doubts[-1].setdefault("details", []).append(f"The rank then ends at {sites.short(site)}: {first}")
        return
    for cause in _causes(error):
        own = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)] or [frames[0][0]]
        excuse = _excuse(cause, traceback.format_exception_only(cause)[0], source, own[-1])
        if excuse is not None:
            recorder.note("undecided", f"{excuse}: {first}", at=site, details=details)
            return
    recorder.note("exception", first, at=site, details=details)
