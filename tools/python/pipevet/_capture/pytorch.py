"""Records a torch.distributed.pipelining schedule by running it, on each rank in turn, over tiny stages."""

import copy
import inspect
import logging
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from types import MethodType
from typing import Any

import torch
from torch import distributed
from torch.distributed.pipelining import PipelineStage, schedules

from .._errors import InvalidInput
from .document import program_of
from .patches import Patches, part_of
from .pytorch_stage import WIDTH, Stage
from .rank import record_alone
from .recorder import Log, Recorder

Make = Callable[[Any], Any]

# The switches of torch.distributed.config that give a pipeline more communicators, with their runtimes.
_RUNTIMES = {"pipeline_per_direction_p2p": "torch-per-direction", "pipeline_per_edge_p2p": "torch-per-edge"}


def _loss(output: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return output.sum()


def _is_single(kind: type) -> bool:
    """Whether a schedule class has one stage on each rank."""
    return issubclass(kind, schedules.PipelineScheduleSingle)


def _switches_on() -> list[str]:
    return [name for name in _RUNTIMES if getattr(getattr(distributed, "config", None), name, False)]


def _enter(recorder: Recorder, patches: Patches) -> None:
    distributed.init_process_group("nccl")
    distributed.group.WORLD.comm = "pp"
    recorder.use_stand_in_model()
    # The handshake before the first step is no part of one.
    for base, name in [
        (schedules.PipelineScheduleSingle, "_initialize_stage"),
        (schedules.PipelineScheduleMulti, "_initialize_stages"),
    ]:
        patches.set(base, name, recorder.muted()(part_of(base, name)))
    # The calls are recorded on one communicator, and the program's runtime deals them out.
    for name in _switches_on():
        patches.enter_context(distributed.config.patch({name: False}))
    # An exception is a finding, and needs no log of the whole schedule.
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("torch.distributed.pipelining"):
            patches.set(logging.getLogger(name), "disabled", True)


def _construct(kind: type, make: Make, recorder: Recorder, placement: list[int]) -> Any:
    with recorder.muted():
        stages = [
            Stage(recorder, index, len(placement))
            for index, rank in enumerate(placement)
            if rank == recorder.rank
        ]
    return make(stages[0] if _is_single(kind) else stages)


def _step(recorder: Recorder, schedule: Any) -> None:
    stages = [schedule._stage] if _is_single(type(schedule)) else schedule._stages
    batch = torch.ones(schedule._n_microbatches, WIDTH, requires_grad=True)
    with torch.enable_grad():
        schedule.step(*([batch] if any(stage.is_first for stage in stages) else []), target=batch.detach())


def _placement_of(schedule: Any) -> list[int]:
    if _is_single(type(schedule)):
        return list(range(part_of(schedule, "_num_stages")))
    ranks = part_of(schedule, "stage_index_to_group_rank")
    return [ranks[stage] for stage in range(schedule._num_stages)]


def _record(
    kind: type, placement: list[int], build: Callable[[Recorder], Any], microbatches: int, trains: bool
) -> dict[str, Any]:
    size = max(placement) + 1

    def body(recorder: Recorder, patches: Patches) -> None:
        _enter(recorder, patches)
        _step(recorder, build(recorder))

    def rank_log(rank: int) -> Log:
        recorder = Recorder(rank, size)
        return record_alone(recorder, lambda patches: body(recorder, patches))

    source = {"framework": "torch", "version": torch.__version__, "class": kind.__name__}
    header = {
        "stages": len(placement),
        "microbatches": microbatches,
        "placement": placement,
        "forward_only": not trains,
    }
    if switches := list(_switches_on()):
        header["runtime"] = _RUNTIMES[switches[-1]]
    return program_of([rank_log(rank) for rank in range(size)], source, **header)


def _inspect(rank: int, placement: list[int], kind: type, make: Make) -> Any:
    """The schedule as a rank would construct it, or None if it raises."""
    recorder = Recorder(rank, max(placement) + 1)
    made: list[Any] = []

    def body(patches: Patches) -> None:
        _enter(recorder, patches)
        made.append(_construct(kind, make, recorder, placement))

    record_alone(recorder, body)
    return made[0] if made else None


def _record_class(
    kind: type, pp: int, vp: int | None, microbatches: int, options: Mapping[str, Any]
) -> dict[str, Any]:
    if _is_single(kind) and vp not in (None, 1):
        raise InvalidInput(f"{kind.__name__} has one stage on each rank, so vp must be 1")
    vp = vp or (1 if _is_single(kind) else 2)
    options = {"loss_fn": _loss, **options}
    try:
        inspect.signature(kind).bind(None, microbatches, **options)
    except TypeError as error:
        raise InvalidInput(f"{kind.__name__}(stages, n_microbatches, ...) {error}") from None

    def make(stages: Any) -> Any:
        return kind(stages, microbatches, **options)

    # Only a schedule that exists can say where its stages go.
    looped = [stage % pp for stage in range(pp * vp)]
    first = _inspect(0, looped, kind, make)
    placement = looped if first is None else _placement_of(first)
    trains = options["loss_fn"] is not None
    return _record(
        kind, placement, lambda recorder: _construct(kind, make, recorder, placement), microbatches, trains
    )


def _constructor_of(schedule: Any) -> Make:
    """A function that constructs a schedule like this one from stages.

    The constructor's arguments are looked for among the schedule's attributes. One that is not there is not
    guessed.
    """
    _, *formals = inspect.signature(type(schedule)).parameters.values()
    names = [
        formal.name for formal in formals if formal.kind not in (formal.VAR_POSITIONAL, formal.VAR_KEYWORD)
    ]
    if any(formal.kind == formal.VAR_KEYWORD for formal in formals):
        names.append("n_microbatches")
    known = {name.lstrip("_"): value for name, value in vars(schedule).items()}
    return lambda stages: type(schedule)(stages, **{name: known[name] for name in names})


def _is_data(value: object) -> bool:
    """Whether a value is plain data, which can be compared by its contents."""
    if isinstance(value, Mapping):
        return all(map(_is_data, value.values()))
    if isinstance(value, list | tuple | set | deque):
        return all(map(_is_data, value))
    return value is None or isinstance(value, int | float | str | range | Enum)


def _holds_stage(value: object) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_holds_stage, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, PipelineStage)


def _differences(schedule: Any, here: Any, there: Any) -> dict[str, Any] | None:
    """The attributes that differ on another rank, or None if they cannot be told.

    `here` and `there` are newly constructed, for the schedule's own rank and for the other.
    """
    if here is None or there is None:
        return None
    if any(_holds_stage(value) for name, value in vars(there).items() if name not in ("_stage", "_stages")):
        return None
    differing = {
        name: value
        for name, value in vars(there).items()
        if _is_data(value) and value != vars(here).get(name)
    }
    return differing if all(vars(schedule).get(name) == vars(here).get(name) for name in differing) else None


def _transplant(schedule: Any, recorder: Recorder, placement: list[int]) -> Any:
    """A copy of the schedule for this rank, on our stages and as it was before its first step."""
    twin = copy.copy(schedule)
    for name, value in vars(schedule).items():
        if isinstance(value, dict | list | set):
            setattr(twin, name, copy.copy(value))
        elif name.endswith("_initialized"):
            setattr(twin, name, False)
        elif name.endswith(("_chunk_spec", "_merge_spec")):
            setattr(twin, name, None)
    functions = getattr(twin, "_comp_type_to_function_map", {})
    for key, function in functions.items():
        if getattr(function, "__self__", None) is schedule:
            functions[key] = MethodType(function.__func__, twin)
    twin._loss_fn = schedule._loss_fn and _loss
    stages = _construct(type(schedule), lambda stages: stages, recorder, placement)
    if _is_single(type(schedule)):
        twin._stage = stages
    else:
        twin._stages, twin.rank = stages, recorder.rank
        for stage in stages:
            stage.stage_index_to_group_rank = dict(enumerate(placement))
    return twin


def _record_instance(schedule: Any) -> dict[str, Any]:
    kind, placement = type(schedule), _placement_of(schedule)
    own = schedule._stage.stage_index if _is_single(kind) else schedule.rank
    # A constructor of the user's may work out something else on each rank, so it is run for each.
    is_custom = kind.__init__.__module__ != schedules.__name__
    fresh = [
        _inspect(rank, placement, kind, _constructor_of(schedule))
        for rank in range(max(placement) + 1)
        if is_custom
    ]

    def build(recorder: Recorder) -> Any:
        twin = _transplant(schedule, recorder, placement)
        differences = _differences(schedule, fresh[own], fresh[recorder.rank]) if is_custom else {}
        vars(twin).update(differences or {})
        # A method that was replaced on the object is still bound to it.
        replaced = [name for name, value in vars(twin).items() if callable(value) and hasattr(kind, name)]
        for name in replaced:
            delattr(twin, name)
        if differences is None or replaced:
            recorder.doubt(
                f"what this {kind.__name__} would be on other ranks cannot be told from one",
                hint=f"give the class: from_torch({kind.__name__}, pp=..., microbatches=...)",
            )
        return twin

    return _record(kind, placement, build, schedule._n_microbatches, schedule._loss_fn is not None)


def record(
    schedule: Any, pp: int | None, vp: int | None, microbatches: int | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    kind = schedule if isinstance(schedule, type) else type(schedule)
    if not issubclass(kind, schedules.PipelineScheduleSingle | schedules.PipelineScheduleMulti):
        raise InvalidInput(
            f"{kind.__name__} is no subclass of PipelineScheduleSingle or PipelineScheduleMulti"
        )
    if kind is not schedule:
        if options or (pp, vp, microbatches) != (None, None, None):
            raise InvalidInput(
                "a schedule that exists has its own sizes and options; give those with a class"
            )
        return _record_instance(schedule)
    if pp is None or microbatches is None:
        raise InvalidInput("a class needs its sizes: from_torch(cls, pp=..., microbatches=...)")
    return _record_class(kind, pp, vp, microbatches, options)
