"""A connection to an evodb database. `sqlite` and `postgres` fill in what differs."""

import os
import re
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np

from evodb.arrays import Array, Ints, starts
from evodb.errors import EvodbError

VERSION_TABLE = "evodb_version"
REVISIONS = ("0001",)  # in order; a test holds this against Alembic, which is slow to import

Location = str | os.PathLike[str]
Mode = Literal["read", "write", "create", "upgrade"]
Result = TypeVar("Result")


class Blobs(NamedTuple):
    """A column of byte strings: row `k` is `lengths[k]` bytes of `data`, from `first[k]`."""

    data: Array
    first: Ints
    lengths: Ints

    @classmethod
    def joined(cls, data: Array, lengths: Ints) -> "Blobs":
        return cls(data, starts(lengths)[:-1], lengths)

    @classmethod
    def of_rows(cls, matrix: Array) -> "Blobs":
        width = matrix.shape[1] * matrix.itemsize
        return cls.joined(matrix.ravel().view(np.uint8), np.full(len(matrix), width))

    def take(self, rows: Array | slice) -> "Blobs":
        return Blobs(self.data, self.first[rows], self.lengths[rows])

    def flat(self) -> Array:
        """The rows' bytes, end to end."""
        total = int(self.lengths.sum())
        if not total or (self.first[1:] == (self.first + self.lengths)[:-1]).all():
            return self.data[self.first[0] if total else 0 :][:total]
        from evodb.store.gathering import gathered  # Numba is slow to import

        readable = self.data.view()
        readable.flags.writeable = False  # so that one compiled version serves
        return gathered(readable, np.array(self.first), np.array(self.lengths), total)

    def tolist(self) -> list[memoryview]:
        data, ends = self.data.data, (self.first + self.lengths).tolist()
        return [data[start:end] for start, end in zip(self.first.tolist(), ends, strict=True)]


Columns = Mapping[str, Any]  # of arrays, Blobs, sequences, or one whole number for every row


class Database:
    dialect: ClassVar[str]
    label: str  # where it is, with no password
    connection: Any
    failure: type[Exception]  # the base of the driver's errors

    def __init__(self) -> None:
        self.connection = self.connect()
        self._closer = weakref.finalize(self, self.connection.close)

    def connect(self) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def execute(self, sql: str, *parameters: Any) -> Any:
        """Run a statement whose placeholders are `?`, and return the cursor."""
        return self.connection.execute(sql, parameters)

    def rows(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return list(self.execute(sql, *parameters).fetchall())

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first value of the first row, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def columns(self, kinds: Mapping[str, type], source: str, *parameters: Any) -> dict[str, Any]:
        """Columns of int, float (NULL is NaN) or bytes, from the text that follows FROM."""
        rows = self.rows(f"select {', '.join(kinds)} from {source}", *parameters)
        found: dict[str, Any] = {}
        for name, values in by_column(list(kinds), rows).items():
            if kinds[name] is bytes:
                lengths = np.fromiter(map(len, values), np.int64, len(values))
                found[name] = Blobs.joined(np.frombuffer(b"".join(values), np.uint8), lengths)
            else:
                found[name] = np.array(values, kinds[name])
        return found

    def insert(self, table: str, columns: Columns) -> None:
        """Append rows, quickly. NaN is stored as NULL."""
        raise NotImplementedError

    def append(self, run_id: int, tables: Mapping[str, Columns]) -> None:
        """Insert one run's rows into several tables."""
        for table, columns in tables.items():
            if len(next(iter(columns.values()))):
                self.insert(table, {"run_id": run_id, **columns})

    def transact(self, work: Callable[[], Result]) -> Result:
        """Do `work` in one transaction, again and again while the database is merely away."""
        raise NotImplementedError

    @contextmanager
    def transaction(self, begin: str) -> Iterator[None]:
        self.execute(begin)
        try:
            yield
            self.execute("commit")
        except BaseException:
            self.roll_back()
            raise

    def roll_back(self) -> None:
        self.connection.rollback()

    def snapshot(self) -> Any:
        """A context in which reads see one state of the database."""
        raise NotImplementedError

    def query(self, sql: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """Run a user's query, which cannot write: its column names, and its rows as they come."""
        raise NotImplementedError

    def lock(self, run_id: int) -> bool:
        """Become the run's only writer, until `unlock` or the death of this process."""
        raise NotImplementedError

    def unlock(self, run_id: int) -> None:
        raise NotImplementedError

    def locked(self, run_id: int) -> bool:
        raise NotImplementedError

    def tables(self) -> list[str]:
        raise NotImplementedError

    def prepare(self) -> None:
        """Make an empty database ready for its tables."""

    def lock_schema(self) -> None:
        """Keep other migrations out until this transaction ends."""

    def size(self) -> int:
        """Bytes on disk."""
        raise NotImplementedError

    def room(self) -> float:
        """Bytes free, or inf if that cannot be known."""
        return np.inf

    def revision(self) -> str | None:
        """The revision of the schema; None for an empty database."""
        tables = self.tables()
        if tables and VERSION_TABLE not in tables:
            raise EvodbError(f"{self.label} is not an evodb database; choose another with --db")
        revision = self.value(f"select version_num from {VERSION_TABLE}") if tables else None
        if tables and revision not in REVISIONS:
            raise EvodbError(f"{self.label} was written by a newer evodb; upgrade evodb to use it")
        return revision

    def explained(self, error: Exception) -> EvodbError:
        return EvodbError(f"{self.label}: {str(error).strip().splitlines()[0]}")


def by_column(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
    # Not zip(*rows), whose iterator for each row sets off the garbage collector.
    return {name: list(map(itemgetter(place), rows)) for place, name in enumerate(names)}


def default_location() -> str:
    return os.environ.get("EVODB_DB") or "evodb.sqlite"


def connect(location: Location, mode: Mode = "read") -> Database:
    """Open a SQLite file or a Postgres URL. Only the mode "create" ever makes a database."""
    text = re.sub(r"^sqlite:///", "", str(location))
    scheme = re.match(r"([\w+]+)://", text)
    database: Database
    if not scheme and re.search(r"^postgres\S*:|(^|\s)(password|dbname)\s*=", text):
        raise EvodbError("give Postgres as a URL, in a string: postgresql://user@host/database")
    if not scheme:
        from evodb.store.sqlite import SQLite

        database = SQLite(text, mode)
    elif scheme[1].split("+")[0] in ("postgresql", "postgres"):
        try:
            from evodb.store.postgres import Postgres
        except ImportError:
            raise EvodbError("Postgres needs evodb's `postgres` extra (psycopg 3)") from None
        database = Postgres(text)
    else:
        raise EvodbError(f"a database is a file's path or a postgresql:// URL, not {scheme[0]}")
    try:
        _check(database, mode)
    except BaseException as error:
        database.close()
        if isinstance(error, database.failure):
            raise database.explained(error) from None
        raise
    return database


def _check(database: Database, mode: Mode) -> None:
    revision = database.revision()
    if revision is None and mode != "create":
        raise EvodbError(f"{database.label} has no runs")
    if mode != "read":
        database.prepare()
    if revision != REVISIONS[-1]:
        if revision and mode != "upgrade":
            raise EvodbError(f"{database.label} is from an older evodb; run `evodb db upgrade`")
        from evodb.store.upgrade import upgrade

        upgrade(database)
