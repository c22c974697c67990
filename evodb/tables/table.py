"""A table as it was read: named columns whose cells have no meaning yet."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evodb.arrays import Array, Flags, Ints
from evodb.errors import EvodbError, unknown
from evodb.tables.cells import fold

TEXT = np.dtype(object)  # of str


@dataclass
class Table:
    source: str
    columns: dict[str, Array]  # TEXT, or in a typed table also floats (NaN if missing) and booleans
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
        cells = self.columns[name].tolist()
        if self.columns[name].dtype == TEXT:
            return list(cells)
        return [str(cell).removesuffix(".0") for cell in cells]

    def bad_cell(self, name: str, row: int, problem: str) -> EvodbError:
        cell = str(self.columns[name][row])[:60]
        place = f"{self.source}, {self.unit} {self.lines[row]}"
        return EvodbError(f"{place}: {cell!r} in column {name!r} {problem}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def places(unit: str, lines: Sequence[int] | Ints) -> str:
    """The first few places, as in "lines 3, 7"."""
    shown = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
    return f"{unit}{'' if len(lines) == 1 else 's'} {shown}"
