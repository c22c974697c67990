"""A last row that sums up the others, as spreadsheets often have, is not data."""

import math
import re
from dataclasses import replace

import numpy as np

from evodb.errors import EvodbError
from evodb.tables.cells import fold, is_number
from evodb.tables.numeric import is_numeric, read_numbers
from evodb.tables.table import Table

_LABEL = re.compile(r"((grand )?totals?|sum|mean|average):?")
_FEWEST_ROWS, _FEWEST_COLUMNS = 5, 2  # among fewer, a sum may well be chance
_NEARBY_ROWS = 100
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
    nearby = _tail(table, _NEARBY_ROWS)
    names = [name for name in table.columns if is_numeric(nearby, name)]
    summed = [name for name in names if is_number(table.columns[name][-1])]
    try:
        return (
            len(names) >= _FEWEST_COLUMNS
            and any(_stands_out(nearby, name) for name in summed)  # this spares reading all rows
            and all(_is_sum(_tail(table, len(table.lines)), name) for name in summed)
        )
    except EvodbError:  # a bad cell is reported later, if its column is used
        return False


def _tail(table: Table, count: int) -> Table:
    """The last rows, with notes of their own."""
    columns = {name: cells[-count:] for name, cells in table.columns.items()}
    return replace(table, columns=columns, lines=table.lines[-count:], notes=[])


def _stands_out(table: Table, name: str) -> bool:
    """In a series that doubles, every number is about the sum of those before it."""
    sizes = np.nan_to_num(np.abs(read_numbers(table, name)))
    largest, last = float(sizes[:-1].max()), float(sizes[-1])
    return last > 1.1 * largest > 0 and not math.isclose(last, 2 * largest, rel_tol=0.02)


def _is_sum(table: Table, name: str) -> bool:
    values = read_numbers(table, name)
    with np.errstate(over="ignore", invalid="ignore"):
        return math.isclose(np.nansum(values[:-1]), values[-1], rel_tol=_ROUNDING)
