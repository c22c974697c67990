"""Many rows at once, as a value for each column."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from evodb.arrays import Array, Ints, starts
lazy from evodb.store.gathering import gathered

_FEW_ROWS = 1000  # for which it is not worth importing Numba

ColumnValues = Mapping[str, Any]  # of arrays, Blobs, lists, or one whole number for every row
Tables = dict[str, dict[str, Any]]  # column values, by the name of their table


class Blobs(NamedTuple):
    """A column of byte strings: row `k` is `lengths[k]` bytes of `data`, from `first[k]`."""

    data: Array
    first: Ints
    lengths: Ints

    @classmethod
    def joined(cls, data: Array, lengths: Ints) -> Blobs:
        return cls(data, starts(lengths)[:-1], lengths)

    @classmethod
    def of_rows(cls, matrix: Array) -> Blobs:
        width = matrix.shape[1] * matrix.itemsize
        return cls.joined(matrix.ravel().view(np.uint8), np.full(len(matrix), width))

    @classmethod
    def of_list(cls, cells: Sequence[bytes]) -> Blobs:
        lengths = np.fromiter(map(len, cells), np.int64, len(cells))
        return cls.joined(np.frombuffer(b"".join(cells), np.uint8), lengths)

    def __add__(self, other: Blobs) -> Blobs:  # type: ignore[override]
        first = np.concatenate((self.first, other.first + len(self.data)))
        lengths = np.concatenate((self.lengths, other.lengths))
        return Blobs(np.concatenate((self.data, other.data)), first, lengths)

    def take(self, rows: Array | slice) -> Blobs:
        return Blobs(self.data, self.first[rows], self.lengths[rows])

    def flat(self) -> Array:
        """The rows' bytes, end to end."""
        total = int(self.lengths.sum())
        if not total or (self.first[1:] == (self.first + self.lengths)[:-1]).all():
            return self.data[self.first[0] if total else 0 :][:total]
        if len(self.lengths) <= _FEW_ROWS:
            return np.frombuffer(bytearray().join(self.tolist()), np.uint8)
        readable = self.data.view()
        readable.flags.writeable = False  # so that one compiled version serves
        return gathered(readable, np.array(self.first), np.array(self.lengths), total)

    def tolist(self) -> list[memoryview]:
        data, ends = self.data.data, (self.first + self.lengths).tolist()
        return [data[start:end] for start, end in zip(self.first.tolist(), ends, strict=True)]


def row_count(columns: ColumnValues) -> int:
    column = next(each for each in columns.values() if not isinstance(each, int))
    return len(column.lengths if isinstance(column, Blobs) else column)


def by_column(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
    # zip(*rows) would make an iterator for each row, and so set off the garbage collector.
    return {name: list(map(itemgetter(place), rows)) for place, name in enumerate(names)}


def in_order(columns: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The rows sorted by `keys`, as they nearly always are already."""
    rising, level = False, True
    for key in keys:
        steps = np.diff(columns[key])
        rising, level = rising | (level & (steps > 0)), level & (steps == 0)
    if np.all(rising | level):
        return columns
    order = np.lexsort([columns[key] for key in reversed(keys)])
    return {name: column.take(order) for name, column in columns.items()}
