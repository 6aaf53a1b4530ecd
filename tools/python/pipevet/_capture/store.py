"""The Store that ranks share."""

from collections.abc import Sequence
from typing import Any

from torch import distributed

from .recorder import Recorder


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


class Store(distributed.Store):
    """Hands each request to the transport. Stores with different names hold different keys."""

    def __init__(self, recorder: Recorder, name: str) -> None:
        super().__init__()
        self._recorder = recorder
        self._name = name

    def _ask(self, method: str, key: str, *args: object) -> Any:
        return self._recorder.transport.ask_store(method, (self._name, key), *args)

    def set(self, key: str, value: str | bytes) -> None:
        self._ask("set", key, _bytes(value))

    def append(self, key: str, value: str | bytes) -> None:
        self._ask("append", key, _bytes(value))

    def get(self, key: str) -> Any:
        return self._ask("get", key)

    def add(self, key: str, amount: int) -> Any:
        return self._ask("add", key, amount)

    def compare_set(self, key: str, expected: str | bytes, desired: str | bytes) -> Any:
        return self._ask("compare_set", key, _bytes(expected), _bytes(desired))

    def delete_key(self, key: str) -> Any:
        return self._ask("delete_key", key)

    def num_keys(self) -> Any:
        return self._ask("num_keys", "")

    def check(self, keys: Sequence[str]) -> bool:
        return all(self._ask("check", key) for key in keys)

    def wait(self, keys: Sequence[str], timeout: object = None) -> None:
        for key in keys:
            self.get(key)

    def clone(self) -> "Store":
        return self

    def set_timeout(self, timeout: object) -> None: ...
