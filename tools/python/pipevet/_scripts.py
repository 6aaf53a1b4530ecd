"""The door to capturing a script or a function."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ._capture.ranks import launcher
from ._capture.ranks.request import Layout, Request
from ._commands import check
from ._errors import InvalidInput
from ._frameworks import require
from ._program import Program, load
from ._requests import Path as AnyPath
from ._results import Report

Against = str | tuple[int, Sequence[Any]]
_STEPS = 2
_MOST_RANKS = 4096


def _layout(what: str, nproc: object, args: str | Sequence[Any], for_script: bool) -> Layout:
    if not isinstance(nproc, int) or not 1 <= nproc <= _MOST_RANKS:
        raise InvalidInput(f"{what} takes a number of ranks from 1 to {_MOST_RANKS}")
    try:
        words = shlex.split(args) if isinstance(args, str) else args
    except ValueError as error:
        raise InvalidInput(f"the arguments {args!r} cannot be split: {error}") from None
    return Layout(nproc, tuple(map(str, words) if for_script else words))


def _other_layout(against: Against, for_script: bool) -> Layout:
    if not isinstance(against, str):
        return _layout("--against", *against, for_script)
    size, _, args = against.strip().partition(" ")
    what = '--against, as in "1 --tp 1",'
    return _layout(what, int(size) if size.isdecimal() else None, args, for_script)


def _check_script(script: Path, output: str | None) -> None:
    """Refuses before any rank runs."""
    try:
        compile(script.read_bytes(), script, "exec")
    except (OSError, SyntaxError, ValueError) as error:
        raise InvalidInput(f"cannot run {script}: {error}") from None
    if output is not None and os.path.exists(output) and script.samefile(output):
        raise InvalidInput(f"{output} is the script; write to another file")


def _half_the_memory() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**31


def _blame_other(program: dict[str, Any], other: Report) -> None:
    """A run that has a fault of its own is no oracle."""
    errors = [finding for finding in other.findings if finding.severity == "error"]
    first = (errors or other.findings)[0]
    site = ":".join(str(part) for part in (first.file, first.line) if part)
    note = {
        "rule": "undecided",
        "message": f"the run that --against asks for fails: {first.message}",
        "at": site,
        "details": list(first.details),
        "hint": first.hint,
    }
    findings = program["values"]["findings"]
    findings[:] = [each for each in findings if each["rule"] != "undecided"] or [note]


def _record(request: Request, runtime: str | None) -> Program:
    recording = launcher.record(request)
    if recording.other is not None:
        calls_alone = {key: value for key, value in recording.other.items() if key != "values"}
        if not (other := check(load(calls_alone), runtime=runtime)):
            _blame_other(recording.program, other)
    return load(recording.program)


def capture(
    code: AnyPath | Callable[..., object],
    nproc: int,
    args: str | Sequence[Any] = (),
    against: Against | None = None,
    *,
    module: bool = False,
    alone: bool = False,
    steps: int | None = None,
    timeout: float = 300,
    memory: float | None = None,
    runtime: str | None = None,
    output: AnyPath | None = None,
) -> Report:
    """Runs a torch.distributed script or function on `nproc` ranks, and checks its calls and its gradients.

    `against` is another layout that must give the same loss and gradients: "1 --tp 1", or (1, ["--tp", 1]).
    With `module`, the code is the name of a module, as for torchrun's -m.
    """
    if alone and (against is not None or steps is not None):
        raise InvalidInput("--against and --steps need real values, and cannot go with --alone")
    if steps is not None and steps < _STEPS:
        raise InvalidInput(f"--steps takes a number from {_STEPS} up")
    if not 0 < timeout <= 1e6:
        raise InvalidInput("--timeout takes seconds, above 0 and up to 1000000")
    if memory is not None and not memory > 0:
        raise InvalidInput("--memory takes GiB, above 0")
    for_script = not callable(code)
    if module and not for_script:
        raise InvalidInput("with module=True, give the module's name and not a function")
    request = Request(
        code=code if callable(code) else os.fspath(code),
        is_module=module,
        layout=_layout("--nproc", nproc, args, for_script),
        against=None if against is None else _other_layout(against, for_script),
        alone=alone,
        steps=steps or _STEPS,
        timeout=timeout,
        memory_gib=memory or _half_the_memory(),
        output=None if output is None else os.fspath(output),
    )
    if isinstance(request.code, str) and not module:
        _check_script(Path(request.code), request.output)
    if request.output is not None and (output == "-" or not os.access(Path(request.output).parent, os.W_OK)):
        raise InvalidInput(f"cannot write the file {output}")
    require("torch")
    program = _record(request, runtime)
    if request.output is not None:
        program.save(request.output, "program")
    return check(program, runtime=runtime)
