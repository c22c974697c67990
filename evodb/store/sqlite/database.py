"""A SQLite file, in WAL mode unless it lies on a network file system."""

import logging
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import ref

import numpy as np
from sqlalchemy import Select, Table, column, select, table
from sqlalchemy.dialects import sqlite

from evodb.errors import EvodbError, spelled
from evodb.store.columns import ColumnValues
from evodb.store.database import PAGE_ROWS, Database, DatabaseFailure, Mode
from evodb.store.sqlite import files, packing
from evodb.store.sqlite.bulk_reading import BulkReader
from evodb.store.sqlite.link import Link, LinkLost, open_link
from evodb.store.sqlite.locks import RunLocks
from evodb.store.sqlite.space import Space

_PAGE_BYTES = 65536  # large pages make for fewer writes, and keep long genomes off overflow pages
_LOG_BYTES = 16 << 20
_SETTLING_SECONDS = 5.0  # that a writer waits for readers, to empty the log
_PROBING_SECONDS = 5.0  # in which a live run notices that its file has moved, and lets go
_OPEN_READERS = 16  # at most, however many runs a program holds
_LONG_LOG_BYTES = 8 * _LOG_BYTES

# Against power cuts: EXTRA also syncs the folder once a rollback journal is gone, and on macOS
# only F_FULLFSYNC reaches the disk. Readers need them too, since the last one empties the log.
_DURABLE = ("synchronous = extra", "fullfsync = on")
_READING = ("query_only = on",)
_WRITING = (
    "busy_timeout = 20",  # SQLite's own wait backs off until a busy neighbour always wins
    f"page_size = {_PAGE_BYTES}",
    "secure_delete = fast",  # some builds would write every freed page to the log, as zeros
    f"wal_autocheckpoint = {_LOG_BYTES // _PAGE_BYTES}",
    f"journal_size_limit = {_LONG_LOG_BYTES}",
    f"cache_size = {-2 * _LOG_BYTES // 1024}",
)
_NAMES = select(table("sqlite_master", column("name")).c.name)
_SIZE = """select (page_count - freelist_count) * page_size
    from pragma_page_count, pragma_freelist_count, pragma_page_size"""

_CHANGED = "it was changed while it was being read; ask again"

_readers: deque[ref[SQLite]] = deque(maxlen=_OPEN_READERS)  # that were opened last


class SQLite(Database):
    dialect = "sqlite"
    engine_url = "sqlite://"
    driver_error = sqlite3.Error
    begin_writing = "begin immediate"
    begin_reading = "begin"

    def __init__(self, path: str, mode: Mode) -> None:
        if path == ":memory:":
            raise EvodbError("a run is recorded in a file, not in :memory:; give a path")
        try:
            self.file = files.DatabaseFile(Path(path).expanduser().resolve())
        except (ValueError, RuntimeError) as error:
            raise EvodbError(f"{path!r} cannot name a file: {error}") from None
        super().__init__(label=path, location=str(self.file.path), mode=mode)
        if mode == "write":
            self._require_file()
        if self.file.path.is_dir() or (mode == "create" and not self.file.path.parent.is_dir()):
            raise EvodbError(f"{path} is not a file in a folder that exists")
        self.locks = RunLocks(self.file.path)
        self._bulk_reader = BulkReader()
        self._access = files.READ_WRITE
        self._version: files.Version | None = None  # of the file, when a reader opened it
        self._identities: dict[Path, files.Identity] = {}
        self._unsettled = False  # whether the log may hold commits of ours
        if mode != "read":
            self._make_way()

    def another_reader(self) -> SQLite:
        reader = SQLite(self.location, "read")
        reader.label = self.label
        return reader

    def _require_file(self) -> None:
        if not self.file.path.exists():
            raise EvodbError(
                f"there is no database at {self.label}; choose one with {spelled('db=')}"
            )

    def _make_way(self) -> None:
        """Refuse to write a file whose log could be split between two names."""
        try:
            if self.mode == "create":
                self.file.create()
        except OSError as error:
            raise EvodbError(f"cannot make {self.label}: {error.strerror}") from None
        if not self.file.writable():
            raise EvodbError(
                f"{self.label} or its folder is read-only; see {spelled('evodb.copy()')}"
            )
        if problem := self.displaced():
            raise EvodbError(problem)
        self.file.remove_foreign_side_files()
        if self.file.has_foreign_side_files():
            raise EvodbError(
                f"{self.file.log.name} or {self.file.index.name} is another user's, and cannot be "
                f"written; work on a copy from {spelled('evodb.copy()')}"
            )
        identity = files.identity(self.file.path)
        for reader in _live(list(_readers)):
            if identity in reader._identities.values():
                reader.release()

    def _wait_for_other_names(self) -> None:
        """Even a reader must not start a second log, which the next writer would then trust."""
        deadline = time.monotonic() + _PROBING_SECONDS
        while self._open_under_another_name():
            if time.monotonic() > deadline:
                raise EvodbError(
                    f"{self.label} is locked by a program that has it open under another name, "
                    "or with other side files; end that first"
                )
            time.sleep(0.02)

    def _open_under_another_name(self) -> bool:
        """Each connection to a file in WAL mode locks it, and has the log beside its own name."""
        if self.file.has_side_files() or self.file.journal.exists():
            return False
        try:
            pragmas = ("busy_timeout = 0", "locking_mode = exclusive", *_DURABLE, "schema_version")
            open_link(f"{self.file.path.as_uri()}?mode=rw", pragmas, None).close()
        except sqlite3.Error as error:
            return _is_busy(error) and not files.on_network(self.file.path)
        return False

    def open_driver(self) -> Link:
        self._require_file()
        identity = files.identity(self.file.path)
        if self.mode != "read" and self._identities.get(self.file.path, identity) != identity:
            raise EvodbError(self.displaced())
        self._identities = {self.file.path: identity}
        if self.mode != "read":
            return self._link(_WRITING, release_path=None)
        self._take_a_place()
        self._version = self.file.version()
        with self.file.reading_access() as self._access:
            return self._link(_READING, release_path=self.file.path)

    def _link(self, pragmas: tuple[str, ...], release_path: Path | None) -> Link:
        if self._access is files.READ_WRITE:
            self._wait_for_other_names()
        address = f"{self.file.path.as_uri()}?{self._access.options}"
        return open_link(address, self._access.pragmas + pragmas + _DURABLE, release_path)

    def _take_a_place(self) -> None:
        """Release the reader that is pushed out, unless it could not open its file again."""
        earlier = list(_readers)
        _readers.append(ref(self))
        for reader in _live(earlier[: 1 - _OPEN_READERS]):
            if reader.file.path.exists():
                reader.release()
        for reader in _live(earlier):  # these keep the log's index of an overwritten file alive
            if reader.location == self.location and reader.is_outdated():
                reader.release()

    def _changed_unseen(self) -> bool:
        """Whether a reader without locks may have read a mix of two states of the file."""
        return not self._access.locks and self.file.version() != self._version

    def connection_lost(self) -> bool:
        return self._changed_unseen() or super().connection_lost()

    def is_outdated(self) -> bool:
        # SQLite does not notice that its file was replaced, or overwritten by a backup.
        if self._version is None:
            return False
        return files.stamp(self.file.path) not in (self._version.file, None)

    def check_answer(self) -> None:
        if self._changed_unseen():
            raise LinkLost(_CHANGED)

    def interrupt_driver(self) -> None:
        if link := self.driver:  # another thread may have just released it
            link.interrupt()

    def explained(self, error: Exception) -> DatabaseFailure:
        name = getattr(error, "sqlite_errorname", "")
        if self._changed_unseen():
            return DatabaseFailure(f"{self.label}: {_CHANGED}", error)
        if self.mode != "read" and (problem := self.displaced()):
            return DatabaseFailure(problem, error)
        if name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
            return DatabaseFailure(f"the disk of {self.label} is full; make room first", error)
        if name == "SQLITE_NOTADB":
            return DatabaseFailure(self.not_evodb(), error)
        if name.startswith("SQLITE_CORRUPT"):
            return DatabaseFailure(f"{self.label} is damaged or cut short ({error})", error)
        return super().explained(error)

    def close(self) -> None:
        try:
            self.settle()
        finally:
            super().close()
            self.locks.release_all()

    def table_names(self) -> list[str]:
        names = [name for (name,) in self.rows(_NAMES)]
        if not names and self.file.path.stat().st_size == 1:  # SQLite takes that for empty
            raise EvodbError(self.not_evodb())
        ((page_bytes,),) = self.command("pragma page_size")
        if names and self.file.ends_within_a_page(page_bytes):
            raise EvodbError(f"{self.label} is damaged or cut short (it ends within a page)")
        return names

    def prepare(self) -> None:
        if files.on_network(self.file.path):
            self.command("pragma journal_mode = delete")
        elif not self.table_names():
            self.command("pragma journal_mode = wal")

    def is_passing(self, error: Exception) -> bool:
        return _is_busy(error) or self._changed_unseen()

    def holds_back_writers(self) -> bool:
        return self.file.log_size() > _LONG_LOG_BYTES

    def snapshot_blocks(self, writer: Database) -> bool:
        return writer.location == self.location and not self.file.log.exists()

    def transact[Result](self, work: Callable[[], Result]) -> Result:
        self._unsettled = True
        result = super().transact(work)
        self._identities = self.file.identities() | self._identities
        return result

    def displaced(self) -> str | None:
        for path, identity in self._identities.items():
            # With no connection of ours left, the last reader rightly removes the side files.
            if files.identity(path) != identity and (
                path == self.file.path or self._uses(path, identity)
            ):
                return f"{path} was moved, removed or replaced while it was being written"
        if self.file.has_other_names():
            return (
                f"{self.label} has a second name (a hard link), under which SQLite would keep "
                "another log; remove that name, or work on a copy"
            )
        return None

    def _uses(self, side_file: Path, identity: files.Identity) -> bool:
        """Another thread may have opened a new connection meanwhile, so the link is asked first."""
        link = self.driver
        return bool(link and link.is_alive()) and self._identities.get(side_file) == identity

    def settle(self) -> None:
        if not self._unsettled or self.abandoned:
            return
        self._unsettled = False
        deadline = time.monotonic() + _SETTLING_SECONDS
        try:
            while time.monotonic() < deadline:
                ((busy, logged, moved),) = self.command("pragma wal_checkpoint(truncate)")
                if not busy or 0 <= logged == moved:
                    return
                time.sleep(0.01)
            cause = "a reader holds an older state of it"
        except EvodbError as error:
            cause = str(error)
        logging.getLogger("evodb").warning(
            "The latest rows of %s are still in %s, so copy it with %s: %s.",
            self.label,
            self.file.log.name,
            spelled("evodb.copy()"),
            cause,
        )

    def insert(self, table: Table, columns: ColumnValues) -> None:
        with self.using_driver() as link:
            packing.insert(link, table.name, columns)

    def columns(self, statement: Select[Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
        return self._bulk_reader.read(
            statement,
            row=lambda concatenated: self.rows(concatenated, parameters)[0],
            floats=lambda column: self._floats(column, parameters),
        )

    def _floats(self, statement: Select[Any], parameters: Mapping[str, Any]) -> Any:
        sql = _with_named_parameters(statement)

        def read() -> bytes:
            with self.using_driver() as link:
                return bytes(link.call("floats", sql, dict(parameters)))

        return np.frombuffer(self.patiently(read)).copy()

    def pages(self, sql: str) -> Iterator[list[Any]]:
        def start() -> tuple[Link, list[Any], list[Any]]:
            with self.using_driver() as link:
                return link, link.call("query", sql), link.call("fetch", PAGE_ROWS)

        try:
            # The query lives on this very link, which must not be released or opened anew.
            with self._turn:
                link, names, page = self.patiently(start)
                yield names
                while page:
                    yield page
                    with self.explaining():
                        page = link.call("fetch", PAGE_ROWS)
        except DatabaseFailure as failure:
            reason = str(failure).removeprefix(f"{self.label}: ")
            denied = "authoriz" in reason or "readonly" in reason
            raise EvodbError("`sql` only reads" if denied else f"SQL: {reason}") from None

    def lock(self, run_id: int) -> bool:
        return self.locks.acquire(run_id)

    def unlock(self, run_id: int) -> None:
        self.locks.release(run_id)

    def locked(self, run_id: int) -> bool:
        return self.locks.held(run_id)

    def size(self) -> int:
        return int(self.command(_SIZE)[0][0])

    def room(self) -> float:
        with suppress(OSError):  # the folder has just been moved, as the next commit will find
            return self.file.room()
        return super().room()

    def capacity(self) -> float:
        with suppress(OSError):
            return self.file.capacity()
        return super().capacity()

    def make_room(self) -> None:
        Space(self, self.file).make_room()

    def release_space(self, is_last: bool = True) -> str | None:
        return Space(self, self.file).release(is_last)


def _live(readers: list[ref[SQLite]]) -> list[SQLite]:
    return [reader for reference in readers if (reader := reference())]


@lru_cache(256)
def _with_named_parameters(statement: Select[Any]) -> str:
    return str(statement.compile(dialect=sqlite.dialect(paramstyle="named")))


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL"))
