"""What comes back. Each reads its fields from the command's JSON, and prints as the command does."""

import csv
import html
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, TypeVar

from . import _core
from ._errors import Fault, InvalidInput, Undecided
from ._program import Program
from ._requests import CheckOptions, Path, SearchRequest, file_path

Record = TypeVar("Record", "Finding", "Rank", "Plan")


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Literal["error", "warning"]
    message: str
    rank: int | None = None
    step: int | None = None
    file: str | None = None
    line: int | None = None
    details: Sequence[str] = field(default=(), repr=False)
    hint: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Rank:
    rank: int
    busy: float
    bubble: float
    peak_activations: int
    peak_gib: float | None = None


@dataclass(frozen=True)
class Plan:
    place: int
    step_s: float
    peak_gib: float
    tp: int
    pp: int
    vp: int
    cp: int
    ep: int
    dp: int
    micro_batch: int
    flags: str = field(repr=False)


def _records(kind: type[Record], entries: Sequence[Mapping[str, Any]]) -> list[Record]:
    names = {own.name for own in fields(kind)}
    return [kind(**{key: value for key, value in entry.items() if key in names}) for entry in entries]


class Report:
    """A verdict and its findings. It is true only if the verdict is ok. `data` is all that --json prints."""

    def __init__(self, answer: _core.Answer) -> None:
        self._text = answer.text.rstrip()
        self.data: dict[str, Any] = json.loads(answer.json)
        self.verdict: Literal["ok", "fault", "undecided"] = self.data["verdict"]
        self.findings = _records(Finding, self.data["findings"])

    def raise_for_errors(self) -> None:
        """Raises Fault or Undecided, with the whole report, unless the verdict is ok."""
        __tracebackhide__ = True  # pytest then shows the caller.
        if not self:
            raise (Fault if self.verdict == "fault" else Undecided)(self._text)

    def __bool__(self) -> bool:
        return self.verdict == "ok"

    def __repr__(self) -> str:
        return self._text


class Timeline(Report):
    """A report with times, which are None if the program hangs. Only a job has `step_s` and `peak_gib`."""

    def __init__(self, timing: _core.Timing, program: Program, checks: CheckOptions) -> None:
        super().__init__(timing.answer)
        self._timing = timing
        self._program = program
        self._checks = checks
        self._costs = [] if timing.costs is None else [timing.costs]
        self.makespan: float | None = self.data.get("makespan")
        self.bubble: float | None = self.data.get("bubble")
        self.step_s: float | None = self.data.get("step_s")
        self.peak_gib: float | None = self.data.get("peak_gib")
        self.ranks = _records(Rank, self.data.get("ranks", []))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_timing"}

    @cached_property
    def _timing(self) -> _core.Timing:
        """A timeline that comes from a pickle is simulated again when it is first drawn."""
        return _core.simulate(self._program._input, self._checks, self._costs)

    def save(self, path: Path) -> None:
        """Writes the report (.html), the figure (.svg) or a trace for Perfetto (.json)."""
        view = {".html": "html", ".svg": "svg", ".json": "trace"}.get(os.path.splitext(path)[1].lower())
        if view is None:
            raise InvalidInput(f"{os.fspath(path)}: the name must end in .html, .svg or .json")
        self._timing.draw(view, file_path(path))

    def _repr_html_(self) -> str:
        page = html.escape(self._timing.draw("html", None))
        height = 480 + 36 * min(len(self.ranks) or 4, 12)
        style = f"width:100%;height:{height}px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def _repr_svg_(self) -> str:
        return self._timing.draw("svg", None)


class Search(Timeline):
    """The timeline of the best order found. `order` is empty if none meets the limit."""

    def __init__(self, timing: _core.Timing, request: SearchRequest) -> None:
        self.program = Program(timing.input(), request)
        super().__init__(timing, self.program, request.checks)
        self.lower_bound: float | None = self.data.get("lower_bound")
        self.optimal: bool = self.data.get("optimal", False)
        rows = self.program.export("order-csv").splitlines() if self.program.ranks else []
        self.order: list[list[str]] = list(csv.reader(rows))


class Planning(Report):
    """The verified layouts of a job, best first."""

    def __init__(self, answer: _core.Answer) -> None:
        super().__init__(answer)
        self.plans = _records(Plan, self.data["plans"])


class Diagnosis(Report):
    """The cause of a hang. `guessed` says whether the `culprits` are only the most likely ranks."""

    def __init__(self, answer: _core.Answer) -> None:
        super().__init__(answer)
        self.culprits: list[int] = self.data["culprits"]
        self.guessed: bool = self.data["guessed"]
