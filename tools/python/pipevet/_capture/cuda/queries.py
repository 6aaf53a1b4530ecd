"""Answers what code asks of torch.cuda and torch.accelerator, as one of several A100s would."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch

from .. import sites
from ..patches import Patches, always, class_like
from ..recorder import Recorder

_NAME, _CAPABILITY, _BYTES = "NVIDIA A100-SXM4-80GB", (8, 0), 80 << 30
# Functions of either module, with what they return here.
_ANSWERS = {
    "init empty_cache empty_host_cache ipc_collect set_per_process_memory_fraction": None,
    "reset_peak_memory_stats reset_accumulated_memory_stats": None,
    "reset_max_memory_allocated reset_max_memory_cached": None,
    "memory_allocated max_memory_allocated memory_reserved max_memory_reserved": 0,
    "memory_cached max_memory_cached device_memory_used utilization": 0,
    "mem_get_info get_memory_info": (_BYTES, _BYTES),
    "memory_summary": "",
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "get_device_name": _NAME,
}
_PROPERTIES = SimpleNamespace(
    name=_NAME,
    major=_CAPABILITY[0],
    minor=_CAPABILITY[1],
    total_memory=_BYTES,
    multi_processor_count=108,
    uuid="0",
    gcnArchName=_NAME,
)


def _outside_pytorch(patches: Patches, owner: object, name: str, answer: Callable[[], object]) -> None:
    """Answers only the user's code and libraries. PyTorch and Triton would reach for the driver."""
    real = getattr(owner, name)

    def asked(*args: Any, **kwargs: Any) -> Any:
        return real(*args, **kwargs) if sites.is_pytorchs(sys._getframe(1)) else answer()

    patches.set(owner, name, asked)


def _install_current_device(recorder: Recorder, patches: Patches) -> None:
    places = recorder.places

    def set_device(device: object) -> None:
        place = places.meant_by(device, from_pytorch=True)
        if place is not None and place >= 0:
            places.current = place

    @contextmanager
    def on_device(device: object) -> Iterator[None]:
        before = places.current
        set_device(device)
        try:
            yield
        finally:
            places.current = before

    patches.set(torch.cuda, "device", class_like(type(on_device(0)), on_device))
    patches.set(torch.cuda, "set_device", set_device)
    patches.set(torch.cuda, "current_device", lambda: places.current)
    for name in ("set_device_index", "set_device_idx"):
        patches.set(torch.accelerator, name, lambda device: set_device(device))
    for name in ("current_device_index", "current_device_idx"):
        patches.set(torch.accelerator, name, lambda: places.current)


def install(recorder: Recorder, patches: Patches) -> None:
    cuda, accelerator = torch.cuda, torch.accelerator
    for owner in (cuda, cuda.memory, accelerator, accelerator.memory):
        for names, answer in _ANSWERS.items():
            for name in filter(vars(owner).__contains__, names.split()):
                patches.set(owner, name, always(answer))
        patches.set(owner, "memory_stats", lambda device=None: defaultdict(int))
    for name in ("range_push", "range_pop", "mark"):
        patches.set(cuda.nvtx, name, always(None))
    patches.set(cuda, "get_device_capability", always(_CAPABILITY))
    patches.set(cuda, "get_device_properties", always(_PROPERTIES))
    for owner in (cuda, accelerator):
        _outside_pytorch(patches, owner, "is_available", always(True))
        _outside_pytorch(patches, owner, "device_count", lambda: recorder.size)
    _outside_pytorch(patches, cuda, "is_initialized", lambda: recorder.places.uses_gpu)
    _outside_pytorch(patches, accelerator, "current_accelerator", always(torch.device("cuda")))
    _outside_pytorch(patches, torch._utils, "_get_available_device_type", always("cuda"))
    _install_current_device(recorder, patches)
