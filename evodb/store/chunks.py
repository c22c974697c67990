"""A run's rows in a table, a bounded part at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Column, ColumnElement, Table, and_, func, select, tuple_

from evodb.store.columns import by_column
from evodb.store.database import TIGHT_BYTES, Database

CHUNK_BYTES = 16 << 20  # roughly
_CHUNK_ROWS = 50_000

Condition = ColumnElement[bool]


def chunks(database: Database, run_id: int, table: Table) -> Iterator[Condition]:
    """Conditions that together cover the run's rows, by ranges of the key.

    The less room the disk has, the fewer rows each covers.
    """
    keys = _keys(table)
    remaining = wanted = table.c.run_id == run_id
    usual = _rows_a_chunk(database, run_id, table.c)
    ordered = select(*keys).order_by(*keys).limit(1)
    while keys:
        size = max(1, int(usual * min(1, database.room() / TIGHT_BYTES)))
        if not (found := database.rows(ordered.where(remaining).offset(size - 1))):
            break
        yield and_(remaining, tuple_(*keys) <= tuple(found[0]))
        remaining = and_(wanted, tuple_(*keys) > tuple(found[0]))
    yield remaining


def _keys(table: Table) -> list[Column[Any]]:
    return [column for column in table.primary_key if column.name != "run_id"]


def _rows_a_chunk(database: Database, run_id: int, columns: Iterable[Column[Any]]) -> int:
    blobs = [column for column in columns if column.type.python_type is bytes]
    if not blobs:
        return _CHUNK_ROWS
    sizes = select(func.length(blobs[0]).label("size")).where(blobs[0].table.c.run_id == run_id)
    widest = database.value(select(func.max(sizes.limit(100).subquery().c.size))) or 1
    return max(1, min(_CHUNK_ROWS, CHUNK_BYTES // widest))


def read_chunks(
    database: Database,
    run_id: int,
    table: Table,
    only: Condition | None = None,
    names: list[str] | None = None,
) -> Iterator[dict[str, Any]]:
    """The rows that meet `only`, as a list for each of `names`, which must include the key.

    By default these are all columns but the run's id.
    """
    names = names or [column.name for column in table.c if column.name != "run_id"]
    keys, columns = _keys(table), [table.c[name] for name in names]
    size = _rows_a_chunk(database, run_id, columns)
    first = select(*columns).where(table.c.run_id == run_id).order_by(*keys).limit(size)
    first = statement = first if only is None else first.where(only)
    while rows := database.rows(statement):
        chunk = by_column(names, rows)
        yield chunk
        if len(rows) < size or not keys:
            return
        statement = first.where(tuple_(*keys) > tuple(chunk[key.name][-1] for key in keys))
