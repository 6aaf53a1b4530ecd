"""The contents of the stores that ranks share."""

Key = tuple[str, str]


class Table:
    """Has the methods of a Store. A key is a store's name and a key in it."""

    def __init__(self) -> None:
        self._values: dict[Key, bytes] = {}

    def check(self, key: Key) -> bool:
        return key in self._values

    def get(self, key: Key) -> bytes:
        return self._values[key]

    def set(self, key: Key, value: bytes) -> None:
        self._values[key] = value

    def append(self, key: Key, value: bytes) -> None:
        self._values[key] = self._values.get(key, b"") + value

    def add(self, key: Key, amount: int) -> int:
        total = int(self._values.get(key, b"0")) + amount
        self._values[key] = str(total).encode()
        return total

    def compare_set(self, key: Key, expected: bytes, desired: bytes) -> bytes:
        if self._values.get(key, b"") == expected:
            self._values[key] = desired
        return self._values.get(key, expected)

    def delete_key(self, key: Key) -> bool:
        return self._values.pop(key, None) is not None

    def num_keys(self, key: Key) -> int:
        return sum(store == key[0] for store, _ in self._values)
