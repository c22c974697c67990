"""Postgres, through psycopg 3: binary COPY, advisory locks, and patience with a restart."""

import logging
import os
import re
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any
from urllib.parse import unquote

import numpy as np
import psycopg

from evodb.errors import EvodbError
from evodb.store.database import Columns, Database, Result

PATIENCE = 3600  # seconds that a run waits for its server to come back

_TYPES = {"INTEGER": "int4", "BIGINT": "int8", "DOUBLE": "float8", "TEXT": "text", "BLOB": "bytea"}
_LOCK_SPACE = "'run_records'::regclass::oid::int"  # so that schemas do not share locks
_KEEPALIVE = 60  # seconds of silence before the server asks whether a client is still there
_MIGRATION_LOCK = int.from_bytes(b"evodb")


def _split_password(url: str) -> tuple[str, str | None]:
    """The URL without its password, and the password. Errors quote the first, so it goes apart."""
    url, password = "postgresql://" + url.partition("://")[2], None
    if found := re.search(r"(?<=[?&])password=([^&]*)&?", url):
        url, password = url.replace(found[0], "").rstrip("?&"), unquote(found[1])
    # It may hold any sign unescaped. But `host:5432/db?user=me@site` has a port, not a password.
    if found := re.fullmatch(r"(?s)(postgresql://[^:/?]*):(?!\d+(?:/[^@]*)?\?)(.*)(@[^@]*)", url):
        url, password = found[1] + found[3], unquote(found[2])
    return url, password


def _drop_inherited() -> None:
    """A forked worker must not keep a run locked after the driver's death."""
    for database in _lockers:
        with suppress(psycopg.Error), open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), database.connection.fileno(), inheritable=False)


_lockers: "weakref.WeakSet[Postgres]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_drop_inherited)


class Postgres(Database):
    dialect = "postgresql"
    failure = psycopg.Error

    def __init__(self, url: str) -> None:
        self.url, self._password = _split_password(url)
        self.label = re.sub(r"(?<=password=)[^&]*", "***", self.url)  # of a client's key
        self.held: set[int] = set()
        try:
            super().__init__()
        except psycopg.Error as error:
            raise self.explained(error) from None

    def connect(self) -> Any:
        timeout = None if "connect_timeout" in self.url else 10
        connection = psycopg.connect(
            self.url, autocommit=True, password=self._password, connect_timeout=timeout
        )
        # Floats come back exactly, and a driver whose host died soon loses its lock.
        connection.execute(
            "set extra_float_digits = 3; set jit = off; "
            f"set tcp_keepalives_idle = {_KEEPALIVE}; set tcp_keepalives_interval = 5"
        )
        return connection

    def close(self) -> None:
        # Closing frees locks too, but only a moment after it returns.
        with suppress(psycopg.Error):
            self.execute("select pg_advisory_unlock_all()")
        super().close()

    def execute(self, sql: str, *parameters: Any) -> Any:
        return self.connection.execute(sql.replace("?", "%s"), parameters or None)

    def tables(self) -> list[str]:
        sql = "select table_name from information_schema.tables where table_schema = current_schema"
        return [name for (name,) in self.rows(sql)]

    def lock_schema(self) -> None:
        self.execute("select pg_advisory_xact_lock(?)", _MIGRATION_LOCK)

    def roll_back(self) -> None:
        with suppress(psycopg.OperationalError):
            super().roll_back()

    def transact(self, work: Callable[[], Result]) -> Result:
        lost: float | None = None
        while True:
            try:
                if self.connection.closed:
                    self._reconnect()
                with self.transaction("begin"):
                    return work()
            except psycopg.Error as error:
                if (error.sqlstate or "").startswith("57P"):  # the server is going down
                    self.connection.close()
                if not self.connection.closed or time.monotonic() - (lost or np.inf) > PATIENCE:
                    raise self.explained(error) from None
                if lost is None:
                    lost = time.monotonic()
                    logging.getLogger("evodb").warning("Lost %s; waiting for it.", self.label)
                time.sleep(0.25)

    def _reconnect(self) -> None:
        self.connection = self.connect()
        self._closer.detach()
        self._closer = weakref.finalize(self, self.connection.close)
        for run_id in self.held:
            # The server may not yet have noticed that the old connection is gone.
            deadline = time.monotonic() + _KEEPALIVE * 2
            while not self.lock(run_id):
                if time.monotonic() > deadline:
                    raise EvodbError("another process took the run over while the server was away")
                time.sleep(0.25)

    def snapshot(self) -> Any:
        return self.transaction("begin isolation level repeatable read read only")

    def insert(self, table: str, columns: Columns) -> None:
        from evodb.store.schema import metadata  # readers do without SQLAlchemy's import

        types = [_TYPES[str(metadata.tables[table].columns[name].type)] for name in columns]
        sql = f"copy {table} ({', '.join(columns)}) from stdin (format binary)"
        with self.connection.cursor().copy(sql) as copy:
            copy.set_types(types)
            for row in zip(*map(_values, columns.values()), strict=False):
                copy.write_row(row)

    def query(self, sql: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        def rows() -> Iterator[Any]:
            # A named cursor takes one query and nothing else, and streams.
            try:
                with self.connect() as reader, reader.transaction(force_rollback=True):
                    reader.execute("set transaction read only")
                    with reader.cursor("query") as cursor:
                        cursor.itersize = 5000
                        cursor.execute(sql.encode())
                        yield [column.name for column in cursor.description]
                        yield from cursor
            except psycopg.Error as error:
                reason = str(error).splitlines()[0]
                raise EvodbError(f"SQL (which only reads): {reason}") from None

        stream = rows()
        return next(stream), stream

    def lock(self, run_id: int) -> bool:
        if taken := self.value(f"select pg_try_advisory_lock({_LOCK_SPACE}, ?::int)", run_id):
            self.held.add(run_id)
            _lockers.add(self)
        return bool(taken)

    def unlock(self, run_id: int) -> None:
        self.held.remove(run_id)
        self.execute(f"select pg_advisory_unlock({_LOCK_SPACE}, ?::int)", run_id)

    def locked(self, run_id: int) -> bool:
        return bool(self.value("select status = 'running' from runs where id = ?", run_id))

    def size(self) -> int:
        return int(self.value("select pg_database_size(current_database())"))


def _values(column: Any) -> Any:
    if isinstance(column, int):
        return repeat(column)
    if isinstance(column, np.ndarray) and column.dtype.kind == "f" and np.isnan(column).any():
        return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]
    return column.tolist() if hasattr(column, "tolist") else column
