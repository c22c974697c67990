"""Quick inserts into SQLite.

Binding a value from Python costs more than storing it. So each row's whole numbers cross as bit
fields of one integer, and a statement's byte strings as one blob; SQL takes them apart again.
"""

from pickle import PickleBuffer
from typing import Any

import numpy as np

from evodb.arrays import Ints, starts
from evodb.store.columns import Blobs, ColumnValues, row_count
from evodb.store.sqlite.link import Link

_WORD_BITS = 63
_SMALL = 1 << 12  # numbers below this are packed as they are, with no shared base
_LONG_BYTES = 4000  # from which a blob is better bound on its own


class _Statement:
    """Expressions for a table's columns, over a VALUES' `columns` and some `shared` values."""

    def __init__(self) -> None:
        self.shared: list[Any] = []
        self.columns: list[Any] = []
        self.word = 0  # the column of VALUES that is being filled with bits, counted from 1
        self.used_bits = 0

    def expression(self, column: Any) -> str:
        if isinstance(column, int):
            return str(column)
        if isinstance(column, Blobs):
            if not column.lengths.any():
                return "x''"
            if column.lengths.mean() < _LONG_BYTES:
                return self._sliced(column)
            column = list(map(PickleBuffer, column.tolist()))
        elif isinstance(column, np.ndarray):
            if column.dtype == np.int64:
                return self._packed(column)
            if not column.any():
                return "0"
            if np.isnan(column).all():
                return "null"
        elif isinstance(column[0], bytes):
            column = list(map(bytearray, column))  # for `bytes`, sqlite3 first seeks an adapter
        self.columns.append(column)
        return f"column{len(self.columns)}"

    def _packed(self, column: Ints) -> str:
        low, high = int(column.min()), int(column.max())
        if 0 <= low < high < _SMALL:
            return self._field(column)
        self.shared.append(low)
        return f"? + {self._field(column - low)}" if high > low else "?"

    def _field(self, values: Ints) -> str:
        # Widths are rounded up to four bits, so that the statement's text seldom changes.
        bits = min((int(values.max()).bit_length() + 3) // 4 * 4, _WORD_BITS)
        if not self.word or self.used_bits + bits > _WORD_BITS:
            self.columns.append(np.zeros(len(values), np.int64))
            self.word, self.used_bits = len(self.columns), 0
        shift = f" >> {self.used_bits}" if self.used_bits else ""
        self.columns[self.word - 1] |= values << self.used_bits
        self.used_bits += bits
        return f"(column{self.word}{shift} & {(1 << bits) - 1})"

    def _sliced(self, column: Blobs) -> str:
        offsets = starts(column.lengths)
        self.shared.append((PickleBuffer(column.flat().data), PickleBuffer(offsets.data)))
        return f"substr(?, ? + {self._field(offsets[:-1])}, {self._packed(column.lengths)})"


def _sendable(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return column.dtype.char, PickleBuffer(np.ascontiguousarray(column).data)
    return column


def insert(link: Link, table: str, columns: ColumnValues) -> None:
    statement = _Statement()
    selected = ", ".join(map(statement.expression, columns.values()))
    # OR FAIL needs no statement journal.
    head = f"insert or fail into {table} ({', '.join(columns)}) select {selected}"
    values = list(map(_sendable, statement.columns))
    link.send("insert", head, row_count(columns), statement.shared, values)
