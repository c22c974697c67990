"""The scores of many individuals at once, as columns."""

import numpy as np

from evodb.arrays import Array, Floats
from evodb.store.history import in_order
from evodb.store.reader import Reader

ROUNDING = 1e-12  # scores that differ by no more than this share count as equal


def _closed(
    reader: Reader, table: str, kinds: dict[str, type], low: int, high: int
) -> dict[str, Array]:
    """Rows of closed generations, which stand still while a run goes on, in their key's order."""
    kinds = {"individual_id": int, "generation": int} | kinds
    source = f"{table} where run_id = ? and individual_id between ? and ? and generation <= ?"
    record = reader.record
    columns = reader.database.columns(kinds, source, record.id, low, high, record.generation)
    return in_order(columns, *list(kinds)[:3])


def _last(columns: dict[str, Array], *keys: str) -> dict[str, Array]:
    """The last of the rows that agree in `keys`."""
    last = np.any([np.diff(columns[key], append=-1) != 0 for key in keys], axis=0)
    return {name: column[last] for name, column in columns.items()}


def scorings(reader: Reader, low: int, high: int) -> dict[str, Array]:
    """The last attempt at each of individuals `low` to `high`, in each generation that had one."""
    kinds = {"attempt": int, "fitness": float, "violation": float}
    return _last(_closed(reader, "attempts", kinds, low, high), "individual_id", "generation")


def objective_count(reader: Reader) -> int:
    return max(len(rules.ranking.signs) for rules in reader.all_rules)


def latest_objectives(reader: Reader, low: int, high: int) -> Floats:
    """A row for each of individuals `low` to `high`; NaN where there is no score."""
    latest = _last(scorings(reader, low, high), "individual_id")
    values = np.full((high + 1 - low, objective_count(reader)), np.nan)
    values[:, 0] = latest["fitness"]
    if values.shape[1] > 1:
        kinds = {"objective": int, "value": float}
        ids, when, objective, value = _closed(
            reader, "further_objectives", kinds, low, high
        ).values()
        current = when == latest["generation"][ids - low]
        values[ids[current] - low, objective[current]] = value[current]
    return values
