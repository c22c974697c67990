"""The scores of many individuals at once, as columns."""

import numpy as np

from evodb.arrays import Array, Floats
from evodb.store.columns import in_order
from evodb.store.history import read
from evodb.store.reader import Reader

ROUNDING = 1e-12  # scores that differ by no more than this share count as equal


def _closed(
    reader: Reader, table: str, names: tuple[str, ...], low: int, high: int
) -> dict[str, Array]:
    """Rows of closed generations, which stand still while a run goes on, in their key's order.

    The first of `names` is the last part of the key.
    """
    keys = ("individual_id", "generation", names[0])
    columns = read(reader, table, (*keys, *names[1:]), low, high, closed_only=True)
    return in_order(columns, *keys)


def _last(columns: dict[str, Array], *keys: str) -> dict[str, Array]:
    """The last of the rows that agree in `keys`."""
    last = np.any([np.diff(columns[key], append=-1) != 0 for key in keys], axis=0)
    return {name: column[last] for name, column in columns.items()}


def scorings(reader: Reader, low: int, high: int) -> dict[str, Array]:
    """The last attempt at each of individuals `low` to `high`, in each generation that had one."""
    attempts = _closed(reader, "attempts", ("attempt", "fitness", "violation"), low, high)
    return _last(attempts, "individual_id", "generation")


def objective_count(reader: Reader) -> int:
    return max(len(rules.ranking.signs) for rules in reader.all_rules)


def latest_objectives(reader: Reader, low: int, high: int) -> Floats:
    """A row for each of individuals `low` to `high`; NaN where there is no score."""
    latest = _last(scorings(reader, low, high), "individual_id")
    values = np.full((high + 1 - low, objective_count(reader)), np.nan)
    values[:, 0] = latest["fitness"]
    if values.shape[1] > 1:
        further = _closed(reader, "further_objectives", ("objective", "value"), low, high)
        ids, when, objective, value = further.values()
        current = when == latest["generation"][ids - low]
        values[ids[current] - low, objective[current]] = value[current]
    return values
