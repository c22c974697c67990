"""A table as it was read: named columns whose cells have no meaning yet."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evodb.arrays import Array, Flags, Ints
from evodb.errors import EvodbError, unknown
from evodb.tables.cells import fold
from evodb.tables.packed import TEXT, PackedText

__all__ = ["TEXT", "Column", "Table", "distinct", "places"]

# TEXT, or in a typed table also floats (NaN if missing) and booleans.
type Column = Array | PackedText


@dataclass
class Table:
    source: str
    columns: dict[str, Column]
    lines: Ints  # where each row is in the source
    unit: str = "line"
    has_header: bool = True
    typed: bool = False
    decimal_marks: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def match(self, name: str, taken: Collection[str] = ()) -> str | None:
        """The column of this name, or failing that in another letter case and not `taken`."""
        if name in self.columns:
            return name
        key = fold(name)
        found = [each for each in self.columns if fold(each) == key and each not in taken]
        if len(found) > 1:
            raise EvodbError(f"column {name!r} could be {found[0]!r} or {found[1]!r}")
        return found[0] if found else None

    def find(self, wanted: str | int) -> str:
        """The column that a user means by a name or a position."""
        text = str(wanted)
        if (name := self.match(text)) is not None:
            return name
        names = list(self.columns)
        text = {"first": "1", "last": "-1"}.get(fold(text), text)
        if not re.fullmatch(r"-?\d{1,9}", text):
            error = unknown("column", text, names)
            raise error if self.has_header else EvodbError(f"{error} ({self.source} has no header)")
        position = int(text)
        if not 1 <= abs(position) <= len(names):
            raise EvodbError(f"{self.source} has no column {position}: they are 1 to {len(names)}")
        return names[position - 1 if position > 0 else position]

    def only(self, rows: Flags) -> Table:
        """These rows, with the same list of notes."""
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def texts(self, name: str) -> list[str]:
        """A column's cells as text, whatever its type."""
        return _texts(self.columns[name])

    def bad_cell(self, name: str, row: int, problem: str) -> EvodbError:
        cell = str(self.columns[name][row])[:60]
        place = f"{self.source}, {self.unit} {self.lines[row]}"
        return EvodbError(f"{place}: {cell!r} in column {name!r} {problem}")


def distinct(cells: Column) -> tuple[list[str], Ints]:
    """The different cells as text, in order of appearance, and each row's index among them."""
    if isinstance(cells, PackedText):
        return cells.distinct()
    texts = _texts(cells)
    indexes = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    return list(indexes), np.fromiter(map(indexes.__getitem__, texts), np.int64, len(texts))


def _texts(cells: Column) -> list[str]:
    if cells.dtype == TEXT:
        return list(cells.tolist())
    return [str(cell).removesuffix(".0") for cell in cells.tolist()]


def places(unit: str, lines: Sequence[int] | Ints) -> str:
    """The first few places, as in "lines 3, 7"."""
    shown = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
    return f"{unit}{'' if len(lines) == 1 else 's'} {shown}"
