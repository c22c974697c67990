"""Quick reads of many rows from SQLite.

NumPy parses one long string for each column several times quicker than Python takes the rows. And
a column that has held only zeros or empty blobs so far, as many do, is merely checked to be so.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import LargeBinary, Select, cast, false, func, literal_column, or_

from evodb.arrays import Floats, Ints
from evodb.store.columns import Blobs

Statement = Select[Any]


class BulkReader:
    def __init__(self) -> None:
        self._blank: dict[Statement, frozenset[str]] = {}  # the columns, by statement

    def read(
        self,
        statement: Statement,
        row: Callable[[Statement], Any],
        floats: Callable[[Statement], Floats],
    ) -> dict[str, Any]:
        """`row` runs a statement that has one row, and `floats` one that has a column of floats."""
        blank = self._blank.get(statement, frozenset())
        count, surprise, *texts = row(_concatenated(statement, blank))
        if surprise:
            blank = frozenset()
            count, _, *texts = row(_concatenated(statement, blank))
        values, found = iter(texts), dict[str, Any]()
        for column in statement.selected_columns:
            name, kind = column.name, column.type.python_type
            if name in blank:
                found[name] = _blank_column(kind, count)
            elif kind is float:  # as text it would lose digits
                found[name] = floats(_one_column(statement, name))
            elif kind is bytes:
                data = np.frombuffer(next(values) or b"", np.uint8)
                found[name] = Blobs.joined(data, _integers(next(values)))
            else:
                found[name] = _integers(next(values))
        if count:
            now = frozenset(name for name, column in found.items() if _is_blank(column))
            self._blank[statement] = now & self._blank.get(statement, now)
        return found


@lru_cache(256)
def _concatenated(statement: Statement, blank: frozenset[str]) -> Statement:
    """The count of rows, whether any `blank` column is not so, and the other columns as strings."""
    parts: list[Any] = []
    surprises: list[Any] = [false()]
    for column in statement.selected_columns:
        kind = column.type.python_type
        if column.name in blank:
            surprises.append(column.is_not(literal_column("x''" if kind is bytes else "0")))
        elif kind is bytes:
            parts.append(_joined(column, ""))
            parts.append(_joined(func.length(column), ","))
        elif kind is int:
            parts.append(_joined(column, ","))
    surprise = func.max(or_(*surprises)) if blank else false()
    return statement.with_only_columns(func.count(), surprise, *parts, maintain_column_froms=True)


def _joined(column: Any, separator: str) -> Any:
    """As bytes, which are not decoded on their way. The default separator is the quickest."""
    arguments = (column,) if separator == "," else (column, separator)
    return cast(func.group_concat(*arguments), LargeBinary)


@lru_cache(256)
def _one_column(statement: Statement, name: str) -> Statement:
    return statement.with_only_columns(statement.selected_columns[name])


def _integers(text: bytes | None) -> Ints:
    return np.fromstring(text or b"", np.int64, sep=",")


def _blank_column(kind: type, count: int) -> Any:
    if kind is bytes:
        return Blobs.joined(np.empty(0, np.uint8), np.zeros(count, np.int64))
    return np.zeros(count, kind)


def _is_blank(column: Any) -> bool:
    return not np.any(column.lengths if isinstance(column, Blobs) else column)
