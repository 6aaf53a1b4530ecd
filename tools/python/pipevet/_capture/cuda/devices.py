"""Turns each GPU that a function is asked for into the CPU, and notes the place that was meant."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from .. import sites, values
from ..memory import has_memory, local
from ..patches import Patches
from ..recorder import Recorder
from . import mixing
from .places import HOST, PINNED, is_gpu, is_host, token

_MOVES = {"to", "cuda", "cpu", "pin_memory", "type_as", "type"}
_FACTORIES = _device._device_constructors()


def _tensors(args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    found = []
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif type(value) in (list, tuple) and len(value) < 4096:  # A longer one is data for a new tensor.
            found += [each for each in value if isinstance(each, torch.Tensor)]
    return found


def _is_device(value: object) -> bool:
    return type(value) is int or isinstance(value, str | torch.device)


class Devices(TorchFunctionMode):
    """Intercepts PyTorch's functions before they look at their arguments."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._places = recorder.places

    def enter_new_threads(self, patches: Patches) -> None:
        """A mode holds for one thread, and a data loader's threads pin their batches or move them."""
        start = threading.Thread.start

        def start_inside(thread: threading.Thread) -> None:
            run = thread.run

            def run_inside() -> None:
                with self:
                    run()

            vars(thread)["run"] = run_inside
            start(thread)

        patches.set(threading.Thread, "start", start_inside)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            return self._attribute(func, getattr(func.__self__, "__name__", ""), args)
        caller = sites.caller(sys._getframe(1))
        from_pytorch = sites.is_pytorchs(caller)
        if func is torch.device:
            return self._device(args, kwargs, from_pytorch)
        if name == "_parse_to":
            return self._parse_to(func, args, kwargs)
        if name in _MOVES and isinstance(args[0], torch.Tensor):
            return self._move(func, name, args, kwargs, from_pytorch)
        if name == "is_pinned":
            return self._places.of(args[0]) == PINNED
        operands = _tensors(args, kwargs)
        if self._places.uses_gpu and mixing.is_strict(name) and (not from_pytorch or sites.is_layer(caller)):
            mixing.check_function(self._recorder, name, operands)
        result = self._call(func, args, kwargs, operands, from_pytorch)
        if name == "detach" and not from_pytorch:
            self._recorder.on_detach(args[0], result)
        return result

    def _call(
        self, func: Any, args: Any, kwargs: dict[str, Any], operands: list[torch.Tensor], from_pytorch: bool
    ) -> Any:
        places, device, place = self._places, kwargs.get("device"), None
        if device is not None:
            place = places.meant_by(device, from_pytorch)
        elif func in _FACTORIES and not operands:
            default = _device.CURRENT_DEVICE
            place = HOST if default is None else places.meant_by(default, from_pytorch=False)
        if device is not None and place is not None:
            kwargs["device"] = "cpu"
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"], place = False, PINNED
        if func is torch.as_tensor and operands and operands[0] is args[0] and place is not None:
            return self._move_to(func(*args, **kwargs), place)
        with places.putting(place):
            result = values.call(self._recorder, func, args, kwargs)
        if has_memory(result) and places.of(result) is None:
            shares = any(
                has_memory(each) and each.untyped_storage() is result.untyped_storage() for each in operands
            )
            if not shares:
                places.put(result, places.inherited(operands) if device is None and place is None else place)
        elif is_gpu(place) and has_memory(result) and is_host(places.of(result)):
            return self._move_to(result, place)  # It borrows an array's memory.
        return result

    def _attribute(self, func: Any, attribute: str, args: Any) -> Any:
        if attribute == "data" and func.__name__ == "__set__":
            self._recorder.on_swap(args[0])
            if args[0].numel() == 1 and any(
                f.f_code.co_name == "deallocate_output_tensor" for f in sites.frames()
            ):
                # Megatron drops a loss's value here, and then multiplies it by the loss scale.
                with torch._C.DisableTorchFunction():
                    args = args[0], args[0].data.reshape(1)
        result, places, tensor = func(*args), self._places, args[0]
        if func.__name__ == "__set__" or attribute not in ("device", "is_cuda", "is_cpu", "data"):
            return result
        caller = sites.caller(sys._getframe(2))
        if attribute == "data":
            if not sites.is_pytorchs(caller):
                self._recorder.on_detach(tensor, result)
            return result
        if tensor.is_meta or sites.is_ours(caller):
            return result
        if not sites.is_pytorchs(caller):
            place = places.likely(tensor)
            if attribute == "device":
                return torch.device("cuda", place) if is_gpu(place) else result
            return is_gpu(place) == (attribute == "is_cuda")
        known = places.of(tensor)
        if is_host(known) and sites.is_sharding(caller):
            places.put(tensor, None)  # It may be about to move the tensor to its mesh.
        elif attribute == "device" and known is not None:
            return token(max(known, HOST))
        return result

    def _device(self, args: Any, kwargs: dict[str, Any], from_pytorch: bool) -> Any:
        """`torch.device`, which would look for a real GPU if it is given a bare index."""
        if len(args) == 1 and type(args[0]) is int:
            return torch.device("cuda", args[0])
        device = torch.device(*args, **kwargs)
        place = self._places.meant_by(args[0], from_pytorch=True) if args and device.type == "cpu" else None
        if place is None:
            return device
        if is_gpu(place) and device.index is not None:
            place = device.index
        return token(place) if from_pytorch or is_host(place) else torch.device("cuda", place)

    def _parse_to(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """The arguments of `Module.to`, whose caller is the user."""
        device = args[0] if args and _is_device(args[0]) else kwargs.get("device")
        if args and isinstance(args[0], torch.Tensor):
            return token(self._places.likely(args[0])), *func(*args, **kwargs)[1:]
        place = None if device is None else self._places.meant_by(device, from_pytorch=False)
        if place is None:
            return func(*args, **kwargs)
        if "device" in kwargs:
            return token(place), *func(*args, **kwargs | {"device": "cpu"})[1:]
        return token(place), *func("cpu", *args[1:], **kwargs)[1:]

    def _move(self, func: Any, name: str, args: Any, kwargs: dict[str, Any], from_pytorch: bool) -> Any:
        places, tensor = self._places, args[0]
        other = args[1] if len(args) > 1 else kwargs.get("device", kwargs.get("other", kwargs.get("dtype")))
        queued = bool(kwargs.get("non_blocking")) or any(value is True for value in args[1:4])
        if name == "cuda":
            return self._move_to(tensor, places.meant_by("cuda" if other is None else other, False), queued)
        if name in ("cpu", "pin_memory"):
            return self._move_to(tensor, HOST if name == "cpu" else PINNED)
        if name == "type":
            return self._type(func, tensor, other, from_pytorch)
        if isinstance(other, torch.Tensor) and not other.is_meta:
            place = places.of(other)
        elif _is_device(other) and str(other) != "meta":
            place = places.meant_by(other, from_pytorch)
            args, kwargs = (
                ((tensor, "cpu", *args[2:]), kwargs) if args[1:] else (args, kwargs | {"device": "cpu"})
            )
        else:
            place = places.of(tensor)
            return self._convert(lambda: func(*args, **kwargs), place and max(place, HOST))
        moved = self._move_to(tensor, place, queued)
        return self._convert(lambda: func(moved, *args[1:], **kwargs), place)

    def _convert(self, convert: Callable[[], Any], place: int | None) -> Any:
        """Changes a tensor's dtype or layout, and leaves it where it is."""
        with self._places.putting(place):
            return convert()

    def _type(self, func: Any, tensor: torch.Tensor, wanted: Any, from_pytorch: bool) -> Any:
        """`Tensor.type`, whose names for types hold a device."""
        place = self._places.likely(tensor)
        if wanted is None:
            name = func(tensor)
            return name.replace("torch.", "torch.cuda.") if is_gpu(place) and not from_pytorch else name
        if isinstance(wanted, torch.dtype):
            return self._convert(lambda: func(tensor, wanted), self._places.of(tensor))
        name = wanted if isinstance(wanted, str) else f"{wanted.__module__}.{wanted.__name__}"
        target = (place if is_gpu(place) else self._places.current) if ".cuda." in name else HOST
        moved = self._move_to(tensor, None if from_pytorch and target == HOST else target)
        return self._convert(lambda: func(moved, name.replace(".cuda.", ".")), self._places.of(moved))

    def _move_to(self, tensor: torch.Tensor, place: int | None, queued: bool = False) -> torch.Tensor:
        """A copy of the tensor in that place, or the tensor itself if it may be there already."""
        places, source = self._places, self._places.of(tensor)
        if place is None:
            if is_host(source):
                places.put(tensor, None)
            return tensor
        places.uses_gpu = places.uses_gpu or is_gpu(place)
        is_there = source == place or (place == HOST and is_host(places.likely(tensor)))
        if is_there or (source is None and is_gpu(place)) or not has_memory(local(tensor)):
            return tensor
        if source is None:
            places.put(tensor, places.likely(tensor))
        place = PINNED if queued and place == HOST else place
        with places.putting(place):
            moved = tensor.to("cpu", non_blocking=queued, copy=True)
        places.put(moved, place)  # No operator is watched on the script's other threads.
        return moved
