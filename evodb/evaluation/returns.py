"""Turn what a fitness function returned into results.

A score is a number, one number for each objective, None, or a dict. The dict has "fitness",
perhaps "constraints" (feasible when none is above 0) or "violation", perhaps "equalities"
(feasible when all are about 0), and any other numbers, which are stored as measurements. A masked
number counts as NaN.
"""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.events import FITNESS, VIOLATION, Results, Status
from evodb.floats import as_floats, unmasked
from evodb.text import storable

EQUALITY_TOLERANCE = 1e-4  # as is usual in benchmarks of constrained search

_LISTS = ("constraints", "equalities")
_RESERVED = ("fitness", "violation", *_LISTS)


@dataclass(slots=True)
class Outcome:
    """A failed attempt, or a score that comes with a message."""

    status: Status
    message: str
    returned: Any = None
    exit_code: int = 0  # of the program behind it, if there was one


class _NotAScore(Exception):
    """A returned value that is not a score."""

    def __init__(self, expected: str, got: Any) -> None:
        shape = getattr(got, "shape", ())
        shown = f"an array of shape {shape}" if shape else reprlib.repr(got)
        super().__init__(storable(f"expected {expected}, got {shown}"))


def snapshot(returned: Any) -> Any:
    """A score as it is now, for a function may fill the same array or dict on each call."""
    if isinstance(returned, np.ndarray | list):
        return returned.copy()
    if isinstance(returned, dict):
        return {
            name: value.copy() if isinstance(value, np.ndarray | list) else value
            for name, value in returned.items()
        }
    return returned


def interpret(ids: Ints, returned: list[Any] | Array, objectives: int) -> Results:
    """The results for one returned value for each of `ids`."""
    scores = np.zeros((len(ids), FITNESS + objectives))
    returned = unmasked(returned)
    try:
        plain = np.asarray(returned)
    except Exception:  # ragged, or an object that refuses; each is looked at below
        plain = np.asarray(None)
    if plain.dtype.kind in "fiub":
        if objectives == 1 and plain.shape == ids.shape:
            scores[:, FITNESS] = plain
            return Results.of(ids, scores)
        if plain.shape == (len(ids), objectives):
            scores[:, FITNESS:] = plain
            return Results.of(ids, scores)

    failures: dict[int, Status] = {}
    messages: dict[int, str] = {}
    measurements: list[tuple[int, str, float]] = []
    for row, (individual, value) in enumerate(zip(ids.tolist(), returned, strict=True)):
        if isinstance(value, Outcome):
            messages[individual] = storable(value.message)
            if value.status != Status.OK:
                failures[row] = value.status
            value = value.returned
        try:
            scores[row, FITNESS:], scores[row, VIOLATION], measured = _read_score(value, objectives)
            measurements += [(individual, name, number) for name, number in measured.items()]
        except _NotAScore as error:
            scores[row, FITNESS:] = np.nan
            failures[row] = Status.ERROR
            messages[individual] = f"{error}\n{messages.get(individual, '')}".rstrip()
    results = Results.of(ids, scores)
    results.statuses[list(failures)] = list(failures.values())
    results.messages, results.measurements = messages, measurements
    return results


def interpret_batch(ids: Ints, returned: Any, objectives: int) -> Results:
    """The results for what one call returned for all of `ids`."""
    try:
        if isinstance(returned, Mapping):
            columns = {name: _rows(column, len(ids), name) for name, column in returned.items()}
            if (results := _plain_columns(ids, columns, objectives)) is not None:
                return results
            rows: list[Any] | Array = [
                {name: column[row] for name, column in columns.items()} for row in range(len(ids))
            ]
        else:
            rows = _rows(returned, len(ids), "score")
    except _NotAScore as error:
        return Results.failed(ids, objectives, Status.ERROR, str(error))
    return interpret(ids, rows, objectives)


def _plain_columns(ids: Ints, columns: dict[Any, Any], objectives: int) -> Results | None:
    """As `_read_score` would give for each row, if all are arrays of a fitting type and shape."""
    count = len(ids)
    if "fitness" not in columns or ("constraints" in columns and "violation" in columns):
        return None
    scores = np.zeros((count, FITNESS + objectives))
    measurements: list[tuple[int, str, float]] = []
    for name, column in columns.items():
        if not (isinstance(name, str) and type(column) is np.ndarray):
            return None
        if column.dtype.kind not in "fiub" or column.ndim > 2:
            return None
        values = (column[:, None] if column.ndim == 1 else column).astype(float)
        wanted = objectives if name == "fitness" else 1
        if name not in _LISTS and values.shape[1] != wanted:
            return None
        if name == "fitness":
            scores[:, FITNESS:] = values
        elif name in _RESERVED:
            for excesses in _excesses(name, values).T:
                scores[:, VIOLATION] += excesses
        else:
            finite = np.isfinite(values[:, 0])
            numbers = (values[finite, 0] + 0.0).tolist()
            measurements += zip(ids[finite].tolist(), repeat(storable(name)), numbers)
    results = Results.of(ids, scores)
    results.measurements = measurements
    return results


def _excesses(key: str, values: Floats) -> Floats:
    """What the values under a reserved key add to the violation. NaN makes a score invalid."""
    return np.maximum(abs(values) - EQUALITY_TOLERANCE if key == "equalities" else values, 0)


def _rows(column: Any, count: int, name: str) -> list[Any] | Array:
    try:
        rows = list(column) if isinstance(column, list | tuple) else np.asarray(unmasked(column))
        if len(rows) == count:
            return rows
    except Exception:  # it has no length
        pass
    raise _NotAScore(f"one {name} for each row of a batch of {count}", column)


def _read_score(value: Any, objectives: int) -> tuple[list[float], float, dict[str, float]]:
    """The objectives, the violation and the measurements in one score."""
    if not isinstance(value, Mapping):
        return _fitness(value, objectives), 0.0, {}
    if "fitness" not in value:
        raise _NotAScore('a dict with the key "fitness"', value)
    if "constraints" in value and "violation" in value:
        raise _NotAScore('either "constraints" or "violation"', value)
    if "violation" in value:
        excesses = _numbers(value["violation"], 'a number for "violation"', 1)
    else:
        excesses = _numbers(value.get("constraints", ()), 'a list of numbers for "constraints"')
    if "equalities" in value:
        residuals = _numbers(value["equalities"], 'a list of numbers for "equalities"')
        excesses += [abs(residual) - EQUALITY_TOLERANCE for residual in residuals]
    violation = sum(excess for excess in excesses if not excess <= 0)  # NaN makes it invalid
    measured = {}
    for name, measurement in value.items():
        if not isinstance(name, str):
            raise _NotAScore("a string as the name of a measurement", name)
        if name not in _RESERVED:
            (number,) = _numbers(measurement, f"a number for the measurement {name!r}", 1)
            if math.isfinite(number):
                measured[storable(name)] = number + 0.0
    return _fitness(value["fitness"], objectives), violation, measured


def _fitness(value: Any, objectives: int) -> list[float]:
    """A lone None, NaN, infinity or masked number stands for all the objectives."""
    is_float = isinstance(value, float | np.floating)
    if value is None or value is np.ma.masked or (is_float and not math.isfinite(value)):
        return [math.nan] * objectives
    expected = "a number" if objectives == 1 else f"{objectives} numbers, one for each objective,"
    return _numbers(value, f"{expected} as the fitness", objectives)


def _numbers(value: Any, expected: str, count: int | None = None) -> list[float]:
    try:
        listed = value.tolist() if hasattr(value, "tolist") else value
        items = listed if isinstance(listed, list | tuple) else [listed]
        if count is None or len(items) == count:
            return [_number(item) for item in items]
    except Exception:  # converting runs the object's own code, which may raise anything
        pass
    raise _NotAScore(expected, value)


def _number(item: Any) -> float:
    if isinstance(item, str | bytes):  # float() would parse these
        raise TypeError
    if isinstance(item, complex | np.complexfloating | np.ndarray):
        return float(as_floats(item, "scores"))
    try:
        return math.nan if item is None else float(item)
    except OverflowError:
        return math.inf if item > 0 else -math.inf
