"""Finds the model's parameters, their names, and what their framework says about how they are cut."""

import gc
import hashlib
import re
import sys
from collections import Counter
from typing import NamedTuple

import torch

from .. import sites
from ..memory import has_memory, local, unseen
from ..ranks.link import bytes_of
from .summary import Parameter

_WRAPPERS = re.compile(r"^(module\.)+|_checkpoint_wrapped_module\.|_fsdp_wrapped_module\.|_orig_mod\.")


class Owned(NamedTuple):
    tensor: torch.Tensor
    name: str
    module: torch.nn.Module | None


def digest(tensor: torch.Tensor) -> bytes:
    return hashlib.blake2b(bytes_of(tensor), digest_size=16).digest()


def root_modules() -> list[torch.nn.Module]:
    """The modules that this rank has made and that are part of no other, the largest first."""
    modules = [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module)]
    modules = [module for module in modules if "_modules" in vars(module)]
    children = {id(child) for module in modules for child in module._modules.values()}
    roots = [module for module in modules if id(module) not in children]
    return sorted(roots, key=lambda root: -sum(1 for _ in torch.nn.Module.modules(root)))


def model_parameters() -> list[Owned]:
    found: dict[int, Owned] = {}
    for root in root_modules():
        for prefix, module in torch.nn.Module.named_modules(root):
            for name, tensor in module._parameters.items():
                if tensor is not None and has_memory(local(tensor)) and not tensor.is_meta:
                    full = _WRAPPERS.sub("", f"{prefix}.{name}".lstrip("."))
                    found.setdefault(id(tensor), Owned(tensor, full, module))
    return list(found.values())


def variable_name(tensor: torch.Tensor) -> str | None:
    """What the running code of the user's calls a tensor that is in no module."""
    frames = filter(sites.is_users, sites.frames())
    variables = (each for frame in frames for each in (*frame.f_globals.items(), *frame.f_locals.items()))
    return next((name for name, value in variables if value is tensor), None)


def _megatron_shard(tensor: torch.Tensor) -> tuple[int, ...] | None:
    state = sys.modules.get("megatron.core.parallel_state")
    if state is None or not state.model_parallel_is_initialized():
        return None
    is_expert, is_cut = (
        not getattr(tensor, "allreduce", True),
        getattr(tensor, "tensor_model_parallel", False),
    )
    if is_expert:
        within = state.get_expert_tensor_parallel_rank() * is_cut, state.get_expert_model_parallel_rank()
    else:
        within = state.get_tensor_model_parallel_rank() * is_cut, -1
    # The ends of a pipeline may share their embedding, and nothing else.
    may_be_tied = getattr(tensor, "is_embedding_or_output_parameter", False) or hasattr(
        tensor, "shared_embedding"
    )
    return (-1 if may_be_tied else state.get_pipeline_model_parallel_rank(), *within)


def _shard(tensor: torch.Tensor) -> tuple[int, ...] | None:
    if hasattr(tensor, "device_mesh"):
        places = zip(tensor.device_mesh.get_coordinate() or (), tensor.placements, strict=False)
        return tuple(coordinate for coordinate, placement in places if not placement.is_replicate())
    if getattr(tensor, "_is_flat_param", False):
        return (-1, digest(tensor)[0], torch.distributed.get_rank())
    return _megatron_shard(tensor) if hasattr(tensor, "main_grad") else None


class Census:
    """Describes tensors as they are now, and numbers those that are equal."""

    def __init__(self) -> None:
        self._seen: Counter[tuple[bytes, str]] = Counter()

    def describe(self, owned: Owned) -> Parameter:
        with unseen():
            values = local(owned.tensor)
            is_constant = bool((values == values.flatten()[:1]).all())
        own = digest(values)
        key = own, owned.name if is_constant else ""
        self._seen[key] += 1
        is_norm = "norm" in type(owned.module).__name__.lower()
        shape, shard = tuple(values.shape), _shard(owned.tensor)
        return Parameter(owned.name, shape, own, is_constant, is_norm, shard, self._seen[key] - 1)
