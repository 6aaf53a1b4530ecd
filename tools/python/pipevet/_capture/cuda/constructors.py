"""Builds for the CPU those of PyTorch's objects that are asked to work on a GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.nn.parallel import DistributedDataParallel
from torch.utils import _device
from torch.utils import _pytree as pytree

from ..patches import Patches
from ..recorder import Recorder
from .places import HOST, GpuType, is_gpu, token

# Low enough that the first steps do not overflow float16, and so are not skipped.
_LOSS_SCALE = 2.0**10
_LEGACY_TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Byte", "Bool")


def _legacy_type(name: str) -> type:
    """A class such as torch.cuda.FloatTensor."""
    on_host = getattr(torch, name)

    class Meta(type):
        def __call__(cls, *args: object, **kwargs: object) -> object:
            return torch.zeros(0, dtype=on_host.dtype, device="cuda").new(*args).to("cuda")

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, on_host)

    return Meta(name, (), {"__module__": "torch.cuda", "dtype": on_host.dtype})


def install(recorder: Recorder, patches: Patches) -> None:
    places = recorder.places

    def replaces_init(owner: type) -> Callable[[Callable[..., None]], None]:
        """The decorated function is given the real `__init__` before its arguments."""
        real = vars(owner)["__init__"]
        return lambda new: patches.set(owner, "__init__", lambda *args, **kwargs: new(real, *args, **kwargs))

    @replaces_init(DistributedDataParallel)
    def _(
        init: Any,
        self: Any,
        module: Any,
        device_ids: Any = None,
        output_device: Any = None,
        *more: Any,
        **kw: Any,
    ) -> None:
        init(self, module, None, None, *more, **kw)
        if device_ids:
            gpu = token(places.meant_by(device_ids[0], from_pytorch=False))
            self.register_forward_pre_hook(
                lambda _, *inputs: pytree.tree_map_only(torch.Tensor, lambda each: each.to(gpu), inputs),
                with_kwargs=True,
            )

    @replaces_init(DeviceMesh)
    def _(init: Any, self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda" and not places.uses_gpu and places.current == 0:
            places.current = recorder.rank  # A mesh chooses the GPU of a rank that has not.
        places.uses_gpu = places.uses_gpu or device_type == "cuda"
        init(self, GpuType("cpu") if device_type == "cuda" else device_type, *args, **kwargs)

    @replaces_init(torch.autocast)
    def _(init: Any, self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        usual = torch.float16 if device_type == "cuda" else None
        init(self, "cpu" if device_type == "cuda" else device_type, dtype or usual, *args, **kwargs)

    @replaces_init(torch.amp.GradScaler)
    def _(
        init: Any, self: Any, device: str = "", init_scale: float = _LOSS_SCALE, *more: Any, **kw: Any
    ) -> None:
        init(self, "cpu", min(init_scale, _LOSS_SCALE), *more, **kw)

    @replaces_init(_device.DeviceContext)
    def _(init: Any, self: Any, device: Any) -> None:
        init(self, device)
        place = places.meant_by(device, from_pytorch=False)
        self.device = token(place) if is_gpu(place) else self.device

    for kind in _LEGACY_TYPES:
        patches.set(torch.cuda, f"{kind}Tensor", _legacy_type(f"{kind}Tensor"))
    storage_at = torch._C._construct_storage_from_data_pointer
    patches.set(torch._C, storage_at.__name__, lambda at, device, size: storage_at(at, token(HOST), size))
    patches.set(torch.serialization, "default_restore_location", lambda storage, location: storage)
