"""The column to be predicted."""

from collections import Counter

import numpy as np

from evodb.arrays import Floats
from evodb.errors import EvodbError, spelled
from evodb.tables.categories import ABSENT, UNSEEN, find_levels, read_levels
from evodb.tables.dataset import Label, ordered_classes
from evodb.tables.numeric import is_numeric, read_numbers
from evodb.tables.table import TEXT, Table, places
from evodb.text import counted


def find_labels(table: Table, name: str) -> list[Label]:
    """The classes in their order, as the table spells them."""
    cells = table.columns[name]
    counts: Counter[Label]
    if cells.dtype.kind == "b":
        counts = Counter(cells.tolist())
    elif is_numeric(table, name) and not (table.typed and cells.dtype == TEXT):
        values = read_numbers(table, name)
        numbers, sizes = np.unique_counts(values[~np.isnan(values)])
        labels = [int(each) if each.is_integer() else each for each in numbers.tolist()]
        counts = Counter(dict(zip(labels, sizes.tolist(), strict=True)))
    else:
        levels = find_levels(table, name)
        codes = read_levels(table, name, levels)
        sizes = np.bincount(codes[codes >= 0], minlength=len(levels))
        counts = Counter(
            {level: size for level, size in zip(levels, sizes.tolist(), strict=True) if size}
        )
    if not counts:
        raise _no_values(table, name)
    return ordered_classes(f"target {name!r}", counts)


def read_target(table: Table, name: str, labels: list[Label] | None) -> tuple[Table, Floats]:
    """The rows that have a target, and their targets."""
    values = _quantities(table, name) if labels is None else _classes(table, name, labels)
    missing = np.isnan(values)
    if missing.all():
        raise _no_values(table, name)
    if not missing.any():
        return table, values
    rows, where = counted(int(missing.sum()), "row"), places(table.unit, table.lines[missing])
    table.notes.append(f"left out {rows} with no {name!r} ({where})")
    return table.only(~missing), values[~missing]


def _quantities(table: Table, name: str) -> Floats:
    is_text = table.columns[name].dtype == TEXT and not is_numeric(table, name)
    if is_text and (levels := find_levels(table, name)):
        raise EvodbError(
            f"target {name!r} holds text, such as {levels[0][:60]!r}; "
            f"for classes use {spelled('classify=True')}, or else choose a column of numbers"
        )
    return read_numbers(table, name)


def _classes(table: Table, name: str, labels: list[Label]) -> Floats:
    if any(isinstance(label, str | bool) for label in labels):
        codes = read_levels(table, name, list(map(str, labels)))
    else:
        values = read_numbers(table, name)
        codes = np.where(np.isnan(values), ABSENT, UNSEEN)
        for place, label in enumerate(labels):
            codes[values == label] = place
    if (codes == UNSEEN).any():
        problem = f"is neither {labels[0]!r} nor {labels[1]!r}"
        problem = problem if len(labels) == 2 else "is none of the training table's classes"
        raise table.bad_cell(name, int((codes == UNSEEN).argmax()), problem)
    return np.where(codes == ABSENT, np.nan, codes)


def _no_values(table: Table, name: str) -> EvodbError:
    return EvodbError(f"target {name!r} has no values in {table.source}")
