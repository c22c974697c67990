"""How the scoring of many individuals came out, as columns. Exports and tables share this."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.events import DetailKind, Status
from evodb.store import leavings, scores
from evodb.store.reader import Reader

UNSCORED = "unscored"

_STATUSES = np.array([*(status.name.lower() for status in Status), UNSCORED], object)
_GROUPS = {
    DetailKind.CONSTRAINT: "constraints",
    DetailKind.EQUALITY: "equalities",
    DetailKind.TEXT: "measurements",
}

Field = tuple[str, str]  # "constraints", "equalities" or "measurements", and a name


@dataclass
class Outcomes:
    """Of each individual's latest attempt. What is missing is NaN, or in `fields` None."""

    scored_in: Ints  # the generation, or -1
    statuses: Array
    objectives: Floats
    violations: Floats
    seconds: Floats
    fields: dict[Field, Array]


def fields_of(reader: Reader) -> list[Field]:
    """Every constraint and measurement that the run has, in the order of a table's columns."""
    named = [(_GROUPS[kind], name) for kind, name in leavings.detail_names(reader, _GROUPS)]
    named += [("measurements", name) for name in leavings.measurement_names(reader)]
    return sorted(set(named), key=lambda field: (field[0], len(field[1]), field[1]))


def objective_names(reader: Reader) -> list[str]:
    count, names = scores.objective_count(reader), reader.settings.problem.objectives
    if len(names) == count:
        return names
    return ["fitness", *(f"objective_{place}" for place in range(1, count))]


def column_names(fields: Iterable[Field], taken: Iterable[str]) -> list[str]:
    """A field's own name, unless another column has it."""
    used, names = set(taken), []
    for group, name in fields:
        names.append(f"{group}.{name}" if name in used else name)
        used.add(names[-1])
    return names


def outcomes(reader: Reader, low: int, high: int, fields: list[Field]) -> Outcomes:
    """A row for each of individuals `low` to `high`."""
    latest, count = scores.latest_scorings(reader, low, high), high + 1 - low
    rows = latest["individual_id"] - low

    def spread(name: str, blank: float) -> Array:
        column = np.full(count, blank)
        column[rows] = latest[name]
        return column

    scored_in = spread("generation", -1)
    objectives = scores.objectives_of(reader, low, spread("fitness", np.nan), scored_in)
    return Outcomes(
        scored_in=scored_in,
        statuses=_STATUSES[spread("status", -1)],
        objectives=objectives,
        violations=np.where(np.isnan(objectives[:, 0]), np.nan, spread("violation", np.nan)),
        seconds=spread("microseconds", np.nan) / 1e6,
        fields=_fields(reader, low, scored_in, fields) if fields else {},
    )


def _fields(reader: Reader, low: int, scored_in: Ints, fields: list[Field]) -> dict[Field, Array]:
    columns = {field: np.full(len(scored_in), None) for field in fields}
    high, generations = low + len(scored_in) - 1, scored_in.tolist()
    for id, generation, name, value in leavings.measurements(reader, low, high):
        if generation == generations[id - low] and ("measurements", name) in columns:
            columns["measurements", name][id - low] = value
    for id, generation, kind, name, value, text in leavings.details(reader, low, high):
        if generation == generations[id - low] and (field := (_GROUPS.get(kind), name)) in columns:
            columns[field][id - low] = value if text is None else text
    return columns
