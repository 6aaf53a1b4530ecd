"""Notices that a script reads the file which the capture is to be saved to."""

import os
import sys
from typing import Any


class ReadWatch:
    """Watches one existing file for the rest of this process. With no such file, it notices nothing."""

    def __init__(self, path: str | None) -> None:
        self._watched = os.stat(path) if path is not None and os.path.isfile(path) else None
        self._opened = False
        if self._watched is not None:
            sys.addaudithook(self._audit)

    def was_read(self) -> bool:
        """Whether Python has opened the file, or has imported it from its cached bytecode."""
        modules = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        return self._opened or any(map(self._is_watched, modules))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self._is_watched(arguments[0]):
            self._opened = True

    def _is_watched(self, path: object) -> bool:
        if self._watched is None or not isinstance(path, str | bytes | os.PathLike):
            return False
        return os.path.exists(path) and os.path.samestat(os.stat(path), self._watched)
