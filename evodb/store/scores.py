"""The scores of many individuals at once, as columns."""

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.store.columns import in_order
from evodb.store.history import read
from evodb.store.reader import Reader

_SCORE = ("attempt", "fitness", "violation")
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


def scorings(reader: Reader, low: int, high: int) -> dict[str, Array]:
    """The last attempt at each of individuals `low` to `high`, in each generation that had one."""
    attempts = _rows(reader, "attempts", _SCORE, low, high, closed_only=True)
    return _last(attempts, "individual_id", "generation")


def without_retried(reader: Reader, found: dict[str, Array]) -> dict[str, Array]:
    """`scorings` less the failures that an asynchronous run tried again in a later generation."""
    ids, when = found["individual_id"], found["generation"]
    retried = np.isnan(found["fitness"]) & (np.diff(ids, append=-1) == 0)
    retried[retried] = [reader.rules(each).is_asynchronous for each in when[retried].tolist()]
    return {name: column[~retried] for name, column in found.items()}


def objective_count(reader: Reader) -> int:
    return max(len(rules.ranking.signs) for rules in reader.all_rules)


def latest_scorings(reader: Reader, low: int, high: int) -> dict[str, Array]:
    """The latest attempt at each of individuals `low` to `high` that has had one."""
    names = (*_SCORE, "status", "microseconds")
    attempts = _rows(reader, "attempts", names, low, high, closed_only=False)
    # Of the open generation, only first scores count, as in `individuals.load`.
    is_again = np.diff(attempts["individual_id"], prepend=-1) == 0
    is_again &= ~np.isnan(np.roll(attempts["fitness"], 1))
    if not (counts := attempts["generation"] <= reader.record.generation + ~is_again).all():
        attempts = {name: column[counts] for name, column in attempts.items()}
    return _last(attempts, "individual_id")


def objectives_of(reader: Reader, low: int, fitness: Floats, scored_in: Ints) -> Floats:
    """A row for each individual from `low` on, given its first objective and when it got that."""
    values = np.full((len(fitness), objective_count(reader)), np.nan)
    values[:, 0] = fitness
    if values.shape[1] > 1:
        high, names = low + len(fitness) - 1, ("objective", "value")
        further = _rows(reader, "further_objectives", names, low, high, closed_only=False)
        ids, when, objective, value = further.values()
        current = when == scored_in[ids - low]
        values[ids[current] - low, objective[current]] = value[current]
    return values
