"""Gives the room of deleted rows back, as far as that holds nobody up on the server.

Plain VACUUM makes it reusable, but seldom shortens a file. VACUUM FULL does, by writing the table
anew, for which it needs a copy's room and shuts everybody out. So it is kept for small remainders.
"""

from contextlib import suppress

from sqlalchemy import Table, func, select

from evodb.store import schema
from evodb.store.database import Database, DatabaseFailure

_NOTABLE_BYTES = 1 << 20
_QUICK_BYTES, _QUICK_ROWS = 64 << 20, 500_000  # which take about a second to write anew


def release(database: Database) -> str | None:
    """Returns why the room could not be given back, if so."""
    kept = []
    for table in filter(database.has, schema.RUN_TABLES):
        if _bytes(database, table) < _NOTABLE_BYTES:
            continue
        file = _file(database, table)
        # SKIP_LOCKED does not queue behind a long query, with every live run queueing behind it.
        if _little_remains(database, table):
            with suppress(DatabaseFailure):  # no room for the copy
                database.command(f"vacuum (full, skip_locked) {table.name}")
        if _file(database, table) == file:
            database.command(f"vacuum (skip_locked) {table.name}")
            kept.append(table.name)
    if not kept:
        return None
    return f"`VACUUM FULL {', '.join(kept)}` returns it, but locks each table meanwhile"


def _bytes(database: Database, table: Table) -> int:
    return int(database.command(f"select pg_total_relation_size('{table.name}')")[0][0])


def _file(database: Database, table: Table) -> int:
    return int(database.command(f"select pg_relation_filenode('{table.name}')")[0][0])


def _little_remains(database: Database, table: Table) -> bool:
    sizes = (func.pg_column_size(column).label(column.name) for column in table.c)
    first = select(*sizes).limit(_QUICK_ROWS).subquery()
    ((rows, *totals),) = database.rows(select(func.count(), *map(func.sum, first.c)))
    return bool(rows < _QUICK_ROWS and sum(filter(None, totals)) < _QUICK_BYTES)
