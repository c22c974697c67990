"""Quick inserts into SQLite.

Binding a value from Python costs more than storing it. So each row's whole numbers cross as bit
fields of one integer, and a statement's byte strings as one blob; SQL takes them apart again.
"""

import sqlite3
from collections.abc import Callable
from typing import Any

import numpy as np

from evodb.arrays import Ints, starts
from evodb.store.database import Blobs, Columns

_ROWS = (512, 32, 1)  # in a statement; few sizes, so that prepared statements are used again
_WORD = 63
_LONG = 4000  # bytes, from which a blob is better bound on its own


class _Statement:
    """Expressions for a table's columns, over the `rows` of a VALUES and some `shared` values."""

    def __init__(self) -> None:
        self.shared: list[Callable[[int, int], Any]] = []  # of a statement's first and end row
        self.rows: list[Any] = []
        self.word, self.used = 0, _WORD  # the column of VALUES that is being filled with bits

    def expression(self, column: Any) -> str:
        if isinstance(column, int):
            return str(column)
        if isinstance(column, Blobs) and not column.lengths.any():
            return "x''"
        if isinstance(column, Blobs) and column.lengths.mean() < _LONG:
            return self._sliced(column)
        if isinstance(column, np.ndarray) and column.dtype == np.int64:
            return self._packed(column)
        if isinstance(column, np.ndarray) and not column.any():
            return "0"
        if isinstance(column, list) and isinstance(column[0], bytes):
            column = list(map(bytearray, column))  # for `bytes`, sqlite3 first seeks an adapter
        self.rows.append(column)
        return f"column{len(self.rows)}"

    def _packed(self, column: Ints) -> str:
        low, high = int(column.min()), int(column.max())
        if 0 <= low < high < 1 << 12:
            return self._field(column)
        self.shared.append(lambda start, stop: low)
        return f"? + {self._field(column - low)}" if high > low else "?"

    def _field(self, values: Ints) -> str:
        # Widths are rounded up, so that the statement's text seldom changes.
        bits = min(-(-int(values.max()).bit_length() // 4) * 4, 63)
        if self.used + bits > _WORD or not self.word:
            self.rows.append(np.zeros(len(values), np.int64))
            self.word, self.used = len(self.rows), 0
        self.rows[self.word - 1] |= values << self.used
        self.used += bits
        shift = f" >> {self.used - bits}" * (self.used > bits)
        return f"(column{self.word}{shift} & {(1 << bits) - 1})"

    def _sliced(self, column: Blobs) -> str:
        data, offsets = column.flat(), starts(column.lengths)
        # SQLite takes an empty blob for NULL.
        self.shared.append(lambda start, stop: data[offsets[start] : offsets[stop]].data or b" ")
        self.shared.append(lambda start, stop: 1 - int(offsets[start]))
        return f"substr(?, ? + {self._field(offsets[:-1])}, {self._packed(column.lengths)})"


def insert(connection: sqlite3.Connection, table: str, columns: Columns) -> None:
    statement = _Statement()
    selected = ", ".join(map(statement.expression, columns.values()))
    count = len(next(each for each in columns.values() if not isinstance(each, int | Blobs)))
    lists = [each.tolist() if hasattr(each, "tolist") else each for each in statement.rows]
    width = max(len(lists), 1)
    values: list[Any] = [None] * (width * count)
    for place, column in enumerate(lists):
        values[place::width] = column
    # OR FAIL needs no statement journal, and with OFFSET the VALUES are not made into a UNION.
    head, done = f"insert or fail into {table} ({', '.join(columns)}) select {selected}", 0
    for size in _ROWS:
        if firsts := range(done, count - size + 1, size):
            rows = ",".join([f"({','.join('?' * width)})"] * size)
            groups = (
                [share(start, start + size) for share in statement.shared]
                + values[start * width : (start + size) * width]
                for start in firsts
            )
            connection.executemany(f"{head} from (values {rows}) limit -1 offset 0", groups)
            done = firsts[-1] + size
