"""Keyword arguments become typed requests, from which the extension fills its own."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ._errors import InvalidInput

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class InputRequest:
    """What to work on. Each field is the option of that name, and `settings` holds all other options."""

    file: str | None = None
    format: str | None = None
    schedule: str | None = None
    pp: int | None = None
    vp: int | None = None
    microbatches: int | None = None
    layers: int | None = None
    layout: str | None = None
    tp: int | None = None
    cp: int | None = None
    ep: int | None = None
    dp: int | None = None
    expand: bool = False
    block: list[str] = field(default_factory=list)
    settings: list[tuple[str, str]] = field(default_factory=list)
    lowering: str | None = None
    gpu: str | None = None
    gpus: int | None = None
    global_batch: int | None = None
    seq: int | None = None
    env: dict[str, str] = field(default_factory=dict)
    launch: int = 0
    words: list[str] = field(default_factory=list)
    model: str | None = None
    lengths: str | None = None
    calibrate: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    torch: str | None = None
    megatron: str | None = None


@dataclass(frozen=True)
class CheckOptions:
    runtime: str | None = None
    assertions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SearchRequest:
    pp: int
    vp: int
    microbatches: int
    max_activations: int | None
    placement: str | None
    effort: float
    seed: int
    lowering: str | None
    torch: str | None
    checks: CheckOptions


def file_path(path: Path) -> str:
    """A path as a file's name, since to the package `-` is never standard input."""
    text = os.fspath(path)
    return os.path.join(os.curdir, text) if text.startswith("-") else text


def whole(name: str, value: object, least: int = 1) -> int:
    """An integer of any library, or the text of one, that fits 32 bits."""
    text = str(value)
    if not (text.isascii() and text.isdigit() and least <= int(text) < 2**32):
        raise InvalidInput(f"{name} takes a whole number from {least} to {2**32 - 1}, not {value!r}")
    return int(text)


def texts(value: object) -> list[str]:
    """The items of a list, a mapping's as KEY=VALUE, or a single value. None has no items."""
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(item) for item in value]
    return [] if value is None else [str(value)]


def version_text(value: object) -> str:
    """A version as text. As a number, 0.20 would be taken for 0.2."""
    if isinstance(value, float):
        raise InvalidInput(f'give a release as text, such as "2.16", not as the number {value}')
    return str(value)


def _variables(value: object) -> dict[str, str]:
    sides = [text.partition("=") for text in texts(value)]
    if not all(sign for _, sign, _ in sides):
        raise InvalidInput(f"env takes a mapping, or NAME=VALUE, not {value!r}")
    return {name: text for name, _, text in sides}


_SIZES = {"pp", "vp", "microbatches", "layers", "tp", "cp", "ep", "dp", "gpus", "global_batch", "seq"}
_READERS: dict[str, Callable[[Any], object]] = {
    "format": str,
    "layout": str,
    "lowering": str,
    "gpu": str,
    "torch": version_text,
    "megatron": version_text,
    "block": texts,
    "words": texts,
    "model": str,
    "lengths": str,
    "calibrate": texts,
    "env": _variables,
    "launch": lambda value: whole("launch", value, least=0),
    "flags": lambda value: shlex.split(value) if isinstance(value, str) else texts(value),
}


def input_request(options: Mapping[str, Any], **known: Any) -> InputRequest:
    """`known` holds fields that need no reading. An option that is None is left out."""
    settings = []
    for name, value in options.items():
        if value is None:
            continue
        if name in _SIZES:
            known[name] = whole(name, value)
        elif name in _READERS:
            known[name] = _READERS[name](value)
        elif name == "expand" and isinstance(value, bool):
            known[name] = value
        else:
            settings.append((name, str(value).strip()))
    return InputRequest(**known, settings=settings)
