"""A Postgres database: binary COPY, advisory locks, and patience with a restart."""

import logging
import os
import re
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from weakref import WeakSet

import psycopg
from sqlalchemy import (
    BigInteger,
    Integer,
    Table,
    bindparam,
    cast,
    func,
    literal_column,
    select,
    text,
)

from evodb.errors import EvodbError, spelled
from evodb.store import schema, views
from evodb.store.columns import ColumnValues
from evodb.store.database import PAGE_ROWS, Database, DatabaseFailure, Mode
from evodb.store.postgres import copying, disk, space
from evodb.store.postgres.escaping import encoded, unescaped, use_server_encoding
from evodb.store.runs import RunStatus

PATIENCE_SECONDS = 3600  # that a run waits for its server to come back

_KEEPALIVE_SECONDS = 60  # of silence, before the server asks whether a client is still there
_UPGRADE_PATIENCE_SECONDS = 10  # that an upgrade waits for another program's transaction
_GOING_DOWN = "57P"  # how the codes of a server's farewell begin

# The first half of a run's lock is its table's identity, so that schemas do not share locks.
_RUN_LOCK: tuple[Any, Any] = (
    literal_column("'run_records'::regclass::oid::int"),
    cast(bindparam("run"), Integer),
)
_LOCK = select(func.pg_try_advisory_lock(*_RUN_LOCK))
_UNLOCK = select(func.pg_advisory_unlock(*_RUN_LOCK))
_LOCK_SCHEMA = select(func.pg_advisory_xact_lock(cast(int.from_bytes(b"evodb"), BigInteger)))
_STATUS = select(views.runs.c.status).where(views.runs.c.id == bindparam("run"))
_SIZE = select(func.pg_database_size(func.current_database()))

# The catalogue, unlike information_schema, also lists what this role may not read. evodb's tables
# may be in any schema of the search path, and an extension's tables are nobody's data.
_HOME = "(select relnamespace from pg_class where oid = to_regclass(:version))"
_TABLE_NAMES = text(f"""
    select relname::text from pg_class c
    where relkind in ('r', 'p', 'v', 'm', 'f')
        and relnamespace = coalesce(
            {_HOME}, (select oid from pg_namespace where nspname = current_schema))
        and not exists (select 1 from pg_depend d
            where d.classid = 'pg_class'::regclass and d.objid = c.oid and d.deptype = 'e')
""").bindparams(version=schema.version.name)
# An earlier schema of the path, such as the role's own, must not hide evodb's tables with its own.
_GO_HOME = f"""
    select set_config(
        'search_path', relnamespace::regnamespace || ', ' || current_setting('search_path'), false)
    from pg_class where oid = to_regclass('{schema.version.name}')"""
_OWNER = text("""
    select relowner::regrole::text as name, pg_has_role(relowner, 'usage') as is_this_role
    from pg_class where oid = 'births'::regclass
""")
_GRANTS = text("""
    select case when grantee = 0 then 'public' else grantee::regrole::text end, privilege_type
    from pg_class, aclexplode(relacl) where oid = 'births'::regclass
""")


def _split_password(url: str) -> tuple[str, str | None]:
    """The URL without its password, and the password. Errors quote the first, so it goes apart."""
    url, password = "postgresql://" + url.partition("://")[2], None
    if found := re.search(r"(?<=[?&])password=([^&]*)&?", url):
        url, password = url.replace(found[0], "").rstrip("?&"), unquote(found[1])
    # A password may hold any sign unescaped, but `host:5432/db?user=me@site` has a port there.
    if found := re.fullmatch(r"(?s)(postgresql://[^:/?]*):(?!\d+(?:/[^@]*)?\?)(.*)(@[^@]*)", url):
        url, password = found[1] + found[3], unquote(found[2])
    return url, password


def _drop_inherited() -> None:
    """A forked worker must not keep a run locked after the driver's death."""
    for database in _lockers:
        if database.driver and not database.driver.closed:
            with open(os.devnull, "rb") as nothing:  # noqa: PTH123
                os.dup2(nothing.fileno(), database.driver.fileno(), inheritable=False)


_lockers: WeakSet[Postgres] = WeakSet()
os.register_at_fork(after_in_child=_drop_inherited)


class Postgres(Database):
    dialect = "postgresql"
    engine_url = "postgresql+psycopg://"
    driver_error = psycopg.Error
    begin_writing = "begin"
    begin_reading = "begin isolation level repeatable read read only"

    def __init__(self, url: str, mode: Mode) -> None:
        self._given = url
        self._url, self._password = _split_password(url)
        label = re.sub(r"(?<=password=)[^&]*", "***", self._url)  # of a client's key
        super().__init__(label=label, location=label, mode=mode)
        self._held: set[int] = set()
        self._held_by: Any = None  # the connection on which those runs were locked
        self._folder: Path | None = None  # the server's, if a run is held and it is on this machine

    def another_reader(self) -> Postgres:
        return Postgres(self._given, "read")

    def open_driver(self) -> Any:
        connection = psycopg.connect(
            self._url,
            autocommit=True,
            password=self._password,
            connect_timeout=None if "connect_timeout" in self._url else 10,
            client_encoding="UTF8",
        )
        # Floats come back exactly, and a driver whose host died soon loses its lock.
        connection.execute(
            "set extra_float_digits = 3; set jit = off; "
            f"set tcp_keepalives_idle = {_KEEPALIVE_SECONDS}; set tcp_keepalives_interval = 5; "
            f"{_GO_HOME}"
        )
        use_server_encoding(connection)
        return connection

    def interrupt_driver(self) -> None:
        driver = self.driver
        with suppress(psycopg.Error, OSError):
            driver.cancel_safe(timeout=1)
        with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(driver.fileno())) as end:
            end.shutdown(socket.SHUT_RDWR)

    def explained(self, error: Exception) -> DatabaseFailure:
        if self.driver and (getattr(error, "sqlstate", None) or "").startswith(_GOING_DOWN):
            self.driver.close()
        if isinstance(error, psycopg.errors.LockNotAvailable):
            reason = f"another program has a transaction open on {self.label}; end that first"
            return DatabaseFailure(reason, error)
        return super().explained(error)

    def close(self) -> None:
        if self._held and not self.abandoned and not self.connection_lost():
            with suppress(EvodbError):  # closing frees locks too, but only a moment later
                self.rows(select(func.pg_advisory_unlock_all()))
        super().close()

    def table_names(self) -> list[str]:
        return [name for (name,) in self.rows(_TABLE_NAMES)]

    def lock_schema(self) -> None:
        self.rows(_LOCK_SCHEMA)
        if self.read_revision() in (None, schema.REVISIONS[-1]):
            return
        (owner,) = self.rows(_OWNER)
        if not owner.is_this_role:
            raise EvodbError(f"only its owner, {owner.name}, can run {spelled('evodb.upgrade()')}")
        # A forgotten transaction on a view would hold the upgrade up, and all who queue behind it.
        self.command(f"set local lock_timeout = '{_UPGRADE_PATIENCE_SECONDS}s'")
        self.command(f"lock table {schema.run_records.name} in exclusive mode")

    def adopt(self, names: list[str]) -> None:
        # By statistics that are older than a run it has no rows, and any plan looks cheap.
        for table in (table for table in schema.RUN_TABLES if table.name in names):
            self.command(f"alter table {table.name} alter column run_id set statistics 0")
        if schema.births.name in names:
            return
        # Whoever could use the old tables can use the new ones.
        owner, grants = self.value(_OWNER), self.rows(_GRANTS)
        for name in names:
            self.command(f"alter table {name} owner to {owner}")
            for role, privilege in grants:
                self.command(f"grant {privilege} on {name} to {role}")

    def transact[Result](self, work: Callable[[], Result]) -> Result:
        def locked_work() -> Result:
            self._lock_again()
            return work()

        lost_at: float | None = None
        try:
            while True:
                try:
                    return super().transact(locked_work)
                except DatabaseFailure:
                    if self.abandoned or not self.connection_lost():
                        raise
                    if lost_at is None:
                        lost_at = time.monotonic()
                        logging.getLogger("evodb").warning("Lost %s; waiting for it.", self.label)
                    if time.monotonic() - lost_at > PATIENCE_SECONDS:
                        raise
                    self.waiting = True
                    time.sleep(0.25)
        finally:
            self.waiting = False

    def _lock_again(self) -> None:
        """Locks die with their connection, which the server may take a while to notice."""
        if self._held_by is self.driver:
            return
        deadline = time.monotonic() + 2 * _KEEPALIVE_SECONDS
        for run_id in self._held:
            while not self.value(_LOCK, {"run": run_id}):
                if time.monotonic() > deadline:
                    raise EvodbError("another process took the run over while the server was away")
                time.sleep(0.25)
        self._held_by = self.driver

    def insert(self, table: Table, columns: ColumnValues) -> None:
        sql = f"copy {table.name} ({', '.join(columns)}) from stdin (format binary)"
        with self.using_driver() as driver, driver.cursor().copy(sql) as copy:
            for part in copying.binary_parts(table, columns, partial(encoded, connection=driver)):
                copy.write(part)

    def pages(self, sql: str) -> Iterator[list[Any]]:
        with self.snapshot():
            try:
                # A named cursor takes one query and nothing else, and streams.
                with self.using_driver() as driver, driver.cursor("query") as cursor:
                    cursor.execute(encoded(sql, driver))
                    yield [unescaped(column.name, driver) for column in cursor.description]
                    while page := cursor.fetchmany(PAGE_ROWS):
                        yield page
            except DatabaseFailure as failure:
                reason = str(failure.cause).partition("\n")[0]
                raise EvodbError(f"SQL (which only reads): {reason}") from None

    def lock(self, run_id: int) -> bool:
        if run_id in self._held:  # the server would count it twice
            return False
        if not self.value(_LOCK, {"run": run_id}):
            return False
        if not self._held:
            self._held_by, self._folder = self.driver, disk.local_folder(self)
        self._held.add(run_id)
        _lockers.add(self)
        return True

    def unlock(self, run_id: int) -> None:
        self._held.remove(run_id)
        if not self.abandoned and not self.connection_lost():
            self.rows(_UNLOCK, {"run": run_id})

    def locked(self, run_id: int) -> bool:
        return bool(self.value(_STATUS, {"run": run_id}) == RunStatus.RUNNING)

    def size(self) -> int:
        return int(self.value(_SIZE))

    def room(self) -> float:
        with suppress(OSError):  # this user may not look there
            if self._folder:
                return shutil.disk_usage(self._folder).free
        return super().room()

    def capacity(self) -> float:
        with suppress(OSError):
            if self._folder:
                return shutil.disk_usage(self._folder).total
        return super().capacity()

    def release_space(self, is_last: bool = True) -> str | None:
        return space.release(self) if is_last else None
