"""A query's rows as they come, read ahead so that a slow consumer holds no transaction open.

An open transaction keeps SQLite from emptying its log, and Postgres from vacuuming.
"""

import os
import pickle
import re
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, suppress
from queue import SimpleQueue
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from evodb.errors import EvodbError
from evodb.store.database import Database

_PAGES_IN_MEMORY = 4
_SPOOL_BYTES = 1 << 30  # past this, the query waits for its consumer
_STALL_SECONDS = 5.0  # without taking a page, after which a consumer may lose its query
# A read-only transaction can still end sessions, take locks and read files. The last three could
# spell such a function's name in another way.
_SERVER_FUNCTION = re.compile(
    r'\b(pg_\w+|lo_\w+|dblink\w*|set_config|\w+_to_xml\w*|ts_(stat|rewrite)|u&")', re.IGNORECASE
)


class _Spooled(NamedTuple):
    """Where a page lies in the temporary file."""

    offset: int
    size: int


def query(database: Database, sql: str) -> tuple[list[str], Iterator[Any]]:
    """Run a query that cannot write: its column names, and its rows."""
    stream = _stream(_ReadAhead(database.another_reader()), sql)
    return next(stream), stream


def limited_query(
    database: Database, sql: str, seconds: float, rows: int
) -> tuple[list[str], list[Any]]:
    """The column names and first rows of a query that cannot write, and is stopped in time."""
    if database.dialect == "postgresql" and (found := _SERVER_FUNCTION.search(sql)):
        raise EvodbError(f"SQL: {found[0]} is not allowed here, since it may act on the server")
    reader = database.another_reader()
    timer = threading.Timer(seconds, reader.abandon)
    timer.start()
    try:
        with closing(reader.pages(sql)) as pages:  # type: ignore[type-var]
            return next(pages), next(pages, [])[:rows]
    except EvodbError:
        if reader.abandoned:
            raise EvodbError(f"SQL: the query was stopped after {seconds:g} seconds") from None
        raise
    finally:
        timer.cancel()
        reader.release()


def _stream(ahead: _ReadAhead, sql: str) -> Iterator[Any]:
    try:
        threading.Thread(target=ahead.fill, args=[sql], daemon=True).start()
        yield ahead.take()
        while page := ahead.take():
            yield from page
    except BaseException:
        ahead.reader.abandon()
        raise


class _ReadAhead:
    """A queue of pages, which one thread fills and another takes from. It overflows to a file."""

    def __init__(self, reader: Database) -> None:
        self.reader = reader
        self._ready: SimpleQueue[Any] = SimpleQueue()
        self._spool: IO[bytes] | None = None
        self._spooled_bytes = 0
        self._has_room = True
        self._taken_at = time.monotonic()

    def take(self) -> Any:
        """The next page, which is empty at the end."""
        page = self._ready.get()
        self._taken_at = time.monotonic()
        if isinstance(page, Exception):
            raise page
        if isinstance(page, _Spooled):
            assert self._spool
            return pickle.loads(os.pread(self._spool.fileno(), page.size, page.offset))
        return page

    def fill(self, sql: str) -> None:
        ending: Any = []
        try:
            with closing(self.reader.pages(sql)) as pages:  # type: ignore[type-var]
                for page in pages:
                    self._put(page)
        except Exception as error:
            ending = error
        self.reader.release()
        self._ready.put(ending)

    def _put(self, page: list[Any]) -> None:
        while self._ready.qsize() >= _PAGES_IN_MEMORY:
            stalled = time.monotonic() - self._taken_at > _STALL_SECONDS
            if self.reader.abandoned or (stalled and self.reader.holds_back_writers()):
                raise EvodbError(
                    "the query was ended, since its rows were not being read while a live run "
                    "had to keep its log for it; send the rows to a file"
                )
            if self._has_room and (spooled := self._write(pickle.dumps(page))):
                self._ready.put(spooled)
                return
            time.sleep(0.01)
        self._ready.put(page)

    def _write(self, data: bytes) -> _Spooled | None:
        """Append to the file, if its disk has room."""
        offset, written = self._spooled_bytes, 0
        with suppress(OSError):
            if self._spool is None:
                self._spool = TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._spool.close).atexit = False
            written = os.pwrite(self._spool.fileno(), data, offset)
        self._spooled_bytes += written
        self._has_room = written == len(data) and self._spooled_bytes < _SPOOL_BYTES
        return _Spooled(offset, written) if written == len(data) else None
