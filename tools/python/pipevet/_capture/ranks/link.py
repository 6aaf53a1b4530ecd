"""A connection between two processes, for messages that may hold tensors."""

import ctypes
import io
import pickle
from multiprocessing.connection import Connection
from typing import Any

import torch

from ..memory import unseen


def bytes_of(tensor: torch.Tensor) -> bytes:
    """A plain tensor's elements, in their logical order."""
    with unseen():
        dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)
        return ctypes.string_at(dense.data_ptr(), dense.nbytes)


def _tensor(data: bytes, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    flat = torch.frombuffer(bytearray(data), dtype=dtype) if data else torch.empty(0, dtype=dtype)
    return flat.view(shape)


class _Pickler(pickle.Pickler):
    """PyTorch's own pickles hold the whole storage of a view."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return _tensor, (bytes_of(value), value.dtype, tuple(value.shape))
        return NotImplemented


class Link:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.is_busy = False  # Whether a message is under way, which a signal must not cut short.

    def send(self, message: object) -> None:
        was_busy, self.is_busy = self.is_busy, True
        data = io.BytesIO()
        with unseen():
            _Pickler(data, pickle.HIGHEST_PROTOCOL).dump(message)
        self.connection.send_bytes(data.getbuffer())
        self.is_busy = was_busy

    def receive(self) -> Any:
        with unseen():
            return pickle.loads(self.connection.recv_bytes())

    def ask(self, message: object) -> Any:
        self.is_busy = True
        self.send(message)
        answer = self.receive()
        self.is_busy = False
        return answer
