"""Programs, and the ways to get one."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from typing import Any

from . import _core
from ._errors import InvalidInput
from ._words import Path, Request, flag, path_word


class Program:
    """What each rank does in one step. Its sizes are 0 where the settings describe nothing that could run."""

    ranks: int
    stages: int
    microbatches: int
    steps: int

    def __init__(self, subject: _core.Subject, request: Request) -> None:
        self._subject = subject
        self._request = request
        vars(self).update(json.loads(subject.facts()))

    def export(self, to: str = "program") -> str:
        """The text of `program` (JSON), `order-csv` or `comms-csv`."""
        return self._subject.export(to, None)

    def save(self, path: Path, to: str | None = None) -> None:
        """Writes that text. By default a path that ends in .csv gets the order, and any other the program."""
        name = path_word(path)
        self._subject.export(to or ("order-csv" if name.endswith(".csv") else "program"), name)

    def __repr__(self) -> str:
        sizes = ", ".join(
            f"{name}={getattr(self, name)}" for name in ("ranks", "stages", "microbatches", "steps")
        )
        return f"Program({sizes})"


def _program(words: list[str], options: Mapping[str, Any], text: str | None = None) -> Program:
    request = Request.of(words, options)
    return Program(_core.load(request.line("check"), text), request)


def schedule(name: str, pp: int, microbatches: int, *, vp: int | None = None, **options: Any) -> Program:
    """A built-in schedule. Options are flags of the command line, or the framework's own."""
    return _program(flag("schedule", name), {"pp": pp, "vp": vp, "microbatches": microbatches, **options})


def load(source: Path | Mapping[str, Any], **options: Any) -> Program:
    """A program, a PyTorch CSV, a block or a job, from its file; or a program or a config.json as a dict."""
    if isinstance(source, Mapping):
        return _program(["<dict>"], options, json.dumps(dict(source)))
    return _program([path_word(source)], options)


def order(rows: Iterable[Iterable[Any]] | Mapping[int, Iterable[Any]], **options: Any) -> Program:
    """A row for each rank. A cell is "2F0", (2, "F", 0), one of PyTorch's actions, or None if idle."""
    if isinstance(rows, Mapping):
        if set(rows) != set(range(len(rows))):
            raise InvalidInput(f"the ranks of an order count from 0, but these are {list(rows)}")
        rows = [rows[rank] for rank in range(len(rows))]
    text = io.StringIO()
    for rank, row in enumerate(rows):
        if isinstance(row, str):
            raise InvalidInput(f"rank {rank} is the text {row!r}; give a list of cells for each rank")
        # PyTorch's actions are named tuples, which spell themselves.
        cells = ["".join(map(str, cell)) if type(cell) in (tuple, list) else cell for cell in row]
        if not any(cells):
            raise InvalidInput(f"rank {rank} has no cells")
        csv.writer(text).writerow(cells)
    return _program(["<order>"], options, text.getvalue())
