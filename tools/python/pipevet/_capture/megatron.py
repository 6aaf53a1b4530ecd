"""Records Megatron-Core's schedule functions, on each rank in turn."""

import dataclasses
import difflib
import importlib.util
import inspect
import sys
import warnings
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch import distributed

from .._errors import CannotCapture, InvalidInput
from .document import program_of
from .patches import Patches, part_of
from .rank import record_alone
from .recorder import Log, Recorder

_NEEDS_TRITON = "megatron.core.transformer.moe.ops.paged_stash"
# Megatron's config would ask for experts and bf16 with these options, which the schedule itself does not
# need.
_COMBINED = (
    "overlap_moe_expert_parallel_comm",
    "delay_wgrad_compute",
    "ep_overlap_early_attn_memory_release",
)
_MESH = ("tensor_model_parallel_size", "context_parallel_size", "expert_model_parallel_size")
_SIZES = ("pipeline_model_parallel_size", "virtual_pipeline_model_parallel_size")


def _import() -> ModuleType:
    lacks_triton = _NEEDS_TRITON not in sys.modules and importlib.util.find_spec("triton") is None
    if lacks_triton:
        sys.modules[_NEEDS_TRITON] = mock.MagicMock()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Megatron warns of every GPU library that is not there.
            importlib.import_module(".megatron_model", __package__)
            return importlib.import_module("megatron.core")
    except Exception as error:
        raise CannotCapture(f"Megatron-Core cannot be imported on this machine: {error!r}") from error
    finally:
        if lacks_triton:
            del sys.modules[_NEEDS_TRITON]


def _check(given: Mapping[str, Any]) -> None:
    from megatron.core.transformer import TransformerConfig

    known = [field.name for field in dataclasses.fields(TransformerConfig)]
    for name, value in given.items():
        if name in (*_SIZES, "hidden_size") or (name in _MESH and value != 1):
            raise InvalidInput(f"only the pipeline is captured, with the sizes pp and vp; leave out {name}")
        if name not in known and name != "mtp_standalone":
            guess = "".join(f"; did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
            raise InvalidInput(f"this Megatron-Core's TransformerConfig has no field {name}{guess}")


def _config(pp: int, vp: int, given: Mapping[str, Any]) -> Any:
    from megatron.core.transformer import TransformerConfig

    from .megatron_model import SHAPE

    overlap = given.get("overlap_p2p_comm", vp > 1)
    fields = {
        "num_layers": pp * vp,
        "num_attention_heads": 1,
        "pipeline_dtype": torch.float32,
        "pipeline_model_parallel_size": pp,
        "virtual_pipeline_model_parallel_size": vp if vp > 1 else None,
        "overlap_p2p_comm": overlap,
        "batch_p2p_comm": not overlap,
        "deallocate_pipeline_outputs": True,
        "moe_token_dispatcher_type": "alltoall",
        **given,
        "hidden_size": SHAPE[2],
    }
    later = {name: fields.pop(name) for name in (*_COMBINED, "mtp_standalone") if name in fields}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Megatron warns of its own defaults.
        config = TransformerConfig(**fields)
    vars(config).update(later)
    return config


def _enter(recorder: Recorder, patches: Patches, config: Any) -> None:
    from megatron.core import parallel_state
    from megatron.core.pipeline_parallel import utils

    for module in (parallel_state, utils):
        patches.keep(module)
    vars(utils).update(_COMP_STREAM=None, _COMM_STREAM=None)
    with recorder.muted():
        distributed.init_process_group("nccl")
        parallel_state.destroy_model_parallel()
        parallel_state.initialize_model_parallel(
            pipeline_model_parallel_size=recorder.size,
            virtual_pipeline_model_parallel_size=config.virtual_pipeline_model_parallel_size,
        )
    group = parallel_state.get_pipeline_model_parallel_group()
    group.comm = "pp"
    if getattr(config, "pipeline_model_parallel_comm_backend", None) == "ucc":
        table = distributed.distributed_c10d._world.pg_map
        table[group] = ("ucc", table[group][1])
    recorder.use_stand_in_model()
    recorder.follows_streams = not getattr(config, _COMBINED[0], False)


def _foresee(tensor: torch.Tensor) -> bool:
    """Fills a receive with the true shape if it is one that variable_seq_lengths sends ahead of a tensor."""
    from .megatron_model import SHAPE

    is_shape = tensor.dtype == torch.int64 and tensor.shape == (len(SHAPE),)
    if is_shape:
        tensor.copy_(torch.tensor(SHAPE))
    return bool(is_shape)


def record(
    pp: int,
    vp: int,
    microbatches: int,
    forward_only: bool,
    function: Callable[..., object] | None,
    given: Mapping[str, Any],
) -> dict[str, Any]:
    core = _import()
    _check(given)
    from megatron.core.pipeline_parallel import schedules

    from .megatron_model import SHAPE, Chunk, forward_step

    def body(recorder: Recorder, patches: Patches) -> None:
        config = _config(pp, vp, given)
        _enter(recorder, patches, config)
        recorder.foresee = _foresee
        schedule = function or part_of(schedules, "get_forward_backward_func")()
        arguments = {
            "forward_step_func": forward_step,
            "data_iterator": [iter(range(microbatches)) for _ in range(vp)],
            "model": [Chunk(recorder, config, chunk, vp) for chunk in range(vp)],
            "num_microbatches": microbatches,
            "seq_length": SHAPE[0],
            "micro_batch_size": SHAPE[1],
            "forward_only": forward_only,
        }
        try:
            inspect.signature(schedule).bind(**arguments)
        except TypeError as error:
            raise CannotCapture(
                f"{schedule} does not take the arguments of a Megatron-Core schedule: {error}"
            ) from None
        with torch.set_grad_enabled(not forward_only):
            schedule(**arguments)

    def rank_log(rank: int) -> Log:
        recorder = Recorder(rank, pp)
        return record_alone(recorder, lambda patches: body(recorder, patches))

    version = getattr(core, "__version__", None)
    source = {"framework": "megatron-core", "version": version}
    header = {"stages": pp * vp, "microbatches": microbatches, "forward_only": forward_only}
    return program_of(
        [rank_log(rank) for rank in range(pp)],
        source,
        **header,
        megatron=version,
        placement=[stage % pp for stage in range(pp * vp)],
    )
