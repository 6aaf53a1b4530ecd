"""Arguments become the words of a command line, so that one parser judges both."""

import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Path = str | os.PathLike[str]

# Any other option is the framework's own, for --set.
_FLAGS = {"pp", "vp", "microbatches", "layers", "layout", "tp", "cp", "ep", "dp", "block", "lowering"}
_JOB_FLAGS = {"gpu", "gpus", "global_batch", "seq", "env", "launch"}


def path_word(path: Path) -> str:
    text = os.fspath(path)
    return os.path.join(os.curdir, text) if text.startswith("-") else text


def flag(name: str, value: object) -> list[str]:
    """None leaves the flag out. A list repeats it, and so does a mapping, with KEY=VALUE."""
    if value is None:
        return []
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [word for item in values for word in (f"--{name.replace('_', '-')}", str(item))]


@dataclass(frozen=True)
class Request:
    """What to work on."""

    words: tuple[str, ...] = ()
    megatron: tuple[str, ...] = ()

    @staticmethod
    def of(words: list[str], options: Mapping[str, Any]) -> "Request":
        megatron = options.get("flags") or ()
        for name, value in options.items():
            if name in _FLAGS | _JOB_FLAGS:
                words = words + flag(name, value)
            elif name != "flags" and value is not None:
                words = words + flag("set", {name: value})
        return Request(
            tuple(words), tuple(shlex.split(megatron) if isinstance(megatron, str) else map(str, megatron))
        )

    def line(self, command: str, **flags: object) -> list[str]:
        more = [word for name, value in flags.items() for word in flag(name, value)]
        return [command, *self.words, *more, *(["--", *self.megatron] if self.megatron else [])]
