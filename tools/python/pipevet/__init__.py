"""Finds hangs, crossed tensors and bubbles in pipeline-parallel schedules.

>>> import pipevet
>>> pipevet.check(pipevet.schedule("interleaved", pp=4, microbatches=8)).raise_for_errors()
"""

from ._commands import check, diagnose, plan, search, simulate
from ._core import version as __version__
from ._errors import CannotCapture, Error, Fault, InvalidInput, Undecided
from ._frameworks import capture_megatron, from_torch
from ._program import Program, load, order, schedule
from ._results import Diagnosis, Finding, Plan, Planning, Rank, Report, Search, Timeline
from ._scripts import capture

__all__ = [
    "CannotCapture",
    "Diagnosis",
    "Error",
    "Fault",
    "Finding",
    "InvalidInput",
    "Plan",
    "Planning",
    "Program",
    "Rank",
    "Report",
    "Search",
    "Timeline",
    "Undecided",
    "__version__",
    "capture",
    "capture_megatron",
    "check",
    "diagnose",
    "from_torch",
    "load",
    "order",
    "plan",
    "schedule",
    "search",
    "simulate",
]
