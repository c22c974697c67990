"""This process's end of a connection that the keeper holds, in the shape of a DB-API driver."""

import os
import pickle
import select
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

_SCRIPT = Path(__file__).with_name("keeper.py")
_SOCKET_BYTES = 4 << 20
# With these, glibc keeps one commit's memory for the next, and need not fault it in again.
_ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
_RETRIES = 3  # of an opening during which the keeper ends


class LinkLost(sqlite3.OperationalError):
    """The keeper let an idle connection go, or was killed. Any transaction was rolled back."""


class _PlainPickler(pickle.Pickler):
    """The keeper imports neither NumPy nor evodb, so every value goes as one of Python's own."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Enum | np.generic):
            plain = value.value if isinstance(value, Enum) else value.item()
            return type(plain), (plain,)
        if isinstance(value, memoryview):
            return bytes, (value.tobytes(),)
        return NotImplemented


class _Keeper:
    """Starts the keeper when it is first needed. It ends when this process does."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.socket: socket.socket | None = None
        self.started_as: object = None
        self.links: WeakSet[Link] = WeakSet()

    def hand_over(self, end: socket.socket) -> None:
        with self.lock:
            if self.socket and self.started_as == _circumstances():
                with suppress(OSError):  # the keeper has been killed
                    socket.send_fds(self.socket, [b"+"], [end.fileno()])
                    return
            started = self._start()
            with suppress(OSError):  # it was killed at once, as the link will find out
                socket.send_fds(started, [b"+"], [end.fileno()])

    def _start(self) -> socket.socket:
        if self.socket:
            self.socket.close()
        self.socket, theirs = socket.socketpair()
        self.started_as = _circumstances()
        # The keeper inherits this mask, so a signal cannot end it before it ignores them.
        stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
        try:
            with theirs:
                subprocess.run(
                    [sys.executable, "-S", "-P", _SCRIPT],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env=os.environ | _ALLOCATOR,
                    start_new_session=True,
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self.socket

    def leave_to_parent(self) -> None:
        """A forked child must not keep its parent's connections alive."""
        for link in self.links:
            link.forget()
        if self.socket:
            self.socket.close()
        self.lock, self.socket = threading.Lock(), None


def _circumstances() -> object:
    """What a keeper inherits, and must not keep once this process has given it up."""
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else None
    return os.geteuid(), os.getegid(), cores


_keeper = _Keeper()
os.register_at_fork(after_in_child=_keeper.leave_to_parent)


class Link:
    """Calls the methods of a `keeper.Session`."""

    isolation_level = None  # transactions are begun and ended by plain statements

    def __init__(self, address: str, pragmas: Sequence[str], release_path: Path | None) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)  # users' code may have set a default
        for end in (self._socket, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self._unanswered = 0
        self.closed = False
        # A file from `makefile` would keep the socket open in a forked child.
        self._answers = open(self._socket.fileno(), "rb", closefd=False)  # noqa: SIM115
        _keeper.links.add(self)
        try:
            with theirs:
                theirs.settimeout(None)
                _keeper.hand_over(theirs)
            self.call("open", address, list(pragmas), release_path and str(release_path))
        except BaseException:
            self.close()
            raise

    def call(self, method: str, *arguments: Any) -> Any:
        if self._unanswered:
            self._collect()
        self.send(method, *arguments)
        return self._collect()

    def send(self, method: str, *arguments: Any) -> None:
        """Ask without waiting. If the request fails, the next `call` raises that error."""
        self._exchange(self._write_request, (method, arguments))

    def write(self, data: Any) -> None:
        self._socket.sendall(data)

    def _collect(self) -> Any:
        """The last of the answers that are due."""
        answers = self._exchange(self._read_answers)
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers[-1] if answers else None

    def _write_request(self, request: object) -> None:
        _PlainPickler(self, pickle.HIGHEST_PROTOCOL).dump(request)
        self._unanswered += 1

    def _read_answers(self) -> list[Any]:
        answers = [pickle.load(self._answers) for _ in range(self._unanswered)]
        self._unanswered = 0
        return answers

    def _exchange(self, transfer: Any, *arguments: Any) -> Any:
        try:
            if self.closed:
                raise EOFError
            return transfer(*arguments)
        except EOFError, OSError, pickle.UnpicklingError:
            self.interrupt()
            raise LinkLost("the process that holds its connection has ended") from None
        except BaseException:
            self.interrupt()  # what follows half a message is of no use
            raise

    def is_alive(self) -> bool:
        """Whether the keeper still holds the connection. Any thread may ask."""
        if (descriptor := self._socket.fileno()) < 0:
            return False
        hangups = select.poll()
        hangups.register(descriptor, select.POLLHUP)
        return not hangups.poll(0)

    def interrupt(self) -> None:
        """Hang up, from any thread. The keeper stops the statement and rolls back."""
        self.closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def forget(self) -> None:
        self.closed = True
        self._socket.close()

    def close(self) -> None:
        """Return once the keeper has closed the file, and tidied its side files away."""
        # This is no request, because at exit another thread may be waiting for an answer.
        try:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
                while not self.closed and self._socket.recv(1 << 16):
                    pass
        finally:
            self.forget()

    def cursor(self) -> Cursor:
        return Cursor(self)

    # SQLAlchemy calls these, and they have nothing to do.
    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def create_function(self, *_: object, **__: object) -> None: ...


def open_link(address: str, pragmas: Sequence[str], release_path: Path | None) -> Link:
    """A keeper may be killed while it starts, or while it opens the file."""
    for _ in range(_RETRIES):
        with suppress(LinkLost):
            return Link(address, pragmas, release_path)
    return Link(address, pragmas, release_path)


class Cursor:
    """A statement's whole result, so that no half-read query holds the log back."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.rows: list[Any] = []

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        answer = self.link.call("execute", sql, parameters)
        self.description, self.rows, self.rowcount, self.lastrowid = answer

    def fetchall(self) -> list[Any]:
        rows, self.rows = self.rows, []
        return rows

    def fetchone(self) -> Any:
        return self.rows.pop(0) if self.rows else None

    def close(self) -> None:
        self.rows = []
