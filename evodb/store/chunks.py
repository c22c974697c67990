"""A run's rows in a table, a bounded part at a time."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Table, and_, func, select, true, tuple_

from evodb.store.columns import by_column
from evodb.store.database import Database

CHUNK_BYTES = 16 << 20  # roughly
_CHUNK_ROWS = 50_000

Condition = ColumnElement[bool]


def chunks(database: Database, run_id: int, table: Table, only: Condition) -> Iterator[Condition]:
    """Conditions that together cover the run's rows that meet `only`, by ranges of the key."""
    keys = [column for column in table.primary_key if column.name != "run_id"]
    remaining = wanted = and_(table.c.run_id == run_id, only)
    last = select(*keys).order_by(*keys).limit(1).offset(_rows_a_chunk(database, run_id, table) - 1)
    while keys and (found := database.rows(last.where(remaining))):
        yield and_(remaining, tuple_(*keys) <= tuple(found[0]))
        remaining = and_(wanted, tuple_(*keys) > tuple(found[0]))
    yield remaining


def _rows_a_chunk(database: Database, run_id: int, table: Table) -> int:
    blobs = [column for column in table.c if column.type.python_type is bytes]
    if not blobs:
        return _CHUNK_ROWS
    sizes = select(func.length(blobs[0]).label("size")).where(table.c.run_id == run_id)
    widest = database.value(select(func.max(sizes.limit(100).subquery().c.size))) or 1
    return max(1, min(_CHUNK_ROWS, CHUNK_BYTES // widest))


def read_chunks(
    database: Database,
    run_id: int,
    table: Table,
    only: Condition | None = None,
    names: list[str] | None = None,
) -> Iterator[dict[str, Any]]:
    """The rows of each chunk, as a list for each of `names`; by default all but the run's id."""
    names = names or [column.name for column in table.c if column.name != "run_id"]
    statement = select(*(table.c[name] for name in names))
    for chunk in chunks(database, run_id, table, true() if only is None else only):
        yield by_column(names, database.rows(statement.where(chunk)))
