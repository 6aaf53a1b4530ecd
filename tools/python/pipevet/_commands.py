"""The commands, as functions."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import _core
from ._errors import InvalidInput
from ._program import Program, load
from ._requests import CheckOptions, Path, SearchRequest, file_path, input_request, texts, version_text, whole
from ._results import Diagnosis, Planning, Report, Search, Timeline

Cost = Mapping[str, float] | Path
Assertions = str | Sequence[str]


def _as_program(given: Program | Path, options: Mapping[str, Any]) -> Program:
    if not isinstance(given, Program):
        return load(given, **options)
    if options:
        raise InvalidInput(f"{', '.join(options)} goes to the call that makes the program, or with a path")
    return given


def check(
    program: Program | Path, *, runtime: str | None = None, assertions: Assertions = (), **options: Any
) -> Report:
    """Verifies a program. A path is loaded first, with the options."""
    return Report(_core.check(_as_program(program, options)._input, CheckOptions(runtime, texts(assertions))))


def simulate(
    program: Program | Path,
    cost: Cost | None = None,
    *,
    runtime: str | None = None,
    assertions: Assertions = (),
    **options: Any,
) -> Timeline:
    """Verifies and times a program, under costs such as {"F": 1, "B": 2}, or a job on its `gpu`."""
    timed, checks = _as_program(program, options), CheckOptions(runtime, texts(assertions))
    return Timeline(_core.simulate(timed._input, checks, texts(cost)), timed, checks)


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
    torch: str | None = None,
) -> Search:
    """Finds the fastest order within a memory limit."""
    request = SearchRequest(
        pp=whole("pp", pp),
        vp=1 if vp is None else whole("vp", vp),
        microbatches=whole("microbatches", microbatches),
        max_activations=None
        if max_activations is None
        else whole("max_activations", max_activations, least=0),
        placement=placement,
        effort=1 if effort is None else float(effort),
        seed=whole("seed", seed or 0, least=0),
        lowering=lowering,
        torch=None if torch is None else version_text(torch),
        checks=CheckOptions(runtime),
    )
    return Search(_core.search(request, texts(cost)), request)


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
    torch: str | None = None,
    megatron: str | None = None,
    calibrate: Path | Sequence[Path] | None = None,
) -> Planning:
    """Finds the fastest layouts of a script, a log or a config.json, or of Megatron's `flags` alone."""
    options = {"gpu": gpu, "gpus": gpus, "global_batch": global_batch, "seq": seq, "env": env, "flags": flags}
    options |= {"torch": torch, "megatron": megatron}
    request = input_request({**options, "calibrate": calibrate}, file=None if job is None else file_path(job))
    return Planning(_core.plan(request, CheckOptions(runtime)))


def diagnose(path: Path, *more: Path) -> Diagnosis:
    """Names the cause of a hang, from dumps, logs or folders of them, and perhaps the job."""
    return Diagnosis(_core.diagnose([file_path(each) for each in (path, *more)]))
