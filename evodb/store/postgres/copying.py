"""Rows in the binary format of Postgres's COPY, made a column at a time.

A row is its number of fields in two bytes, and then each field's length in four and its bytes. All
numbers are big-endian, and the length -1 means NULL.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from sqlalchemy import BigInteger, Column, Double, Integer, Table, Text

from evodb.arrays import Array, Flags
from evodb.store.columns import Blobs, ColumnValues, row_count

_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_ROWS_A_PART = 4096  # the server stores one part while the next is being made
_NUMBERS = {Integer: ">i4", BigInteger: ">i8", Double: ">f8"}


def binary_parts(
    table: Table, columns: ColumnValues, encode: Callable[[str], bytes]
) -> Iterator[bytes | memoryview]:
    yield _HEADER
    for start in range(0, row_count(columns), _ROWS_A_PART):
        rows = slice(start, start + _ROWS_A_PART)
        yield _rows(table, {name: _some(it, rows) for name, it in columns.items()}, encode).data
    yield _TRAILER


def _some(values: Any, rows: slice) -> Any:
    if isinstance(values, Blobs):
        part = values.take(rows)
        return Blobs.joined(part.flat(), part.lengths)
    return values if isinstance(values, int) else values[rows]


def _rows(table: Table, columns: ColumnValues, encode: Callable[[str], bytes]) -> Array:
    count = row_count(columns)
    parts: list[Array | Blobs] = [np.full(count, len(columns), ">i2")]
    for name, values in columns.items():
        parts += _field(table.c[name], values, count, encode)
    return _interleaved(parts, count)


def _field(
    column: Column[Any], values: Any, count: int, encode: Callable[[str], bytes]
) -> list[Array | Blobs]:
    """Each row's length, and its bytes."""
    is_null: Flags = np.zeros(count, bool)
    if isinstance(values, list) and None in values:
        is_null = np.array([each is None for each in values])
        nothing = column.type.python_type()
        values = [nothing if each is None else each for each in values]
    if kind := _NUMBERS.get(type(column.type)):
        cells = np.broadcast_to(values, count).astype(kind)
        is_null |= cells != cells
        if not is_null.any():
            return [np.full(count, cells.itemsize, ">i4"), cells]
        values = Blobs.of_rows(cells[:, None])
        values.lengths[is_null] = 0
    elif not isinstance(values, Blobs):
        is_text = isinstance(column.type, Text)
        values = Blobs.of_list(list(map(cache(encode), values)) if is_text else values)
    return [np.where(is_null, -1, values.lengths).astype(">i4"), values]


def _interleaved(parts: list[Array | Blobs], count: int) -> Array:
    """The first row of each part, then the second of each, and so on."""
    pieces: list[Blobs] = []
    fixed: list[Array] = []  # neighbours of a fixed width make one piece
    for part in (*parts, None):
        if isinstance(part, np.ndarray):
            fixed.append(part)
        elif part is None or part.lengths.any():
            if fixed:
                records: Array = np.rec.fromarrays(fixed).view(np.uint8, np.ndarray)
                pieces.append(Blobs.of_rows(records.reshape(count, -1)))
            pieces += [] if part is None else [part]
            fixed = []
    order = np.arange(len(pieces) * count).reshape(-1, count).T.ravel()
    return sum(pieces[1:], pieces[0]).take(order).flat()
