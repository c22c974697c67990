"""Columns of text, as a few levels."""

import numpy as np

from evodb.arrays import Ints
from evodb.tables.cells import MISSING, fold, tidy
from evodb.tables.table import Table, distinct

ABSENT = -1
UNSEEN = -2


def find_levels(table: Table, name: str) -> list[str]:
    """A column's distinct values, in order, each in its commonest spelling."""
    return levels_and_gaps(table, name)[0]


def levels_and_gaps(table: Table, name: str) -> tuple[list[str], bool]:
    """The levels, and whether any cell is missing."""
    cells, indexes = distinct(table.columns[name])
    spellings: dict[str, str] = {}
    for index in np.argsort(-np.bincount(indexes), stable=True).tolist():
        spellings.setdefault(fold(cells[index]), cells[index])
    keys = sorted(key for key in spellings if key not in MISSING)
    has_gaps = len(keys) < len(spellings)
    if len(keys) == 1 and len(keys[0]) <= 2:  # as in the genotypes AA, Aa and aa, case is all
        return sorted({tidy(cell) for cell in cells if fold(cell) == keys[0]}), has_gaps
    return [tidy(spellings[key]) for key in keys], has_gaps


def read_levels(table: Table, name: str, levels: list[str]) -> Ints:
    """For each cell, its index in `levels`, or ABSENT or UNSEEN."""
    cells, indexes = distinct(table.columns[name])
    known = dict.fromkeys(MISSING, ABSENT) | {fold(level): at for at, level in enumerate(levels)}
    exact = {level: at for at, level in enumerate(levels)}
    codes = {it: exact.get(tidy(it), known.get(fold(it), UNSEEN)) for it in cells}
    for cell, code in codes.items():
        if code >= 0 and tidy(cell) != levels[code]:
            table.notes.append(f"read {tidy(cell)!r} in column {name!r} as {levels[code]!r}")
    return np.array(list(codes.values()), np.int64)[indexes]
