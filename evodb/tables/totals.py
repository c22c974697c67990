"""A last row that sums up the others, as spreadsheets often have, is not data."""

import re
from dataclasses import replace

import numpy as np

from evodb.arrays import Floats
from evodb.errors import EvodbError
from evodb.tables.cells import fold, is_number
from evodb.tables.numeric import is_numeric, read_numbers
from evodb.tables.table import Table

_LABEL = re.compile(r"((grand )?totals?|sum|mean|average):?")
_FEWEST_ROWS, _FEWEST_COLUMNS = 5, 2  # among fewer, a sum may well be chance
_MOST_SUMMARIES = 3  # one below another
_ROUNDING = 1e-3  # a sheet is saved with its numbers as they are shown


def without_summary(table: Table) -> Table:
    for _ in range(_MOST_SUMMARIES):
        if label := _label(table):
            what = f"a summary ({label!r})"
        elif _has_totals(table):
            what = "which has the sums of the columns"
        else:
            break
        table.notes.append(f"skipped {table.unit} {table.lines[-1]}, {what}")
        table = table.only(table.lines != table.lines[-1])
    return table


def _label(table: Table) -> str | None:
    """A word such as Total that starts the last row, and is found nowhere above."""
    cells = next(cells for cells in table.columns.values() if cells[-1].strip())
    is_label = len(cells) >= 3 and _LABEL.fullmatch(fold(cells[-1])) and cells[-1] not in cells[:-1]
    return str(cells[-1]) if is_label else None


def _has_totals(table: Table) -> bool:
    """Whether each number in the last row is the sum of its column, whatever the row is called."""
    if len(table.lines) < _FEWEST_ROWS:
        return False
    table = replace(table, notes=[])  # reading makes notes, and these columns may never be used
    names = [name for name in table.columns if is_numeric(table, name)]
    if len(names) < _FEWEST_COLUMNS:
        return False
    is_beyond_chance = False
    for name in names:
        if is_number(table.columns[name][-1]):
            try:
                values = read_numbers(table, name)
            except EvodbError:  # a bad cell is reported later, if its column is used
                return False
            if not _ends_in_sum(values):
                return False
            is_beyond_chance |= _is_remarkable(values)
    return is_beyond_chance


def _ends_in_sum(values: Floats) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        error = abs(np.nansum(values[:-1]) - values[-1])
    return bool(error <= _ROUNDING * np.fmax.reduce(np.abs(values)))


def _is_remarkable(values: Floats) -> bool:
    """Data ends in its own sum too: at the centre of a symmetric design, among a few values that
    recur, or in a series that doubles."""
    doubles = np.allclose(values[-3:-1] * 2, values[-2:], rtol=0.02, atol=0)
    return not (values[-1] == 0 or values[-1] in values[:-1] or doubles)
