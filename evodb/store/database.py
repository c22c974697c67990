"""A connection to an evodb database. `sqlite` and `postgres` fill in what differs."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sqlalchemy import (
    Connection,
    Engine,
    Executable,
    NullPool,
    Select,
    Table,
    create_engine,
    select,
)
from sqlalchemy.exc import DBAPIError

from evodb.errors import EvodbError, spelled
from evodb.store import schema
from evodb.store.columns import Blobs, ColumnValues, by_column, row_count

PAGE_ROWS = 5000  # of a query whose rows are streamed
TIGHT_BYTES = 64 << 20  # with less room than this, a transaction of the usual size may not fit

Location = str | os.PathLike[str]
Mode = Literal["read", "write", "create"]

_REVISION = select(schema.version.c.version_num)
_REOPENINGS = 5  # in a row, before a lost connection is an error

_opener: ContextVar[Callable[[], Any]] = ContextVar("opener")


@cache
def _engine(url: str) -> Engine:
    """One engine serves all databases of a kind, so that each statement is compiled once."""
    return create_engine(
        url, creator=lambda: _opener.get()(), poolclass=NullPool, isolation_level="AUTOCOMMIT"
    )


class DatabaseFailure(EvodbError):
    """An error of the database's driver, in one line."""

    def __init__(self, message: str, cause: Exception | None = None) -> None:
        super().__init__(message)
        self.cause = cause


class Database:
    """Threads may share it. It opens its connection when needed, and again if that was lost."""

    dialect: ClassVar[str]
    engine_url: ClassVar[str]
    driver_error: ClassVar[type[Exception]]
    begin_writing: ClassVar[str]
    begin_reading: ClassVar[str]

    def __init__(self, label: str, location: str, mode: Mode) -> None:
        self.label = label  # as the user named it, with no password
        self.location = location  # the same from any folder
        self.mode = mode
        self.revision: str | None = None  # of the schema; None while the database is empty
        self.waiting = False  # whether it is out of reach, and is being waited for
        self.abandoned = False
        self.openings = 0  # of the connection
        self.driver: Any = None
        self._connection: Connection | None = None
        self._closer: Any = None
        self._process = os.getpid()
        self._turn = threading.RLock()
        self._in_transaction = False

    # What each kind of database fills in.

    def open_driver(self) -> Any:
        raise NotImplementedError

    def interrupt_driver(self) -> None:
        """Make a call that another thread is in fail soon."""
        raise NotImplementedError

    def another_reader(self) -> Database:
        """The same database, on a connection of its own."""
        raise NotImplementedError

    def insert(self, table: Table, columns: ColumnValues) -> None:
        """Append rows, quickly. NaN is stored as NULL."""
        raise NotImplementedError

    def pages(self, sql: str) -> Iterator[list[Any]]:
        """Run a query that cannot write. The column names come first, then lists of rows."""
        raise NotImplementedError

    def lock(self, run_id: int) -> bool:
        """Become the run's only writer, until `unlock` or the death of this process."""
        raise NotImplementedError

    def unlock(self, run_id: int) -> None:
        raise NotImplementedError

    def locked(self, run_id: int) -> bool:
        raise NotImplementedError

    def table_names(self) -> list[str]:
        raise NotImplementedError

    def size(self) -> int:
        """Bytes on disk, without those that are known to be free for reuse."""
        raise NotImplementedError

    def room(self) -> float:
        """Bytes free, or inf if that cannot be known."""
        return np.inf

    def capacity(self) -> float:
        """Bytes that the disk holds in all, or inf if that cannot be known."""
        return np.inf

    def make_room(self) -> None:
        """Before connecting to delete, find enough room for that on a full disk."""

    def release_space(self, is_last: bool = True) -> str | None:
        """Give the room of deleted rows back to the file system, or return why not.

        Slow ways of doing so are tried only after the last rows.
        """
        raise NotImplementedError

    def prepare(self) -> None:
        """Make the database ready to be written."""

    def lock_schema(self) -> None:
        """Keep other migrations and new runs out until this transaction ends."""

    def adopt(self, names: list[str]) -> None:
        """Finish setting up the tables and views that an upgrade has just made."""

    def displaced(self) -> str | None:
        """Why what is written can no longer be found under the database's name, if so."""
        return None

    def settle(self) -> None:
        """Leave what was committed where a plain copy of the database has it."""

    def connection_lost(self) -> bool:
        return self.driver is None or bool(self.driver.closed)

    def is_outdated(self) -> bool:
        """Whether the connection works, but should be opened anew between transactions."""
        return False

    def holds_back_writers(self) -> bool:
        """Whether an open query is now costing writers much room."""
        return False

    def snapshot_blocks(self, writer: Database) -> bool:
        """Whether `writer` cannot commit for as long as this one's snapshot is open."""
        return False

    def check_answer(self) -> None:
        """Raise a driver's error if what was just read cannot be trusted."""

    def is_passing(self, error: Exception) -> bool:
        """Whether to wait, for as long as it takes, for this error to go away."""
        return False

    def explained(self, error: Exception) -> DatabaseFailure:
        reason = str(error).strip().partition("\n")[0]
        return DatabaseFailure(f"{self.label}: {reason}", error)

    # The connection.

    @property
    def connection(self) -> Connection:
        if self._connection and not self._in_transaction:
            forked = self._process != os.getpid()
            broken = forked or self._connection.invalidated or self.connection_lost()
            if broken or self.is_outdated():
                self.release()
        if self._connection is None:
            if self.abandoned:
                raise EvodbError(f"{self.label} is closed")
            _opener.set(self.open_driver)
            try:
                self._connection = _engine(self.engine_url).connect()
            finally:
                _opener.set(tuple)  # the variable must not keep this database alive
            self.driver, self._process = self._connection.connection.dbapi_connection, os.getpid()
            self.openings += 1
            self._closer = weakref.finalize(self, _close, self._connection, self._process)
            if self.abandoned:  # by another thread, which found no driver to interrupt
                self.interrupt_driver()
        return self._connection

    def release(self) -> None:
        """Close the connection for now, unless a transaction or another thread needs it."""
        if not self._turn.acquire(blocking=False):
            return
        try:
            if self._connection and not self._in_transaction:
                self._connection = self.driver = None
                self._closer()
        finally:
            self._turn.release()

    def abandon(self) -> None:
        """Give up on the database, even while another thread waits for it."""
        self.abandoned = True
        if self.driver and self._process == os.getpid():
            self.interrupt_driver()

    def close(self) -> None:
        interrupted, self.abandoned = self.abandoned, True
        if not interrupted:  # or else a thread may still be in a call
            self.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def using_driver(self) -> Iterator[Any]:
        """The driver's own connection. Its errors come out as `DatabaseFailure`."""
        with self._turn, self.explaining():
            yield self.connection.connection.dbapi_connection

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
            self.check_answer()
        except DBAPIError as error:
            raise self.explained(error.orig) from None  # type: ignore[arg-type]
        except self.driver_error as error:
            raise self.explained(error) from None

    def patiently[Result](self, work: Callable[[], Result]) -> Result:
        """Do `work` again while the database is busy or away, or its connection was lost."""
        if self._in_transaction:  # only the whole of it can be done again
            return work()
        reopenings = 0
        try:
            while True:
                try:
                    return work()
                except DatabaseFailure as failure:
                    if self.abandoned or failure.cause is None:
                        raise
                    if self.is_passing(failure.cause):
                        self.waiting = True
                        time.sleep(0.005)
                    elif self.driver and self.connection_lost() and reopenings < _REOPENINGS:
                        reopenings += 1
                    else:
                        raise
        finally:
            self.waiting = False

    # Statements.

    def rows(self, statement: Executable, parameters: Mapping[str, Any] | None = None) -> list[Any]:
        """Run any statement, and return the rows that it has."""
        return self._result(lambda connection: connection.execute(statement, parameters))

    def command(self, sql: str) -> list[Any]:
        """The same for what SQLAlchemy cannot say, such as a pragma."""
        options = {"no_parameters": True}
        return self._result(lambda connection: connection.exec_driver_sql(sql, None, options))

    def _result(self, execute: Callable[[Connection], Any]) -> list[Any]:
        def once() -> list[Any]:
            with self.using_driver():
                result = execute(self._connection)  # type: ignore[arg-type]
                return list(result.all()) if result.returns_rows else []

        return self.patiently(once)

    def value(self, statement: Executable, parameters: Mapping[str, Any] | None = None) -> Any:
        """The first value of the first row, or None."""
        rows = self.rows(statement, parameters)
        return rows[0][0] if rows else None

    def columns(self, statement: Select[Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Many rows of whole numbers, floats (NULL is NaN) and bytes, as arrays by name."""
        selected = statement.selected_columns
        found = by_column(selected.keys(), self.rows(statement, parameters))
        for name, values in found.items():
            kind = selected[name].type.python_type
            if kind is bytes:
                found[name] = Blobs.of_list(values)
            else:
                found[name] = np.array(values, kind)
        return found

    def literal(self, statement: Select[Any]) -> str:
        """A statement's text, with its values written in."""
        engine = _engine(self.engine_url)
        return str(statement.compile(engine, compile_kwargs={"literal_binds": True}))

    def append(self, run_id: int, tables: Mapping[str, ColumnValues]) -> None:
        """Insert one run's rows into several tables."""
        for name, columns in tables.items():
            if row_count(columns):
                self.insert(schema.metadata.tables[name], {"run_id": run_id, **columns})

    # Transactions.

    def transact[Result](self, work: Callable[[], Result]) -> Result:
        """Do `work` in one transaction, again and again while the database is merely away."""

        def once() -> Result:
            with self._transaction(self.begin_writing):
                return work()

        return self.patiently(once)

    def snapshot(self) -> AbstractContextManager[None]:
        """A context in which reads see one state of the database."""
        return self._transaction(self.begin_reading)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._turn:
            if self._in_transaction:
                yield
                return
            try:
                self.command(begin)
                self._in_transaction = True
                yield
                self.command("commit")
            except BaseException:
                self._roll_back()
                raise
            finally:
                self._in_transaction = False

    def _roll_back(self) -> None:
        self._in_transaction = True  # even if `begin` was cut short, nothing is waited for here
        for _ in range(2):  # the first may only bring to light an insert that had failed
            if self.connection_lost():
                return
            with suppress(DatabaseFailure):
                self.command("rollback")
                return

    # The schema.

    def read_revision(self) -> str | None:
        tables = self.table_names()
        if not tables:
            return None
        if schema.version.name not in tables:
            raise EvodbError(self.not_evodb())
        return self._stored_revision()

    def _stored_revision(self) -> str:
        revision = self.value(_REVISION)
        if revision not in schema.REVISIONS:
            raise EvodbError(f"{self.label} was written by a newer evodb; upgrade evodb to use it")
        return str(revision)

    def has(self, table: Table) -> bool:
        """Readers leave an older database as it is, so it lacks the tables of later revisions."""
        since: str = table.info.get("since", schema.REVISIONS[0])
        if self.revision is None:
            self.revision = self.read_revision()
        elif self.revision < since:  # a writer may have upgraded it meanwhile
            self.revision = self._stored_revision()
        return (self.revision or "") >= since

    def not_evodb(self) -> str:
        return f"{self.label} is not an evodb database; choose another with {spelled('db=')}"


def _close(connection: Connection, process: int) -> None:
    if process != os.getpid():
        _inherited.append(connection)  # closing it would end the parent's session
        return
    with suppress(DBAPIError):
        connection.invalidate()


_inherited: list[Connection] = []
