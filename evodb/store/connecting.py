"""From a path or a URL to an open database."""

import os
import re

from evodb.errors import EvodbError
from evodb.store import schema
from evodb.store.database import Database, Location, Mode
lazy from evodb.store.sqlite.database import SQLite
lazy from evodb.store.upgrade import upgrade


def default_location() -> str:
    return os.environ.get("EVODB_DB") or "evodb.sqlite"


def connect(location: Location | None, mode: Mode = "read") -> Database:
    """Open a SQLite file or a Postgres URL. Only the mode "create" ever makes a database.

    A reader takes an older database as it is, and a writer upgrades it first.
    """
    database = located(location, mode)
    try:
        database.revision = database.read_revision()
        if database.revision is None and mode != "create":
            raise EvodbError(f"{database.label} has no runs")
        if mode != "read":
            database.prepare()
            if database.revision != schema.REVISIONS[-1]:
                upgrade(database)
    except BaseException:
        database.close()
        raise
    return database


def connect_to_delete(location: Location | None) -> Database:
    """Open a database that has been found sound. An upgrade would need room, so there is none."""
    database = located(location, "write")
    try:
        database.make_room()
        database.revision = database.read_revision()
        database.prepare()
    except BaseException:
        database.close()
        raise
    return database


def room_at(location: Location | None) -> float:
    """Bytes free for a database, which need not exist yet."""
    return located(location, "read").room()


def located(location: Location | None, mode: Mode) -> Database:
    """The database at this place, which is not yet connected to or checked."""
    if not isinstance(location, str | os.PathLike | None):
        kind = type(location).__name__
        raise EvodbError(f"a database is a file's path or a postgresql:// URL, not a {kind}")
    text = os.fspath(location or default_location()).removeprefix("sqlite:///")
    scheme = re.match(r"([\w+]+)://", text)
    if not scheme:
        if re.search(r"^postgres\S*:|(^|\s)(password|dbname)\s*=", text):
            raise EvodbError("give Postgres as a URL, in a string: postgresql://user@host/database")
        return SQLite(text, mode)
    if scheme[1].partition("+")[0] not in ("postgresql", "postgres"):
        raise EvodbError(f"a database is a file's path or a postgresql:// URL, not {scheme[0]}")
    try:
        from evodb.store.postgres.database import Postgres
    except ImportError:
        raise EvodbError("Postgres needs evodb's `postgres` extra (psycopg 3)") from None
    return Postgres(text, mode)
