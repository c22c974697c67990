"""A query's rows as they come, read ahead so that a slow consumer holds no transaction open.

An open transaction keeps SQLite from emptying its log, and Postgres from vacuuming.
"""

import os
import pickle
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from queue import SimpleQueue
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from evodb.store.database import Database

_PAGES_IN_MEMORY = 4
_SPOOL_BYTES = 1 << 30  # past this, the query waits for its consumer


class _Spooled(NamedTuple):
    """Where a page lies in the temporary file."""

    offset: int
    size: int


def query(database: Database, sql: str) -> tuple[list[str], Iterator[Any]]:
    """Run a query that cannot write: its column names, and its rows."""
    stream = _stream(database.another_reader(), sql)
    return next(stream), stream


def _stream(reader: Database, sql: str) -> Iterator[Any]:
    ready: SimpleQueue[Any] = SimpleQueue()
    with TemporaryFile() as spool:
        thread = threading.Thread(
            target=_read_ahead, args=(reader, sql, ready, spool.fileno()), daemon=True
        )
        thread.start()
        try:
            yield _next_page(ready, spool.fileno())
            while page := _next_page(ready, spool.fileno()):
                yield from page
        except BaseException:
            reader.abandon()
            raise
        finally:
            thread.join(timeout=5)


def _next_page(ready: SimpleQueue[Any], spool: int) -> Any:
    page = ready.get()
    if isinstance(page, Exception):
        raise page
    if isinstance(page, _Spooled):
        return pickle.loads(os.pread(spool, page.size, page.offset))
    return page


def _read_ahead(reader: Database, sql: str, ready: SimpleQueue[Any], spool: int) -> None:
    used = 0
    try:
        with closing(reader.pages(sql)) as pages:  # type: ignore[type-var]
            for page in pages:
                while used > _SPOOL_BYTES and not ready.empty() and not reader.abandoned:
                    time.sleep(0.01)
                if reader.abandoned:
                    break
                if used > _SPOOL_BYTES or ready.qsize() < _PAGES_IN_MEMORY:
                    ready.put(page)
                    continue
                data = pickle.dumps(page)
                if os.pwrite(spool, data, used) < len(data):
                    raise OSError("the disk for temporary files is full")
                ready.put(_Spooled(used, len(data)))
                used += len(data)
        ending: Any = []
    except Exception as error:
        ending = error
    reader.release()
    ready.put(ending)
