"""Finds tensors that are on another device than the code needs them on."""

from collections.abc import Sequence

import torch

from .. import sites
from ..recorder import Recorder
from ..transport import Call
from .places import HOST, is_gpu, is_host, name_of

# The functions that move nothing themselves, and so refuse tensors on two devices.
_STRICT = """
    add sub mul div truediv floordiv pow mod and or xor eq ne lt le gt ge maximum minimum lerp addcmul addcdiv
    logical_and logical_or where masked_fill masked_scatter masked_select cat concat stack allclose equal
    matmul mm bmm mv dot outer addmm baddbmm einsum linear conv1d conv2d conv3d embedding
    layer_norm rms_norm batch_norm group_norm scaled_dot_product_attention
    cross_entropy nll_loss mse_loss l1_loss kl_div binary_cross_entropy binary_cross_entropy_with_logits
    index_select index_add index_copy index_fill gather scatter scatter_add take_along_dim
"""
_NAMES = {
    form.format(name) for name in _STRICT.split() for form in ("{}", "{}_", "__{}__", "__r{}__", "__i{}__")
}


def _report(recorder: Recorder, message: str, hint: str) -> None:
    site = sites.here()
    is_new = not any(note["rule"] == "device" and note["at"] == site for note in recorder.log.notes)
    if is_new and not recorder.is_muted and not recorder.has_stand_in_model:
        recorder.note("device", message, hint=hint)


def is_strict(name: str) -> bool:
    return name in _NAMES or name == "__getitem__"


def check_function(recorder: Recorder, name: str, operands: Sequence[torch.Tensor]) -> None:
    known = [(each, place) for each in operands if (place := recorder.places.of(each)) is not None]
    if name == "__getitem__":
        # An index may be on the host, wherever the tensor is.
        known = [(each, place) for each, place in known if each is operands[0] or is_gpu(place)]
    # So may a scalar.
    places = sorted({max(place, HOST) for each, place in known if each.dim() > 0 or is_gpu(place)})
    if name == "__getitem__" and not all(each.dim() for each, _ in known):
        return
    if len(places) > 1:
        _report(
            recorder,
            f"{name.strip('_')} gets tensors on {' and on '.join(map(name_of, places))}",
            "move one with .to(other.device); .cuda() goes to the current GPU, wherever the other is",
        )


def check_call(recorder: Recorder, call: Call) -> None:
    """For a call on NCCL. A script that uses no GPU at all is taken to name that back end only for show."""
    places = recorder.places
    if places.uses_gpu and any(is_host(places.of(tensor)) for tensor in [*call.inputs, *call.outputs]):
        _report(
            recorder, f"{call.name} gets a tensor on cpu, and its group has only NCCL", "move it to the GPU"
        )
