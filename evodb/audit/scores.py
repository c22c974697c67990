"""The scores of many individuals at once, as columns."""

import numpy as np

from evodb.arrays import Array, Floats
from evodb.store.columns import in_order
from evodb.store.history import read
from evodb.store.reader import Reader

ROUNDING = 1e-12  # scores that differ by no more than this share count as equal


def _rows(
    reader: Reader, table: str, names: tuple[str, ...], low: int, high: int, closed_only: bool
) -> dict[str, Array]:
    """Rows in the order of their key, whose last part is the first of `names`.

    Those of closed generations stand still while a run goes on.
    """
    keys = ("individual_id", "generation", names[0])
    return in_order(read(reader, table, (*keys, *names[1:]), low, high, closed_only), *keys)


def _last(columns: dict[str, Array], *keys: str) -> dict[str, Array]:
    """The last of the rows that agree in `keys`."""
    last = np.any([np.diff(columns[key], append=-1) != 0 for key in keys], axis=0)
    return {name: column[last] for name, column in columns.items()}


def scorings(reader: Reader, low: int, high: int, closed_only: bool = True) -> dict[str, Array]:
    """The last attempt at each of individuals `low` to `high`, in each generation that had one."""
    attempts = _rows(
        reader, "attempts", ("attempt", "fitness", "violation"), low, high, closed_only
    )
    return _last(attempts, "individual_id", "generation")


def without_retried(reader: Reader, found: dict[str, Array]) -> dict[str, Array]:
    """`scorings` less the failures that an asynchronous run tried again in a later generation."""
    ids, when = found["individual_id"], found["generation"]
    retried = np.isnan(found["fitness"]) & (np.diff(ids, append=-1) == 0)
    retried[retried] = [reader.rules(each).is_asynchronous for each in when[retried].tolist()]
    return {name: column[~retried] for name, column in found.items()}


def objective_count(reader: Reader) -> int:
    return max(len(rules.ranking.signs) for rules in reader.all_rules)


def latest_objectives(reader: Reader, low: int, high: int) -> Floats:
    """A row for each of individuals `low` to `high`; NaN where there is no score."""
    found = scorings(reader, low, high, closed_only=False)
    # Of the open generation, only first scores count, as in `individuals.load`.
    is_again = np.diff(found["individual_id"], prepend=-1) == 0
    is_again &= ~np.isnan(np.roll(found["fitness"], 1))
    counts = found["generation"] <= reader.record.generation + ~is_again
    latest = _last({name: column[counts] for name, column in found.items()}, "individual_id")
    values = np.full((high + 1 - low, objective_count(reader)), np.nan)
    scored_in = np.full(len(values), -1)
    values[latest["individual_id"] - low, 0] = latest["fitness"]
    scored_in[latest["individual_id"] - low] = latest["generation"]
    if values.shape[1] > 1:
        further = _rows(reader, "further_objectives", ("objective", "value"), low, high, False)
        ids, when, objective, value = further.values()
        current = when == scored_in[ids - low]
        values[ids[current] - low, objective[current]] = value[current]
    return values
