"""SQLite: one file, in WAL mode unless it lies on a network file system."""

import os
import re
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from evodb.errors import EvodbError
from evodb.store import packing
from evodb.store.database import Blobs, Columns, Database, Mode, Result
from evodb.store.locks import RunLocks

_PAGE = 65536  # large pages make for fewer writes, and keep long genomes off overflow pages
_LOG_BYTES = 16 << 20
_NETWORK = re.compile(
    r"nfs|cifs|smb|lustre|gpfs|beegfs|ceph|gluster|panfs|afs|9p|fuse\.|weka|vbox|virtiofs|dav"
    r"|gfs2|ocfs2|pvfs"
)
_READING = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)


def on_network(path: Path) -> bool:
    """Whether other hosts may open the file. WAL's shared memory does not reach them."""
    import psutil

    mounts = [
        each for each in psutil.disk_partitions(all=True) if path.is_relative_to(each.mountpoint)
    ]
    nearest = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    return nearest is not None and bool(_NETWORK.match(nearest.fstype))


class SQLite(Database):
    dialect = "sqlite"
    failure = sqlite3.Error

    def __init__(self, path: str, mode: Mode) -> None:
        self.label, self.mode, self.path = path, mode, Path(path).expanduser().resolve()
        if path == ":memory:":
            raise EvodbError("a run is recorded in a file, not in :memory:; give a path")
        if mode != "create" and not self.path.exists():
            raise EvodbError(f"there is no database at {path}; choose one with --db")
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise EvodbError(f"{path} is not a file in a folder that exists")
        self.locks = RunLocks(self.path)
        try:
            super().__init__()
        except sqlite3.Error as error:
            raise self.explained(error) from None

    def connect(self) -> sqlite3.Connection:
        # A reader opens for writing too, since only then does SQLite tidy its log files away.
        options = "mode=rwc" if self.mode == "create" else "mode=rw"
        if self.mode == "read" and not os.access(self.path.parent, os.W_OK):
            logs = [Path(f"{self.path}-{suffix}").exists() for suffix in ("wal", "journal")]
            options = "mode=ro" if any(logs) else "immutable=1"
        address = f"{self.path.as_uri()}?{options}"
        connection = sqlite3.connect(
            address, timeout=60, isolation_level=None, check_same_thread=False, uri=True
        )
        connection.execute(f"pragma query_only = {self.mode == 'read'}")
        return connection

    def close(self) -> None:
        self.locks.release_all()
        super().close()

    def tables(self) -> list[str]:
        # SQLite itself takes a file of one byte for an empty database.
        try:
            if self.path.stat().st_size == 1:
                raise sqlite3.DatabaseError
            return [name for (name,) in self.rows("select name from sqlite_master")]
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "SQLITE_NOTADB") != "SQLITE_NOTADB":
                raise
            raise EvodbError(
                f"{self.label} is not an evodb database; choose another with --db"
            ) from None

    def prepare(self) -> None:
        self.execute(f"pragma page_size = {_PAGE}")
        if on_network(self.path):
            self._patiently(lambda: self.rows("pragma journal_mode = delete"))
        elif not self._patiently(self.tables):
            self._patiently(lambda: self.rows("pragma journal_mode = wal"))
        self.execute("pragma synchronous = full")
        self.execute(f"pragma wal_autocheckpoint = {_LOG_BYTES // _PAGE}")
        self.execute(f"pragma journal_size_limit = {8 * _LOG_BYTES}")
        self.execute(f"pragma cache_size = {-2 * _LOG_BYTES // 1024}")

    def _patiently(self, work: Callable[[], Result]) -> Result:
        while True:
            try:
                return work()
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL")):
                    raise
                time.sleep(0.005)

    def transact(self, work: Callable[[], Result]) -> Result:
        def once() -> Result:
            with self.transaction("begin immediate"):
                return work()

        # SQLite's own wait backs off until a busy neighbour always wins, and hears no Ctrl-C.
        self.execute("pragma busy_timeout = 20")
        try:
            return self._patiently(once)
        except sqlite3.Error as error:
            raise self.explained(error) from None
        finally:
            self.execute("pragma busy_timeout = 60000")

    def snapshot(self) -> Any:
        return self.transaction("begin")

    def insert(self, table: str, columns: Columns) -> None:
        packing.insert(self.connection, table, columns)

    def columns(self, kinds: Mapping[str, type], source: str, *parameters: Any) -> dict[str, Any]:
        # One string a column, parsed by NumPy, is several times quicker than a tuple a row.
        parts = {
            int: "group_concat({0})",
            bytes: "cast(group_concat({0}, '') as blob), group_concat(length(cast({0} as blob)))",
            float: "count(*), count(nullif({0} is 0, 1))",  # its text would lose digits
        }
        selected = ", ".join(parts[kind].format(name) for name, kind in kinds.items())
        row = iter(self.rows(f"select {selected} from {source}", *parameters)[0])
        found: dict[str, Any] = {}
        for name, kind in kinds.items():
            if kind is float:
                count, nonzero = next(row), next(row)
                found[name] = self._floats(name, source, parameters) if nonzero else np.zeros(count)
            else:
                data = np.frombuffer(next(row) or b"", np.uint8) if kind is bytes else None
                numbers = np.fromstring(next(row) or "", np.int64, sep=",")
                found[name] = numbers if data is None else Blobs.joined(data, numbers)
        return found

    def _floats(self, name: str, source: str, parameters: tuple[Any, ...]) -> Any:
        cursor = self.execute(f"select {name} from {source}", *parameters)
        return np.array(list(chain.from_iterable(cursor)), float)

    def query(self, sql: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        def rows() -> Iterator[Any]:
            # A connection of its own, on which even ATTACH and VACUUM INTO are refused.
            with SQLite(str(self.path), "read") as reader:
                reader.connection.set_authorizer(_authorize)
                try:
                    cursor = reader.execute(sql)
                    yield [column[0] for column in cursor.description or ()]
                    yield from cursor
                except sqlite3.Error as error:
                    denied = "authoriz" in str(error) or "readonly" in str(error)
                    raise EvodbError("`sql` only reads" if denied else f"SQL: {error}") from None

        stream = rows()
        return next(stream), stream

    def lock(self, run_id: int) -> bool:
        return self.locks.acquire(run_id)

    def unlock(self, run_id: int) -> None:
        self.locks.release(run_id)

    def locked(self, run_id: int) -> bool:
        return self.locks.held(run_id)

    def size(self) -> int:
        return int(self.value("pragma page_count") * self.value("pragma page_size"))

    def room(self) -> float:
        return shutil.disk_usage(self.path.parent).free


def _authorize(action: int, first: str | None, *_: str | None) -> int:
    describing = action == sqlite3.SQLITE_PRAGMA and first in ("table_info", "table_list")
    return sqlite3.SQLITE_OK if action in _READING or describing else sqlite3.SQLITE_DENY
