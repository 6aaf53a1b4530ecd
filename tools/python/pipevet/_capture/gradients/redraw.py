"""Gives two layouts of a model the same weights: each is drawn whole from its name, and then cut."""

import importlib
import zlib
from collections.abc import Sequence
from typing import Any

import torch

from ..memory import local, unseen
from .parameters import model_parameters, root_modules


def _whole(name: str, shape: Sequence[int]) -> torch.Tensor:
    spread = min(0.3, shape[-1] ** -0.5) if len(shape) > 1 else 0.3  # Larger weights amplify rounding.
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    with unseen():
        return spread * torch.randn(tuple(shape), generator=generator, device="cpu")


def _megatron_parts(root: Any) -> list[Any]:
    """The ShardedTensors that a Megatron model would save."""
    while hasattr(root, "module"):
        root = root.module
    if not hasattr(root, "sharded_state_dict"):
        return []
    state = root.sharded_state_dict()
    importlib.import_module("megatron.core.dist_checkpointing.mapping").apply_factories(state)
    entries = [each for value in state.values() for each in (value if isinstance(value, list) else [value])]
    return [each for each in entries if hasattr(each, "global_offset")]


def _own_part(whole: torch.Tensor, tensor: Any) -> torch.Tensor:
    if not hasattr(tensor, "device_mesh"):
        return whole
    distribute = importlib.import_module("torch.distributed.tensor").distribute_tensor
    return local(distribute(whole, tensor.device_mesh, tensor.placements, src_data_rank=None))


@torch.no_grad()  # type: ignore[untyped-decorator]
def redraw() -> None:
    """Shards that are cut by hand declare nothing, and so do not come out the same."""
    parameters = model_parameters()
    for tensor, name, _ in parameters:
        if tensor.is_floating_point():
            local(tensor).data.copy_(_own_part(_whole(name, tensor.shape), tensor))
    storages = {local(each.tensor).untyped_storage() for each in parameters}
    for root in root_modules():
        for part in _megatron_parts(root):
            if part.data is not None and part.data.untyped_storage() in storages:
                sizes = [1] * part.prepend_axis_num + list(part.local_shape)
                own = tuple(
                    slice(start, start + size) for start, size in zip(part.global_offset, sizes, strict=True)
                )
                part.data.data.copy_(_whole(part.key, part.global_shape)[own].reshape(part.data.shape))
