"""Writes the flight recorder's dumps of a large job in which the last rank has stopped on its host."""

import pickle
from pathlib import Path
from typing import Any

ENTRIES = 2000
TP = 8
STACK = [
    {
        "name": f"call_{depth}",
        "filename": f"/site-packages/{'torch' if depth < 3 else 'model'}/{depth}.py",
        "line": 9,
    }
    for depth in range(20)
]


def _dump(world: int, first: int, has_stopped: bool) -> bytes:
    """Every tenth collective is of all ranks, and the rest are of the ranks from `first` on."""
    groups = [("0", "default_pg"), (str(1 + first // TP), "tp")]
    members = [range(world), range(first, first + TP)]
    issued, completed = [0, 0], [0, 0]
    entries = []
    for record in range(ENTRIES - has_stopped):
        group = 0 if record % 10 == 9 else 1
        is_pending = record == ENTRIES - 1
        issued[group] += 1
        completed[group] += not is_pending
        entry: dict[str, Any] = {"frames": list(STACK), "record_id": record, "pg_id": group}
        entry |= {"process_group": groups[group], "thread_name": "python3", "thread_id": "1"}
        entry |= {"collective_seq_id": issued[group], "p2p_seq_id": 0, "op_id": issued[group]}
        entry |= {"profiling_name": "nccl:all_reduce", "time_created_ns": 10**18 + record}
        entry |= {f"{side}_sizes": [[4096, 5120]] for side in ("input", "output")}
        entry |= {f"{side}_dtypes": ["BFloat16"] for side in ("input", "output")}
        entry |= {"state": "scheduled" if is_pending else "completed", "time_discovered_started_ns": None}
        entry |= {"time_discovered_completed_ns": None if is_pending else 10**18 + record + 1}
        entries.append(entry | {"retired": not is_pending, "timeout_ms": 600_000, "is_p2p": False})
    config = {
        name: {"name": name, "desc": description, "ranks": str(list(ranks))}
        for (name, description), ranks in zip(groups, members, strict=True)
    }
    status = {
        str(group): {"last_enqueued_collective": issued[group], "last_completed_collective": completed[group]}
        for group in (0, 1)
    }
    return pickle.dumps(
        {"version": "2.10", "pg_config": config, "pg_status": status, "entries": entries}, protocol=2
    )


def write(folder: Path, world: int) -> None:
    """The ranks of one group have equal dumps, which share a file on the disk."""
    for first in range(0, world, TP):
        original = folder / f"rank_{first}"
        original.write_bytes(_dump(world, first, has_stopped=False))
        for rank in range(first + 1, min(first + TP, world - 1)):
            (folder / f"rank_{rank}").hardlink_to(original)
    (folder / f"rank_{world - 1}").write_bytes(_dump(world, world - TP, has_stopped=True))
