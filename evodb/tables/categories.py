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
    keys = sorted(spellings.keys() - MISSING)
    if len(keys) == 1 and len(keys[0]) <= 2:  # as in the genotypes AA, Aa and aa, case is all
        return sorted({tidy(cell) for cell in set(table.texts(name)) if fold(cell) == keys[0]})
    return [spellings[key] for key in keys]


def read_levels(table: Table, name: str, levels: list[str]) -> Ints:
    """For each cell, its index in `levels`, or ABSENT or UNSEEN."""
    cells = table.texts(name)
    known = dict.fromkeys(MISSING, ABSENT) | {fold(level): at for at, level in enumerate(levels)}
    exact = {level: at for at, level in enumerate(levels)}
    codes = {it: exact.get(tidy(it), known.get(fold(it), UNSEEN)) for it in dict.fromkeys(cells)}
    for cell, code in codes.items():
        if code >= 0 and tidy(cell) != levels[code]:
            table.notes.append(f"read {tidy(cell)!r} in column {name!r} as {levels[code]!r}")
    return np.array([codes[cell] for cell in cells], np.int64)
