"""Works out which of the ranks' tensors are copies of one parameter.

Tensors that start equal are copies, unless their framework says that they are shards. Where no framework
speaks, equal tensors may also be shards or stages that were drawn from one seed, or filled with one constant.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from .adjoint import Flow
from .summary import Piece

Item = TypeVar("Item")


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _connected(size: int, flows: Iterable[Flow]) -> list[frozenset[int]]:
    """For each rank, the ranks that these flows join it to."""
    sets = [frozenset([rank]) for rank in range(size)]
    for flow in flows:
        joined = frozenset().union(*(sets[rank] for rank in flow.ranks))
        for rank in joined:
            sets[rank] = joined
    return sets


class Replicas:
    def __init__(self, pieces: Sequence[Piece], flows: set[Flow], has_loss: Sequence[bool]) -> None:
        size = len(has_loss)
        self._pieces = {group[0].rank: group for group in grouped(pieces, lambda piece: piece.rank)}
        # The ranks that compute one forward together. Data parallelism has several of these.
        self._models = _connected(size, flows)
        peers = _connected(size, (flow for flow in flows if not flow.is_message))
        # Messages are between stages, unless every rank has a loss, as in ring attention.
        self._stages = [
            model if all(has_loss[each] for each in model) else peers[rank]
            for rank, model in enumerate(self._models)
        ]
        self._drawn = {
            rank: {each.parameter.digest for each in own if not each.parameter.is_constant}
            for rank, own in self._pieces.items()
        }
        self._all = pieces

    def stage_of(self, rank: int) -> int:
        """Equal on the ranks that run the same layers."""
        return sorted(self._models[rank]).index(min(self._stages[rank]))

    def place_of(self, rank: int) -> int:
        """Equal on the ranks that differ only in their data."""
        return sorted(self._models[rank]).index(rank)

    def copies(self) -> list[list[Piece]]:
        """The pieces of each parameter."""
        groups = grouped(self._all, self._identity)
        return [part for group in groups for part in self._without_coincidences(group)]

    def _identity(self, piece: Piece) -> Hashable:
        parameter = piece.parameter
        # Stages reuse the names of layers.
        name = (parameter.name, self.stage_of(piece.rank)) if parameter.is_constant else None
        return parameter.digest, parameter.shard, parameter.occurrence, name

    def _without_coincidences(self, group: list[Piece]) -> list[list[Piece]]:
        """Splits a group whose members are plainly equal by chance."""
        stages = grouped(group, lambda piece: self.stage_of(piece.rank))
        if len(stages) > 1 and all(self._is_clone(each[0].rank, stages[0][0].rank) for each in stages[1:]):
            return [part for stage in stages for part in self._without_coincidences(stage)]
        parameter = group[0].parameter
        if parameter.shard is None and parameter.is_constant and not parameter.is_norm:
            shard = self._shard_before(group)
            if shard is not None and parameter.shape[-1:] in (
                shard.parameter.shape[:1],
                shard.parameter.shape[-1:],
            ):
                return self.by_place(group)  # It is the bias of a shard.
        return [group]

    def by_place(self, group: Sequence[Piece]) -> list[list[Piece]]:
        return grouped(group, lambda piece: self.place_of(piece.rank))

    def _is_clone(self, rank: int, other: int) -> bool:
        """Whether one stage has nothing but what the other has, as when both are built after one seed."""
        smaller, larger = sorted((self._drawn[rank], self._drawn[other]), key=len)
        return smaller <= larger and (len(smaller) > 1 or len(larger) == 1)

    def _shards_beside(self, group: Sequence[Piece]) -> list[Piece]:
        """The pieces on a group's first rank that a rank of the same stage has other values for."""
        first = group[0].rank
        others = [each.rank for each in group if each.rank != first and each.rank in self._stages[first]]
        return [
            piece
            for piece in self._pieces[first]
            if not piece.parameter.is_constant
            and any(piece.parameter.digest not in self._drawn[rank] for rank in others)
        ]

    def _shard_before(self, group: Sequence[Piece]) -> Piece | None:
        """The shard that was used last before a group's parameter, if no call comes between them."""
        use = group[0].first_use
        uses = [(piece.first_use, piece) for piece in self._shards_beside(group)]
        near = [
            (each.operators, piece)
            for each, piece in uses
            if use and each and each.calls == use.calls and each <= use
        ]
        return max(near, key=lambda pair: pair[0])[1] if near else None

    def are_surely_copies(self, group: Sequence[Piece]) -> bool:
        """False where the group's members might as well be separate parameters that start equal."""
        parameter = group[0].parameter
        if len(self.by_place(group)) == 1:
            return True
        if len({self.stage_of(piece.rank) for piece in group}) > 1:
            # Only a tied embedding is looked up on one stage and multiplied on another.
            return (
                len({piece.first_use is not None and piece.first_use.name in _LOOKUPS for piece in group}) > 1
            )
        if parameter.shard is not None or (parameter.is_norm and "expert" not in parameter.name):
            return True
        # Beside shards that differ, equal values are no accident. A constant's are, if it works on a shard.
        return bool(self._shards_beside(group)) and not (parameter.is_constant and self._shard_before(group))


_LOOKUPS = ("embedding", "index", "index_select")
