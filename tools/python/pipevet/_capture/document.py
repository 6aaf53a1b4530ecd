"""Joins the logs of all ranks into a program, and compares their calls of new_group, which are no steps."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from . import sites
from .buffers import given
from .recorder import Log, Step


def _unequal_groups(logs: Sequence[Log]) -> Iterator[Step]:
    """Yields a note if the ranks' calls of new_group disagree.

    PyTorch names a group by how many came before it, so its members must agree on that number.
    """
    for rank, log in enumerate(logs):
        for index, call in enumerate(log.new_groups):
            for peer in call["members"] if rank in call["members"] else []:
                theirs = logs[peer].new_groups[index : index + 1]
                if theirs and theirs[0]["members"] == call["members"]:
                    continue
                reach = theirs[0]["step"] if theirs else len(logs[peer].steps)
                if call["step"] < log.doubted_from() and reach < logs[peer].doubted_from():
                    own = f"call {index + 1} of new_group makes {call['members']}"
                    other = "never makes it"
                    if theirs:
                        other = f"makes {theirs[0]['members']} at {sites.short(theirs[0]['at'])}"
                    yield {
                        "rule": "collective-mismatch",
                        "message": f"{own}, and rank {peer} {other}",
                        "hint": "every rank must make every group, in one order",
                        "rank": rank,
                        "step": call["step"],
                        "at": call["at"],
                    }
                return


def _runtime(logs: Sequence[Log]) -> str | None:
    """The runtime that the code asks for, or None for the default of its release of PyTorch."""
    backends = set().union(*(log.p2p_backends for log in logs))

    def all_are(name: str) -> bool:
        return bool(backends) and all(name in backend for backend in backends)

    if all_are("nccl-lazy"):
        return "torch-lazy"
    if all_are("nccl2") or any(log.eager for log in logs):
        return "torch-eager"
    return "torch-lazy" if all_are("nccl-legacy") else None


def program_of(logs: Sequence[Log], source: dict[str, Any], **header: Any) -> dict[str, Any]:
    """The program, as JSON data, for the logs of all ranks. `header` adds or replaces top-level fields."""
    comms = {name: members for log in logs for name, members in log.comms.items()}
    used = {step["comm"] for log in logs for step in log.steps if "comm" in step}
    notes = [note for log in logs for note in log.notes]
    notes += _unequal_groups(logs)
    return {
        "format": "pipevet-program",
        "version": 1,
        "source": source,
        "stages": 0,
        "microbatches": 0,
        "comms": {name: members for name, members in comms.items() if name in used},
        "inputs": sorted(set().union(*map(given, logs))),
        "runtime": _runtime(logs),
        "torch": str(torch.__version__),
        "notes": notes,
        **header,
        "ranks": [log.steps for log in logs],
    }
