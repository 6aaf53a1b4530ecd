"""The processes of the ranks, and the limits on their time and memory."""

import os
import selectors
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

from ..._errors import Error
from ..blame import SHRINK
from .link import Link

_GRACE = 30  # Seconds for a rank to hand in its log, once its time is up.
_PERIOD = 0.1  # Seconds between two looks at the memory.
_GIB = 1 << 30
_LESS_MEMORY = f"{SHRINK}; or give --alone, which needs the memory of one rank for each core"


class Overrun(Exception):
    """The ranks cannot be run to their end, and what they recorded is lost."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


def _own_bytes(pid: int) -> int:
    """The resident memory of a process, without the files that it maps."""
    with open(f"/proc/{pid}/statm") as file:
        _, resident, shared, *_ = map(int, file.read().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


class Processes:
    """Ends every rank when its `with` block does."""

    def __init__(self, caller: Connection, timeout: float, memory_gib: float, title: str) -> None:
        self.status = ""  # What the line of progress says.
        self._caller = caller
        self._timeout = timeout
        self._memory_gib = memory_gib
        self._title = title
        self._ranks: dict[int, tuple[int, Link]] = {}
        self._selector = selectors.PollSelector()
        self._selector.register(caller, selectors.EVENT_READ)
        self._ready: list[int] = []
        self._inherited = _own_bytes(os.getpid())  # What a fork shares with this process.
        self._started = self._next_look = time.monotonic()
        self._deadline = float("inf")

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *error: object) -> None:
        for rank in list(self._ranks):
            self.end(rank)
        self._show("")

    def start(self, rank: int, body: Callable[[Link], None]) -> None:
        try:
            ours, theirs = Pipe()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # The only other threads are idle pools.
                pid = os.fork()
        except OSError as error:
            raise Overrun(f"rank {rank} cannot be started: {error.strerror}", "give --alone") from None
        if pid == 0:
            try:
                for connection in (
                    ours,
                    self._caller,
                    *(link.connection for _, link in self._ranks.values()),
                ):
                    connection.close()
                body(Link(theirs))
            except (EOFError, ConnectionError):
                pass  # The driver is gone.
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        theirs.close()
        self._ranks[rank] = pid, Link(ours)
        self._selector.register(ours, selectors.EVENT_READ, rank)
        self.restart_clock()
        self._look()

    def restart_clock(self) -> None:
        self._deadline = time.monotonic() + self._timeout + _GRACE

    def end(self, rank: int) -> int:
        """Kills a rank, and returns its exit status, which is negative for a signal."""
        pid, link = self._ranks.pop(rank)
        self._selector.unregister(link.connection)
        link.connection.close()
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def send(self, rank: int, message: object) -> None:
        try:
            self._ranks[rank][1].send(message)
        except ConnectionError:
            raise self._lost(rank) from None

    def receive(self) -> tuple[int, Any]:
        """The next message of any rank. An Error that a rank sends is raised."""
        while True:
            self._look()
            if self._ready:
                break
            self._ready = [key.data for key, _ in self._selector.select(_PERIOD)]
        rank = self._ready.pop()
        if rank is None:  # The caller says nothing, so it is gone.
            os.killpg(0, signal.SIGKILL)
        try:
            message = self._ranks[rank][1].receive()
        except (EOFError, OSError):
            raise self._lost(rank) from None
        if isinstance(message, Error):
            raise message
        return rank, message

    def _lost(self, rank: int) -> Overrun:
        status = self.end(rank)
        ending = signal.Signals(-status).name if status < 0 else f"status {status}"
        hint = f"if the memory ran out, {_LESS_MEMORY}" if status == -signal.SIGKILL else ""
        return Overrun(f"the process of rank {rank} ends with {ending}, and what it recorded is lost", hint)

    def _look(self) -> None:
        now = time.monotonic()
        if now < self._next_look:
            return
        self._next_look = now + _PERIOD
        forks = (max(_own_bytes(pid) - self._inherited, 0) for pid, _ in self._ranks.values())
        gib = (_own_bytes(os.getpid()) + sum(forks)) / _GIB
        if gib > self._memory_gib:
            message = f"the ranks need more than {self._memory_gib:.3g} GiB, the limit that --memory sets"
            raise Overrun(message, _LESS_MEMORY)
        if now > self._deadline:
            raise Overrun(f"the ranks are still running after {self._timeout:g} s", "raise --timeout")
        parts = [self._title, f"{now - self._started:.0f} s", f"{gib:.1f} GiB", self.status]
        self._show(", ".join(filter(None, parts)))

    @staticmethod
    def _show(line: str) -> None:
        """The cursor stays at the start of the line, so the script's own output replaces it."""
        if sys.stderr.isatty():
            print(f"\033[K{line[:79]}", end="\r", file=sys.stderr, flush=True)
