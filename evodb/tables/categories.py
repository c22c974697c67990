"""Columns of text, as a few levels."""

from collections import Counter

import numpy as np

from evodb.arrays import Ints
from evodb.tables.cells import MISSING, fold, tidy
from evodb.tables.table import Table

ABSENT = -1
UNSEEN = -2


def find_levels(table: Table, name: str) -> list[str]:
    """A column's distinct values, in order, each in its commonest spelling."""
    spellings: dict[str, str] = {}
    for cell, _ in Counter(table.texts(name)).most_common():
        spellings.setdefault(fold(cell), tidy(cell))
    return [spellings[key] for key in sorted(spellings.keys() - MISSING)]


def read_levels(table: Table, name: str, levels: list[str]) -> Ints:
    """For each cell, its index in `levels`, or ABSENT or UNSEEN."""
    cells = table.texts(name)
    known = dict.fromkeys(MISSING, ABSENT) | {fold(level): at for at, level in enumerate(levels)}
    codes = {cell: known.get(fold(cell), UNSEEN) for cell in dict.fromkeys(cells)}
    for cell, code in codes.items():
        if code >= 0 and tidy(cell) != levels[code]:
            table.notes.append(f"read {tidy(cell)!r} in column {name!r} as {levels[code]!r}")
    return np.array([codes[cell] for cell in cells], np.int64)
