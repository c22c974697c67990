"""The keeper: a small process that holds a program's SQLite connections.

A process loses all its POSIX locks on a file when it closes any descriptor of that file ("How To
Corrupt An SQLite Database File", section 2.2). Users' code may copy or read any file, so the
connections live here, where no such code runs. The script imports only the standard library.

Each socket that arrives on standard input gets a thread and a connection. A request is a pickled
method name of `Session` with its arguments, and the answer is the result or the exception.
"""

import os
import pickle
import select
import signal
import socket
import sqlite3
import threading
from array import array
from collections.abc import Sequence
from contextlib import suppress
from math import nan
from typing import Any

_IDLE_MILLISECONDS = 1000
_STEPS_BETWEEN_CHECKS = 1_000_000  # of SQLite's virtual machine; about 10 ms
_ROWS_A_STATEMENT = (512, 32, 1)  # few sizes, so that prepared statements are used again
_READING_ACTIONS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
# A pragma sets something if it has an argument, and otherwise only reads. These are exceptions.
_ACTING_PRAGMAS = ("incremental_vacuum", "optimize", "wal_checkpoint")
_ASKING_PRAGMAS = ("_info", "_xinfo", "_list", "_check")  # by the ends of their names


class Session:
    """One connection, and what a client may ask of it."""

    def __init__(self, client: socket.socket) -> None:
        self.client = select.poll()
        self.client.register(client, select.POLLIN)
        self.connection = sqlite3.connect(":memory:")
        self.cursor: sqlite3.Cursor | None = None  # of a query that is fetched in pages
        self.release_path: str | None = None
        self.file: os.stat_result | None = None  # that a reader has open

    def open(self, address: str, pragmas: list[str], release_path: str | None) -> None:
        """A reader gives `release_path`, so that it lets go of that file when it is idle."""
        self.connection.close()
        self.connection = sqlite3.connect(address, timeout=60, isolation_level=None, uri=True)
        self.release_path = release_path
        for pragma in pragmas:
            self.connection.execute(f"pragma {pragma}")
        if release_path:
            with suppress(OSError):
                self.file = os.stat(release_path)  # noqa: PTH116 (pathlib is slow to import)
            # A reader's client waits for each answer, so news from it means that it has gone.
            self.connection.set_progress_handler(self._has_news, _STEPS_BETWEEN_CHECKS)

    def close(self) -> None:
        self.cursor = None
        self.connection.close()

    def execute(self, sql: str, parameters: Sequence[Any]) -> tuple[Any, ...]:
        cursor = self.connection.execute(sql, parameters)
        return cursor.description, cursor.fetchall(), cursor.rowcount, cursor.lastrowid

    def floats(self, sql: str, parameters: dict[str, Any]) -> bytes:
        """A query's only column, as float64. NULL is NaN."""
        cursor = self.connection.execute(sql, parameters)
        return array("d", [nan if value is None else value for (value,) in cursor]).tobytes()

    def query(self, sql: str) -> list[str]:
        """Begin a user's query, and name its columns. Even ATTACH and VACUUM INTO are refused."""
        self.connection.set_authorizer(_only_reading)
        self.cursor = self.connection.execute(sql)
        return [column[0] for column in self.cursor.description or ()]

    def fetch(self, count: int) -> list[Any]:
        return self.cursor.fetchmany(count) if self.cursor else []

    def insert(self, head: str, count: int, shared: list[Any], columns: list[Any]) -> None:
        """Run the statement that `packing` made, over `count` rows.

        An entry of `shared` is a number, or bytes with the offset of each row in them. A column is
        a list, or a type code with the bytes of an array.
        """
        # The client does not wait for each insert, and a full disk ends the whole transaction.
        if not self.connection.in_transaction:
            raise sqlite3.OperationalError("its transaction has been rolled back")
        width = max(len(columns), 1)
        values: list[Any] = [None] * (width * count)
        for place, column in enumerate(columns):
            values[place::width] = column if isinstance(column, list) else _numbers(*column)
        limit = self.connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        most_rows = (limit - 2 * len(shared)) // width
        done = 0
        for size in (min(size, most_rows) for size in _ROWS_A_STATEMENT):
            if starts := range(done, count - size + 1, size):
                marks = ",".join([f"({','.join('?' * width)})"] * size)
                groups = (
                    _shared_values(shared, start, start + size)
                    + values[start * width : (start + size) * width]
                    for start in starts
                )
                # With OFFSET, SQLite does not turn the VALUES into a UNION.
                sql = f"{head} from (values {marks}) limit -1 offset 0"
                self.connection.executemany(sql, groups)
                done = starts[-1] + size

    def should_release(self) -> bool:
        """Wait a moment for a request. An idle reader lets go of its file, which can then be
        moved or replaced safely. A file that has been removed could not be opened again."""
        if not self.release_path or self.connection.in_transaction or self.cursor:
            return False
        if self.client.poll(_IDLE_MILLISECONDS):
            return False
        return os.access(self.release_path, os.F_OK) or not self._file_was_removed()

    def _file_was_removed(self) -> bool:
        """Ask SQLite's own descriptor, since closing one of ours would drop the file's locks."""
        for descriptor in os.listdir("/dev/fd"):  # noqa: PTH208
            with suppress(OSError):
                status = os.fstat(int(descriptor))
                if self.file and os.path.samestat(status, self.file):
                    return status.st_nlink == 0
        return False

    def _has_news(self) -> bool:
        return bool(self.client.poll(0))


def _numbers(code: Any, data: bytes) -> list[Any]:
    return list(memoryview(data).cast(code).tolist())


def _shared_values(shared: list[Any], start: int, stop: int) -> list[Any]:
    values: list[Any] = []
    for entry in shared:
        if isinstance(entry, int):
            values.append(entry)
        else:
            data, offsets = memoryview(entry[0]), memoryview(entry[1]).cast("q")
            # SQLite takes an empty blob for NULL.
            values += [data[offsets[start] : offsets[stop]] or b" ", 1 - offsets[start]]
    return values


def _only_reading(action: int, subject: str | None, argument: str | None, *_: str | None) -> int:
    allowed = (
        action in _READING_ACTIONS
        or (action == sqlite3.SQLITE_PRAGMA and _pragma_reads(str(subject).lower(), argument))
        # SQLite asks this when it sets up a table-valued function such as json_each.
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _pragma_reads(name: str, argument: str | None) -> bool:
    return name not in _ACTING_PRAGMAS if argument is None else name.endswith(_ASKING_PRAGMAS)


def _serve(client: socket.socket) -> None:
    session = Session(client)
    with client, client.makefile("rb") as requests:
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):  # the client has gone
                while not session.should_release():
                    client.sendall(pickle.dumps(_answer(session, *pickle.load(requests))))
        finally:
            session.close()
            with suppress(OSError):  # a process that the client forked may hold this end too
                client.shutdown(socket.SHUT_RDWR)


def _answer(session: Session, method: str, arguments: tuple[Any, ...]) -> Any:
    try:
        return getattr(session, method)(*arguments)
    except (ValueError, OverflowError) as error:  # such as text that is not Unicode
        return sqlite3.DataError(str(error))
    except Exception as error:
        return error


def main() -> None:
    # A scheduler signals every process of a job, and the driver still has to commit.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    if os.fork():  # users' code may wait for all its children, or kill them
        os._exit(0)
    with socket.socket(fileno=0) as program:
        while True:
            message, descriptors, _, _ = socket.recv_fds(program, 1, 1)
            if not message:
                return
            for descriptor in descriptors:
                threading.Thread(target=_serve, args=[socket.socket(fileno=descriptor)]).start()


if __name__ == "__main__":
    main()
