"""Quick inserts into SQLite.

Binding a value from Python costs more than storing it. So each row's whole numbers cross as bit
fields of one integer, and a statement's byte strings as one blob; SQL takes them apart again.
"""

import sqlite3
from typing import Any

import numpy as np

from evodb.arrays import Ints
from evodb.store.database import Blobs, Columns

_ROWS = (512, 32, 1)  # in a statement; few sizes, so that prepared statements are used again
_WORD = 62
_LONG = 1000  # bytes, from which a blob is better bound on its own


class _Statement:
    """Expressions for a table's columns, over `rows` of VALUES and values that all rows share."""

    def __init__(self) -> None:
        self.shared: list[Any] = []
        self.rows: list[Any] = []
        self.open_word, self.used = 0, _WORD + 1

    def bound(self, column: Any) -> str:
        self.rows.append(column)
        return f"column{len(self.rows)}"

    def packed(self, column: Ints) -> str:
        low = int(column.min())
        # Widths are rounded up so that the text, too, seldom changes.
        bits = -(-(int(column.max()) - low).bit_length() // 4) * 4
        self.shared.append(low)
        if not bits:
            return "?"
        if self.used + bits > _WORD:
            self.rows.append(column - low)
            self.open_word, self.used = len(self.rows), bits
            return f"? + (column{self.open_word} & {(1 << min(bits, 63)) - 1})"
        self.rows[self.open_word - 1] |= (column - low) << self.used
        self.used += bits
        return f"? + (column{self.open_word} >> {self.used - bits} & {(1 << bits) - 1})"

    def expression(self, column: Any) -> str:
        if isinstance(column, int):
            return str(column)
        if isinstance(column, Blobs) and not column.lengths.any():
            return "x''"
        if isinstance(column, Blobs) and column.lengths.mean() < _LONG:
            whole = Blobs.joined(column.flat(), column.lengths)
            self.shared += (whole, whole.first)  # each statement gets its own rows' share
            return f"substr(?, {self.packed(whole.first + 1).replace('?', '-? + ?', 1)}, {self.packed(whole.lengths)})"
        if isinstance(column, np.ndarray) and column.dtype == np.int64:
            return self.packed(column)
        if isinstance(column, np.ndarray) and not column.any():
            return "0"
        return self.bound(column)


def _share(value: Any, start: int, stop: int) -> Any:
    if isinstance(value, Blobs):  # with a byte to spare, since SQLite takes an empty blob for NULL
        end = value.first[stop - 1] + value.lengths[stop - 1]
        return value.data[value.first[start] : end].data or b" "
    return value if isinstance(value, int) else int(value[start])


def insert(connection: sqlite3.Connection, table: str, columns: Columns) -> None:
    statement = _Statement()
    selected = ", ".join(map(statement.expression, columns.values()))
    count = max(
        len(each.first if isinstance(each, Blobs) else each)
        for each in columns.values()
        if not isinstance(each, int)
    )
    lists = [each.tolist() if hasattr(each, "tolist") else each for each in statement.rows] or [
        [0] * count
    ]
    width = len(lists)
    values: list[Any] = [None] * (width * count)
    for place, column in enumerate(lists):
        values[place::width] = column
    # OR FAIL needs no statement journal; the transaction is rolled back in any case.
    head, done = f"insert or fail into {table} ({', '.join(columns)}) select {selected}", 0
    for size in _ROWS:
        if starts := range(done, count - size + 1, size):
            rows = ",".join([f"({','.join('?' * width)})"] * size)
            groups = (
                [_share(each, start, start + size) for each in statement.shared]
                + values[start * width : (start + size) * width]
                for start in starts
            )
            connection.executemany(f"{head} from (values {rows}) limit -1 offset 0", groups)
            done = starts[-1] + size
