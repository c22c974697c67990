"""Columns of numbers."""

import re
from contextlib import suppress

import numpy as np

from evodb.arrays import Floats
from evodb.errors import EvodbError
from evodb.tables.bulk import marked_floats, plain_floats
from evodb.tables.cells import (
    AMBIGUOUS,
    MISSING_NUMBER,
    decimal_marks,
    fold,
    is_number,
    is_word,
    number,
    numeral,
)
from evodb.tables.packed import PackedText
from evodb.tables.table import TEXT, Column, Table, distinct

SAMPLE_CELLS = 60
DECORATION = re.compile(r"^[$€£¥(]|[$€£¥%)-]$")
COMPLEX = re.compile(r"\(?[-+\d.e]*\d[-+][\d.e+-]+j\)?|-?\d[\d.e+-]*j")


def sample(table: Table, name: str) -> list[str]:
    """Cells that are not missing, from all over a text column."""
    cells = table.columns[name]
    for step in (max(1, len(cells) // SAMPLE_CELLS), 1):
        spread = cells[::step].tolist()
        missing = {cell for cell in set(spread) if fold(cell) in MISSING_NUMBER}
        present = [cell for cell in spread if cell not in missing]
        if len(present) >= SAMPLE_CELLS // 4:
            break
    return present[:: max(1, len(present) // SAMPLE_CELLS)]


def is_numeric(table: Table, name: str) -> bool:
    """Whether a column is meant as numbers, so that anything else in it is a mistake."""
    if table.columns[name].dtype != TEXT:
        return table.columns[name].dtype.kind == "f"
    cells = sample(table, name)
    numbers = [cell for cell in cells if _is_meant_as_number(cell.strip())]
    return bool(cells) and len(numbers) >= len(cells) / 2


def _is_meant_as_number(cell: str) -> bool:
    return is_number(DECORATION.sub("", cell)) or bool(COMPLEX.fullmatch(cell))


def read_numbers(table: Table, name: str) -> Floats:
    """A column's numbers, with NaN for missing cells."""
    cells = table.columns[name]
    values = _parse(table, name) if cells.dtype == TEXT else np.array(cells, np.float64)
    if np.isinf(values).any():
        raise table.bad_cell(name, int(np.isinf(values).argmax()), "is not a finite number")
    if table.typed and cells.dtype == TEXT:
        table.notes.append(f"read column {name!r} as numbers, although its type is not numeric")
    return values


def strict_floats(cells: Column) -> Floats:
    """What `float` makes of each cell. Raises its ValueError."""
    if not isinstance(cells, PackedText):
        return np.asarray(cells, np.float64)
    values = plain_floats(cells)
    if (is_left := np.isnan(values)).any():
        values = values.copy()  # `float` reads more than other readers may, such as 1_2
        values[is_left] = np.asarray(cells[is_left], np.float64)
    return values


def only_missing_left(cells: PackedText, values: Floats) -> bool:
    """Whether each cell that a conversion in bulk left as NaN is indeed missing."""
    if not (is_left := np.isnan(values)).any():
        return True
    left, _ = distinct(cells[is_left])
    return all(fold(cell) in MISSING_NUMBER for cell in left)


def _parse(table: Table, name: str) -> Floats:
    cells = table.columns[name]
    if "," not in table.decimal_marks and (values := _parse_plain(cells)) is not None:
        return values
    values, mark = _parse_marked_in_bulk(table, name) or _parse_marked(table, name)
    if mark == "," and (note := "read commas in numbers as decimal marks") not in table.notes:
        table.notes.append(note)
    return values


def _parse_marked_in_bulk(table: Table, name: str) -> tuple[Floats, str | None] | None:
    """As `_parse_marked`, if a sample settles the mark and no cell could overturn that."""
    cells = table.columns[name]
    if not isinstance(cells, PackedText):
        return None
    numerals = {cell: numeral(cell) for cell in sample(table, name)}
    try:
        mark: str | None = _decimal_mark(table, name, numerals)
    except EvodbError:
        return None
    if mark == "." and not decimal_marks(numerals.values()):
        mark = None  # it was only the default, so it holds only for whole numbers
    values = marked_floats(cells, mark)
    return (values, mark) if only_missing_left(cells, values) else None


def _parse_marked(table: Table, name: str) -> tuple[Floats, str]:
    """The numbers, however they are written, and their decimal mark."""
    cells, indexes = distinct(table.columns[name])
    numerals = {cell: numeral(cell) for cell in cells}
    mark = _decimal_mark(table, name, numerals)
    parsed = {cell: number(text, mark) for cell, text in numerals.items()}
    for cell, value in parsed.items():
        if value is None and fold(cell) not in MISSING_NUMBER:
            if COMPLEX.fullmatch(cell.strip()):
                problem = "is not a real number"
            elif is_word(cell):
                problem = "is not a number"
            else:
                problem = "has another decimal mark than the rest"
            row = table.texts(name).index(cell)
            raise table.bad_cell(name, row, f"{problem}; fix it or ignore the column")
    return np.array(list(parsed.values()), np.float64)[indexes], mark


def _parse_plain(column: Column) -> Floats | None:
    """The quick way, for columns with only numbers such as -1.5e3, and missing cells."""
    if not isinstance(column, PackedText):
        return _parse_plain_cells(column.tolist())
    values = plain_floats(column)
    if (is_left := np.isnan(values)).any():
        cells, indexes = distinct(column[is_left])
        if (others := _parse_plain_cells(cells)) is None:
            return None
        values[is_left] = others[indexes]
    return values


def _parse_plain_cells(cells: list[str]) -> Floats | None:
    if "_" in "".join(cells):  # float() reads 1_2 as 12
        return None
    with suppress(ValueError):
        return np.fromiter(map(float, cells), np.float64, len(cells))
    with suppress(ValueError):
        return np.array(
            [np.nan if cell.lower() in MISSING_NUMBER else float(cell) for cell in cells]
        )
    return None


def _decimal_mark(table: Table, name: str, numerals: dict[str, str]) -> str:
    """The column's own numbers decide; failing that, the rest of the table's do."""
    if own := decimal_marks(numerals.values()):
        return "." if "." in own else ","
    for cell, text in numerals.items():
        if not AMBIGUOUS.fullmatch(text):
            continue
        if "," in text and len(table.decimal_marks) == 1:
            return next(iter(table.decimal_marks))
        if "," in text or table.decimal_marks == {","}:
            small, large = text.replace(",", "."), re.sub("[.,]", "", text)
            problem = f"could be {small} or {large}; use decimal points and no thousands marks"
            raise table.bad_cell(name, table.texts(name).index(cell), problem)
    return "."
