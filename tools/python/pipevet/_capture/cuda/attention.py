"""Stands in for what PyTorch's attention has only on a GPU: two functions, and the rules for DTensors."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding
from torch.nn.attention import flex_attention as flex

from ..patches import Patches


def _scores(query: Tensor, key: Tensor, scale: float | None) -> Tensor:
    """Here the heads are the third dimension from the end, and the tokens the second."""
    wide = torch.promote_types(query.dtype, torch.float32)
    key = key.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
    return query.to(wide) @ key.to(wide).mT * (query.shape[-1] ** -0.5 if scale is None else scale)


def _attend(scores: Tensor, is_visible: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    """The output, which is 0 for a query that sees nothing, and the scores, with hidden ones lowest."""
    scores = scores.masked_fill(~is_visible, torch.finfo(torch.float32).min)
    values = value.repeat_interleave(scores.shape[-3] // value.shape[-3], -3).to(scores.dtype)
    return ((scores.softmax(-1) * is_visible) @ values).to(value.dtype), scores


def _flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor] | None = None,
    block_mask: Any = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: object = None,
    *,
    return_aux: Any = None,
) -> Any:
    scores = _scores(query, key, scale)
    indices = torch.meshgrid(
        [scores.new_ones(size).long().cumsum(0) - 1 for size in scores.shape], indexing="ij"
    )
    scores = scores if score_mod is None else score_mod(scores, *indices)
    is_visible = torch.ones_like(scores, dtype=torch.bool)
    if block_mask is not None:
        rows, columns = (
            index[0, 0] // size for index, size in zip(indices[2:], block_mask.BLOCK_SIZE, strict=True)
        )
        is_visible = block_mask.to_dense().bool()[..., rows, columns] & block_mask.mask_mod(*indices)
    output, scores = _attend(scores, is_visible, value)
    if return_aux is not None:
        extras = {"lse": scores.logsumexp(-1), "max_scores": scores.amax(-1).detach()}
        return output, flex.AuxOutput(
            **{name: each for name, each in extras.items() if getattr(return_aux, name)}
        )
    return (output, scores.logsumexp(-1)) if return_lse else output


def _positions(starts: Tensor, tokens: int) -> tuple[Tensor, Tensor]:
    """The sequence of each packed token, and how far it is from that sequence's end."""
    index = starts.new_ones(tokens).cumsum(0) - 1
    sequence = (index[:, None] >= starts[1:]).sum(1)
    return sequence, starts[(sequence + 1).clamp(max=len(starts) - 1)] - index


def _varlen_attn(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seq_q: Tensor,
    cu_seq_k: Tensor,
    max_q: int,
    max_k: int,
    *,
    return_aux: Any = None,
    scale: float | None = None,
    window_size: tuple[int, int] = (-1, -1),
    enable_gqa: bool = False,
    num_splits: int | None = None,
) -> Any:
    (sequence_q, left_q), (sequence_k, left_k) = (
        _positions(cu_seq_q, len(query)),
        _positions(cu_seq_k, len(key)),
    )
    is_visible, ahead = sequence_q[:, None] == sequence_k, left_q[:, None] - left_k
    for distance, most in zip((-ahead, ahead), window_size, strict=True):
        is_visible = is_visible if most < 0 else is_visible & (distance <= most)
    scores = _scores(query.transpose(0, 1), key.transpose(0, 1), scale)
    output, scores = _attend(scores, is_visible, value.transpose(0, 1))
    output = output.transpose(0, 1).contiguous()
    return (output, scores.logsumexp(-1)) if return_aux is not None and return_aux.lse else output


def _let_be_sharded(operator: Any, results: int) -> None:
    """Attention keeps a cut along its batch or along its heads."""

    def placements(*args: Any, attn_mask: Any = None, **options: Any) -> list[Any]:
        choices = []
        for dim in (None, 0, 1):
            placement = Replicate() if dim is None else Shard(dim)
            inputs = [placement if hasattr(each, "placements") else None for each in args]
            if attn_mask is not None:
                is_cut = dim is not None and attn_mask.ndim == 4 and attn_mask.shape[dim] > 1
                inputs.append(placement if is_cut else Replicate())
            choices.append(([placement] * results, inputs))
        return choices

    register_sharding(operator)(placements)


def install(patches: Patches) -> None:
    _let_be_sharded(torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default, 2)
    _let_be_sharded(torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default, 3)
    patches.everywhere(flex, "flex_attention", _flex_attention)
    if importlib.util.find_spec("torch.nn.attention.varlen") is not None:
        patches.everywhere(importlib.import_module("torch.nn.attention.varlen"), "varlen_attn", _varlen_attn)
