"""Decide what each column of a training table becomes."""

import re

import numpy as np

from evodb.arrays import Floats
from evodb.errors import EvodbError
from evodb.tables.bulk import count_folded
from evodb.tables.categories import levels_and_gaps
from evodb.tables.dataset import Columns, Date, Indicator, Number
from evodb.tables.dates import day_text, is_dated, read_dates
from evodb.tables.limits import check_magnitude
from evodb.tables.numeric import is_numeric, read_numbers, strict_floats
from evodb.tables.packed import PackedText
from evodb.tables.table import Table, distinct

MAX_LEVELS = 20
# A named column is an id only by its name: 1, 2, 3 is as likely to be a real input.
ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid))|.*[a-z](Id|ID)")
ROW_NUMBER_NAME = re.compile(r"(?i)#|no\.|index|row([ _.]?(number|names?))?|unnamed:? \d+")
# What evodb, pandas, R, Excel and Spark call a first column that has no name.
NO_NAME = re.compile(r"(?i)unnamed:? [\d.]+|0|level_0|\.\.\.1|column ?1|_c0")
FRACTION = re.compile(r"\s*[+-]?\d*[.,]\d*[1-9]\d*\s*")


def row_number_column(table: Table) -> str | None:
    """The first column, if it has no name and counts the rows from 0 or 1.

    Under an empty header cell the count may start again, as in DataFrames joined end to end.
    """
    name = next(iter(table.columns))
    if table.has_header and not NO_NAME.fullmatch(name):
        return None
    cells = table.columns[name]
    try:
        if strict_floats(cells[:3]).tolist() not in ([0, 1, 2], [1, 2, 3]):
            return None
        numbers = strict_floats(cells)
    except ValueError:
        return None
    counts_on = np.diff(numbers) == 1
    if name.casefold().startswith("unnamed"):
        counts_on |= numbers[1:] == numbers[0]
    return name if counts_on.all() else None


def add_column(columns: Columns, table: Table, name: str, chosen: bool) -> Floats | None:
    """Add a column to the recipe, or note why not. One `chosen` by the user is always added.

    Returns the numbers or days that had to be read, so that they need not be read again.
    """
    values = None
    if not chosen and _is_id(table, name):
        _leave_out(table, name, "it looks like an id")
    elif is_dated(table, name):
        values, form = read_dates(table, name)
        origin = float(np.floor(np.nanmin(values)))
        columns.inputs.append(Date(name, _median(values - origin), origin, form))
        table.notes.append(f"read the dates in column {name!r} as days after {day_text(origin)}")
    elif is_numeric(table, name):
        values = read_numbers(table, name)
        if np.isnan(values).all():
            _leave_out_empty(table, name, chosen)
        else:
            check_magnitude(f"column {name!r}", values)
            columns.inputs.append(Number(name, _median(values)))
    else:
        _add_text(columns, table, name, chosen)
    return values


def _median(values: Floats) -> float:
    """As `np.nanmedian`, which partitions at several places and so takes three times as long."""
    present = values[~np.isnan(values)]
    half = len(present) // 2
    present.partition(half)
    middle = [present[half]] if len(present) % 2 else [present[:half].max(), present[half]]
    return float(np.mean(middle))


def _add_text(columns: Columns, table: Table, name: str, chosen: bool) -> None:
    cells = table.columns[name]
    if not chosen and isinstance(cells, PackedText) and (count := count_folded(cells)) > MAX_LEVELS:
        _leave_out_free_text(table, name, count)  # without spelling out each value
        return
    levels, has_gaps = levels_and_gaps(table, name)
    is_free_text = len(levels) > MAX_LEVELS or 2 < len(levels) == len(table.lines)
    if not levels:
        _leave_out_empty(table, name, chosen)
    elif not chosen and len(levels) == 1 and not has_gaps:
        _leave_out(table, name, f"it is always {levels[0][:60]!r}")
    elif not chosen and is_free_text:
        _leave_out_free_text(table, name, len(levels))
    else:
        # With two levels and no gaps, the first input would only mirror the second.
        encoded = levels[1:] if len(levels) == 2 and not has_gaps else levels
        columns.levels[name] = levels
        columns.inputs += [Indicator(name, level) for level in encoded]
        listed = ", ".join(map(repr, encoded[:5])) + (", ..." if len(encoded) > 5 else "")
        table.notes.append(f"encoded column {name!r} as 0/1 inputs for {listed}")


def _is_id(table: Table, name: str) -> bool:
    numbers_rows = ROW_NUMBER_NAME.fullmatch(name)
    if not numbers_rows and not ID_NAME.fullmatch(name):
        return False
    cells, _ = distinct(table.columns[name])
    if len(cells) <= 2 or (numbers_rows and len(cells) < len(table.lines)):
        return False
    # Fractions are measurements, such as an inner diameter or a refractive index.
    return not any(FRACTION.fullmatch(cell) for cell in cells if "." in cell or "," in cell)


def _leave_out(table: Table, name: str, reason: str) -> None:
    table.notes.append(f"left out column {name!r}: {reason}")


def _leave_out_free_text(table: Table, name: str, count: int) -> None:
    _leave_out(table, name, f"it is text with {count:,} different values")


def _leave_out_empty(table: Table, name: str, chosen: bool) -> None:
    if chosen:
        raise EvodbError(f"column {name!r} has no values in {table.source}")
    _leave_out(table, name, "it has no values")
