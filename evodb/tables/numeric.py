"""Columns of numbers."""

import re
from contextlib import suppress

import numpy as np

from evodb.arrays import Floats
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
from evodb.tables.table import TEXT, Table

SAMPLE_CELLS = 60
DECORATION = re.compile(r"^[$€£¥(]|[$€£¥%)-]$")
COMPLEX = re.compile(r"\(?[-+\d.e]*\d[-+][\d.e+-]+j\)?|-?\d[\d.e+-]*j")


def sample(table: Table, name: str) -> list[str]:
    """Cells that are not missing, from all over a text column."""
    cells = table.columns[name]
    for step in (max(1, len(cells) // SAMPLE_CELLS), 1):
        spread = cells[::step].tolist()
        present = [cell for cell in spread if cell and fold(cell) not in MISSING_NUMBER]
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
    values = _parse(table, name) if cells.dtype == TEXT else cells.astype(np.float64)
    if np.isinf(values).any():
        raise table.bad_cell(name, int(np.isinf(values).argmax()), "is not a finite number")
    if table.typed and cells.dtype == TEXT:
        table.notes.append(f"read column {name!r} as numbers, although its type is not numeric")
    return values


def _parse(table: Table, name: str) -> Floats:
    cells = table.texts(name)
    if "," not in table.decimal_marks and (values := _parse_plain(cells)) is not None:
        return values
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
            raise table.bad_cell(name, cells.index(cell), f"{problem}; fix it or ignore the column")
    if mark == "," and (note := "read commas in numbers as decimal marks") not in table.notes:
        table.notes.append(note)
    return np.array([parsed[cell] for cell in cells], np.float64)


def _parse_plain(cells: list[str]) -> Floats | None:
    """The quick way, for columns with only numbers such as -1.5e3, and missing cells."""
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
