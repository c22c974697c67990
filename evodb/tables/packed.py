"""A long column of text in Arrow's buffers, which spares making a Python string of each cell.

Arrays pass between Arrow and NumPy as buffers, as pyarrow's own conversions import pandas.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import compute

from evodb.arrays import Array, Flags, Floats, Ints

type Strings = Any  # a pyarrow.StringArray without nulls

TEXT = np.dtype(object)  # of str


class PackedText:
    """Stands in for a NumPy array of TEXT, as far as tables use one."""

    dtype = TEXT

    def __init__(self, chunks: Iterable[Strings]) -> None:
        self.chunks = [chunk for chunk in chunks if len(chunk)]
        self._cells = pa.chunked_array(self.chunks, pa.string())
        self.floats: Floats | None = None  # kept by `plain_floats`

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[str]:
        for chunk in self.chunks:
            yield from chunk.to_pylist()

    def __contains__(self, cell: str) -> bool:
        return cell in self._cells.filter(compute.starts_with(self._cells, cell)).to_pylist()

    def __getitem__(self, rows: int | slice | Flags) -> Any:
        if isinstance(rows, np.ndarray):
            mask = pa.Array.from_buffers(pa.bool_(), len(rows), [None, _bits(rows)])
            return PackedText(self._cells.filter(mask).chunks)
        if not isinstance(rows, slice):
            return self._cells[rows].as_py()
        if rows.step in (None, 1):
            return PackedText(self._cells[rows].chunks)
        return np.array([self._cells[row].as_py() for row in range(len(self))[rows]], TEXT)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(np.array(self.tolist(), TEXT), dtype)

    def tolist(self) -> list[str]:
        return list(self._cells.to_pylist())

    def distinct(self) -> tuple[list[str], Ints]:
        """The different cells in order of appearance, and each row's index among them."""
        if not self.chunks:
            return [], np.empty(0, np.int64)
        chunks = self._cells.dictionary_encode().chunks  # they share one dictionary
        indexes = [values_of(chunk.indices, np.int32) for chunk in chunks]
        return chunks[-1].dictionary.to_pylist(), np.concatenate(indexes, dtype=np.int64)


def pack(cells: Sequence[str]) -> Strings:
    encoded = list(map(str.encode, cells))
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return from_bytes(np.frombuffer(b"".join(encoded), np.uint8), offsets)


def from_bytes(characters: Array, offsets: Array, present: Flags | None = None) -> Strings:
    """The reverse of `bytes_of`. Cells that are not `present` are null, which a cast skips."""
    validity = None if present is None or present.all() else _bits(present)
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(characters)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def bytes_of(cells: Strings) -> tuple[Array, Array]:
    """The cells' UTF-8 end to end, and the offsets in it at which they start and the last ends."""
    _, offset_buffer, characters = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(cells) + 1, 4 * cells.offset)
    first, last = offsets[0], offsets[-1]
    own = np.frombuffer(characters or b"", np.uint8)[first:last]
    return own, offsets - first if first else offsets


def bytes_at(cells: Strings, place: int) -> Array:
    """The first (0) or last (-1) byte of each cell, or 0 if the cell is empty."""
    characters, offsets = bytes_of(cells)
    if not len(characters):
        return np.zeros(len(cells), np.uint8)
    starts, ends = offsets[:-1], offsets[1:]
    found = characters.take(starts if place == 0 else ends - 1, mode="clip")
    return np.asarray(found * (starts < ends))


def values_of(array: Any, kind: type[np.generic]) -> Array:
    """The numbers in an Arrow array. Those under a null are arbitrary."""
    return np.frombuffer(array.buffers()[1], kind, array.offset + len(array))[array.offset :]


def flags_of(array: Any) -> Flags:
    return values_of(array.cast(pa.uint8()), np.bool_)


def _bits(flags: Flags) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
