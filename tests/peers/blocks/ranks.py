"""Runs the ranks of a mesh in one process, one at a time, so that a hang shows at once."""

import itertools
import math
import threading
from queue import SimpleQueue
from typing import NamedTuple


class Failure(Exception):
    """The ranks hang, disagree on a collective, or one of them raises."""


class Request(NamedTuple):
    members: tuple
    call: tuple
    data: object


class Rank:
    """A thread, used as a coroutine: backward blocks inside PyTorch, where a generator cannot yield."""

    def __init__(self, mesh, place):
        self.mesh, self.place = mesh, place
        self.inbox, self.outbox = SimpleQueue(), SimpleQueue()
        self.request = self.result = self.error = None

    def count(self, axes):
        return math.prod(self.mesh[axis] for axis in axes)

    def index(self, axes):
        index = 0
        for axis in axes:
            index = index * self.mesh[axis] + self.place[axis]
        return index

    def exchange(self, axes, call, data):
        """What each rank of this one's group passes, once all have made the same call."""
        if self.count(axes) == 1:
            return [data]
        places = itertools.product(*(range(self.mesh[axis]) for axis in axes))
        members = tuple(tuple((self.place | dict(zip(axes, at, strict=True))).values()) for at in places)
        self.outbox.put(Request(members, call, data))
        if (reply := self.inbox.get()) is None:
            raise Failure("another rank failed")
        return reply

    def start(self, program):
        def main():
            try:
                self.result = program(self)
            except Exception as error:
                self.error = error
            self.outbox.put(None)

        threading.Thread(target=main, daemon=True).start()
        self.request = self.outbox.get()

    def resume(self, reply):
        self.inbox.put(reply)
        self.request = self.outbox.get()


def complete_one(ranks):
    """Completes a collective at which all members wait."""
    for rank in ranks.values():
        group = [ranks[member] for member in rank.request.members] if rank.request else []
        if group and all(peer.request and peer.request.members == rank.request.members for peer in group):
            if len(calls := {peer.request.call for peer in group}) > 1:
                raise Failure(f"collectives differ: {sorted(calls, key=str)}")
            data = [peer.request.data for peer in group]
            for peer in group:
                peer.resume(data)
            return
    raise Failure("the ranks hang")


def run_ranks(mesh, program):
    """The result of `program(rank)` on each rank."""
    places = itertools.product(*map(range, mesh.values()))
    ranks = {at: Rank(mesh, dict(zip(mesh, at, strict=True))) for at in places}
    try:
        for rank in ranks.values():
            rank.start(program)
        while True:
            for rank in ranks.values():
                if rank.error:
                    raise Failure(f"rank {rank.place} raises {rank.error!r}") from rank.error
            if not any(rank.request for rank in ranks.values()):
                return [rank.result for rank in ranks.values()]
            complete_one(ranks)
    finally:
        for rank in ranks.values():
            while rank.request:
                rank.resume(None)
