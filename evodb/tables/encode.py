"""Follow a recipe: the one way in which a table becomes inputs, for training and after."""

from collections.abc import Collection, Mapping

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.tables.categories import ABSENT, UNSEEN, read_levels
from evodb.tables.dataset import Columns, Date, Indicator, Number
from evodb.tables.dates import read_dates
from evodb.tables.limits import check_size
from evodb.tables.numeric import read_numbers
from evodb.tables.table import Table, places
from evodb.tables.threads import THREADED_ROWS, shared_out
from evodb.text import counted

BAND_ROWS = 16_384  # filled at a time, so that they stay in the cache


def encode(
    table: Table, columns: Columns, needed: Collection[int], known: Mapping[str, Floats]
) -> Floats:
    """The inputs; those not `needed` are 0. `known` holds columns that are already read."""
    check_size(f"once encoded, {table.source}", len(table.lines), len(columns.inputs))
    values: dict[int, Array] = {}
    codes: dict[str, Ints] = {}
    for index in sorted(needed):
        each = columns.inputs[index]
        if isinstance(each, Indicator):
            levels = columns.levels[each.column]
            if each.column not in codes:
                codes[each.column] = _codes(table, each.column, levels)
            values[index] = codes[each.column] == levels.index(each.level)
        else:
            values[index] = _filled(table, each, known.get(each.column))
    inputs = np.zeros((len(table.lines), len(columns.inputs)))

    def fill_band(start: int) -> None:
        band = slice(start, start + BAND_ROWS)
        for index, column in values.items():
            inputs[band, index] = column[band]

    shared_out(fill_band, range(0, len(inputs), BAND_ROWS), is_large=len(inputs) >= THREADED_ROWS)
    return inputs


def _filled(table: Table, each: Number | Date, values: Floats | None) -> Floats:
    name = each.column
    if isinstance(each, Date):
        days = read_dates(table, name, each.format)[0] if values is None else values
        values = days - each.origin
    elif values is None:
        values = read_numbers(table, name)
    missing = np.isnan(values)
    if not missing.any():
        return values
    table.notes.append(
        f"filled {counted(int(missing.sum()), 'missing cell')} in column {name!r} with the "
        f"training median, {each.fill:g} ({places(table.unit, table.lines[missing])})"
    )
    return np.where(missing, each.fill, values)


def _codes(table: Table, name: str, levels: list[str]) -> Ints:
    codes = read_levels(table, name, levels)
    for code, what in ((ABSENT, "missing cell"), (UNSEEN, "new value")):
        if len(lines := table.lines[codes == code]):
            table.notes.append(
                f"set the inputs from column {name!r} to 0 for {counted(len(lines), what)} "
                f"({places(table.unit, lines)})"
            )
    return codes
