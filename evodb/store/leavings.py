"""What attempts have left besides their scores, for a range of ids or for a whole run."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Table, select

from evodb.store import schema
from evodb.store.reader import Reader
from evodb.store.schema import attempt_details, of_run


def _between(reader: Reader, table: Table, low: int, high: int) -> list[Any]:
    if not reader.database.has(table):
        return []
    columns = (column for column in table.c if column.name != "run_id")
    inside = table.c.individual_id.between(int(low), int(high))
    return reader.rows(select(*columns).where(of_run(table), inside).order_by(*table.primary_key))


def messages(reader: Reader, low: int, high: int) -> list[Any]:
    """Rows of id, generation, attempt and message."""
    return _between(reader, schema.messages, low, high)


def measurements(reader: Reader, low: int, high: int) -> list[Any]:
    """Rows of id, generation, name and value."""
    return _between(reader, schema.measurements, low, high)


def details(reader: Reader, low: int, high: int) -> list[Any]:
    """Rows of id, generation, kind, name, value and text."""
    return _between(reader, attempt_details, low, high)


def measurement_names(reader: Reader) -> list[str]:
    table = schema.measurements
    return [row.name for row in reader.rows(select(table.c.name).where(of_run(table)).distinct())]


def detail_names(reader: Reader, kinds: Iterable[int]) -> list[Any]:
    """Rows of kind and name."""
    table = attempt_details
    if not reader.database.has(table):
        return []
    wanted = table.c.kind.in_(list(map(int, kinds)))
    return reader.rows(select(table.c.kind, table.c.name).where(of_run(table), wanted).distinct())
