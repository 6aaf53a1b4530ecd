"""Gives torch.distributed a world of recording groups, and puts the real one back afterwards."""

import inspect
import itertools
import sys
import zlib
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import distributed
from torch.distributed import distributed_c10d as c10d

from . import sites
from .group import Group
from .origins import Origins
from .patches import Patches, class_like, part_of
from .recorder import Recorder
from .store import Store

_TABLES = ["_pg_map", "_pg_names", "_pg_group_ranks", "_pg_backend_config", "_tags_to_pg", "_pg_to_tag"]
# Numbers our groups apart, because C++ has one registry of groups, which may hold the user's own.
_serial = itertools.count()


class World:
    def __init__(self, recorder: Recorder, origins: Origins, patches: Patches) -> None:
        self._recorder = recorder
        self._origins = origins
        self._patches = patches
        self._store = Store(recorder, "world")
        self._stores: dict[str, Store] = {}  # C++ holds a Store that Python made only weakly.
        self._names: list[str] = []
        self._made: dict[tuple[int, ...], int] = {}
        self._init = c10d.init_process_group
        self._new_group = part_of(c10d, "_new_group_with_tag")

    def install(self) -> None:
        patches = self._patches
        patches.callback(c10d._update_default_pg, c10d._world.default_pg)
        for table in _TABLES:
            patches.set(c10d, table, type(part_of(c10d, table))())
        patches.set(c10d, "_world", part_of(c10d, "_World")())
        patches.keep(c10d)
        patches.set(sys, "excepthook", sys.excepthook)
        patches.callback(self._unregister)
        for name, stand_in in {
            "init_process_group": self._init_process_group,
            "batch_isend_irecv": self._batch_isend_irecv,
            "_new_group_with_tag": self._new_group_with_tag,
            "split_group": self._split_group,
            "_new_process_group_helper": self._make_group,
            "_unregister_all_process_groups": self._unregister,
            "_process_group_name": lambda *args, **kwargs: f"pipevet-{next(_serial)}",
            "_is_barrier_after_init": lambda: 0,
        }.items():
            patches.everywhere(c10d, name, stand_in)
        patches.set(distributed, "TCPStore", class_like(Store, self._tcp_store))
        patches.set(distributed, "FileStore", class_like(Store, self._file_store))
        if distributed.rpc.is_available():
            patches.everywhere(distributed.rpc, "init_rpc", self._unrecorded("torch.distributed.rpc"))
        patches.everywhere(torch.futures, "wait_all", lambda futures: [future.wait() for future in futures])
        self._name_ddps_shapes()

    def _unrecorded(self, what: str) -> Callable[..., NoReturn]:
        return lambda *args, **kwargs: self._recorder.stop(f"{what} is not recorded")

    def _tcp_store(self, host_name: str = "", port: int = 0, *args: Any, **kwargs: Any) -> Store:
        return self._stores.setdefault(f"port {port}", Store(self._recorder, f"port {port}"))

    def _file_store(self, *args: Any, **kwargs: Any) -> Store:
        """All are one: a script that spawns its ranks names a new temporary file in each of them here."""
        return self._stores.setdefault("file", Store(self._recorder, "file"))

    def _unregister(self) -> None:
        while self._names:
            torch._C._distributed_c10d._unregister_process_group(self._names.pop())

    def _name_ddps_shapes(self) -> None:
        """Puts a hash of the parameters' shapes into the origin of DistributedDataParallel's first calls.

        It compares the shapes by value, which a capture cannot do. Unequal origins show the same fault.
        """
        name = "_verify_param_shape_across_processes"
        verify = part_of(distributed.utils, name)

        def named(group: Any, tensors: list[Any], *args: Any, **kwargs: Any) -> Any:
            self._recorder.has_ddp = True
            first = len(self._recorder.log.steps)
            result = verify(group, tensors, *args, **kwargs)
            digest = zlib.crc32(str([tensor.shape for tensor in tensors]).encode())
            for step in self._recorder.log.steps[first:]:
                if step["op"] == "collective":
                    step["origin"] = (
                        f"DDP's check of {len(tensors)} parameters, whose shapes hash to {digest:08x}"
                    )
            return result

        self._patches.everywhere(distributed.utils, name, named)

    def _init_process_group(self, *args: Any, **kwargs: Any) -> None:
        recorder = self._recorder
        given = inspect.signature(self._init).bind(*args, **kwargs).arguments
        for name, own in (("world_size", recorder.size), ("rank", recorder.rank)):
            if given.get(name, -1) not in (-1, own):
                recorder.stop(
                    f"the code asks for {name}={given[name]}, and is captured with {own}",
                    hint="make --nproc agree",
                )
        recorder.log.eager = given.get("device_id") is not None
        self._init(
            given.get("backend") or "cpu:gloo,cuda:nccl",
            store=self._store,
            rank=recorder.rank,
            world_size=recorder.size,
        )

    def _new_group_with_tag(self, ranks: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("use_local_synchronization") and not self._recorder.is_muted:
            members = sorted(map(int, range(self._recorder.size) if ranks is None else ranks))
            call = {"members": members, "at": sites.here(), "step": len(self._recorder.log.steps)}
            self._recorder.log.new_groups.append(call)
        return self._new_group(ranks, *args, **kwargs)

    def _split_group(self, parent_pg: Any = None, split_ranks: Any = None, *args: Any, **kwargs: Any) -> Any:
        parent = parent_pg or c10d._get_default_group()
        parent.barrier()  # Every member of the parent takes part.
        own = next((part for part in split_ranks if parent.rank() in part), None)
        if own is None:
            return c10d.GroupMember.NON_GROUP_MEMBER
        members = [parent.members[seat] for seat in own]
        name = f"pipevet-{next(_serial)}"
        group, _ = self._make_group(len(members), 0, members, parent.backend, self._store, name)
        c10d._world.pg_group_ranks[group] = {rank: seat for seat, rank in enumerate(members)}
        return group

    def _make_group(
        self, size: int, rank: int, ranks: list[int], backend: str, store: Any, name: str, **options: Any
    ) -> tuple[Any, Any]:
        members = [int(member) for member in ranks or range(size)]
        if self._recorder.rank not in members:
            return c10d.GroupMember.NON_GROUP_MEMBER, None
        key = tuple(members) if ranks else ()
        self._made[key] = self._made.get(key, 0) + 1
        comm = f"group {members}" if ranks else "world"
        comm += f" no. {self._made[key]}" if self._made[key] > 1 else ""
        group = Group(self._recorder, self._origins, members, comm, str(backend))
        group.registered_as = name
        self._recorder.log.comms[comm] = members

        world = c10d._world
        tag = f"user:{options['pg_tag']}" if options.get("pg_tag") else f"ptd:{name}"
        world.pg_map[group] = (backend, store)
        world.pg_names[group] = name
        world.pg_backend_config[group] = str(c10d.BackendConfig(backend))
        world.pg_to_tag[group] = tag
        for each in {tag, "" if tag.startswith("ptd:") else tag}:
            world.tags_to_pg.setdefault(each, []).append(group)
        torch._C._distributed_c10d._register_process_group(name, group)
        self._names.append(name)
        return group, store

    def _batch_isend_irecv(self, ops: list[Any]) -> list[Any]:
        c10d._check_p2p_op_list(ops)
        group = ops[0].group or c10d._get_default_group()
        with group.batching():
            works = [op.op(op.tensor, op.peer, op.group, op.tag) for op in ops]
        return works[:1] if "nccl" in group.backend else works
