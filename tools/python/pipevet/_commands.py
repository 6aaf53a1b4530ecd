"""The commands, as functions."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import _core
from ._errors import InvalidInput
from ._program import Program, load
from ._results import Planning, Report, Search, Timeline
from ._words import Path, Request, path_word

Cost = Mapping[str, float] | Path
Assertions = str | Sequence[str]


def _examine(
    command: str, subject: Program | Path, options: Mapping[str, Any], **flags: object
) -> _core.Examination:
    if not isinstance(subject, Program):
        subject = load(subject, **options)
    elif options:
        raise InvalidInput(f"{', '.join(options)} goes to the call that makes the program, or with a path")
    return _core.examine(subject._subject, subject._request.line(command, **flags))


def check(
    program: Program | Path, *, runtime: str | None = None, assertions: Assertions = (), **options: Any
) -> Report:
    """Verifies a program. A path is loaded first, with the options."""
    examination = _examine("check", program, options, runtime=runtime, **{"assert": assertions})
    return Report(examination.json(), examination.text())


def simulate(
    program: Program | Path,
    cost: Cost | None = None,
    *,
    runtime: str | None = None,
    assertions: Assertions = (),
    **options: Any,
) -> Timeline:
    """Verifies and times a program, under costs such as {"F": 1, "B": 2}, or a job on its `gpu`."""
    return Timeline(_examine("sim", program, options, cost=cost, runtime=runtime, **{"assert": assertions}))


def search(
    pp: int,
    microbatches: int,
    *,
    vp: int = 1,
    cost: Cost | None = None,
    max_activations: int | None = None,
    placement: str | None = None,
    effort: float = 1,
    seed: int = 0,
    lowering: str | None = None,
    runtime: str | None = None,
) -> Search:
    """Finds the fastest order within a memory limit."""
    request = Request.of([], {"pp": pp, "vp": vp, "microbatches": microbatches, "lowering": lowering})
    words = request.line(
        "search",
        cost=cost,
        max_activations=max_activations,
        placement=placement,
        effort=effort,
        seed=seed,
        runtime=runtime,
    )
    return Search(_core.search(words), request)


def plan(
    job: Path | None = None,
    *,
    gpu: Path,
    gpus: int | None = None,
    global_batch: int | None = None,
    seq: int | None = None,
    env: Mapping[str, object] | None = None,
    flags: str | Sequence[str] = (),
    runtime: str | None = None,
) -> Planning:
    """Finds the fastest layouts of a script, a log or a config.json, or of Megatron's `flags` alone."""
    options = {"gpu": gpu, "gpus": gpus, "global_batch": global_batch, "seq": seq, "env": env, "flags": flags}
    request = Request.of([] if job is None else [path_word(job)], options)
    return Planning(*_core.plan(request.line("plan", runtime=runtime)))
