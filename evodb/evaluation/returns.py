"""Turn what a fitness function returned into results.

A score is a number, one number for each objective, None, or a dict. The dict has "fitness", or a
key for each named objective; perhaps "constraints" (feasible when none is above 0) or "violation";
and perhaps "equalities" (feasible when all are about 0). Those two are lists, or dicts by name.
Anything else in it is stored as a measurement. A masked number counts as NaN.
"""

import json
import math
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.events import FITNESS, VIOLATION, Detail, DetailKind, Results, Status
from evodb.floats import as_floats, unmasked
from evodb.settings import plain
from evodb.text import storable

EQUALITY_TOLERANCE = 1e-4  # as is usual in benchmarks of constrained search

MAX_TEXT = 100_000  # characters of a measurement

_NUMBERS = frozenset({float, int, np.float64})

# The lists of a score: the kind of their entries, and what an entry is called if it has no name.
_LISTS = {
    "constraints": (DetailKind.CONSTRAINT, "constraint"),
    "equalities": (DetailKind.EQUALITY, "equality"),
}
_RESERVED = ("fitness", "violation", *_LISTS)


@dataclass(slots=True)
class Outcome:
    """A failed attempt, or a score that comes with a message."""

    status: Status
    message: str
    returned: Any = None
    exit_code: int = 0  # of the program behind it, if there was one


@dataclass(slots=True)
class Answered:
    """A score, with the text from which a recorded function's very answer can be made again."""

    returned: Any
    answer: str


@dataclass(slots=True)
class _Score:
    objectives: list[float]
    violation: float = 0.0
    measurements: dict[str, float] = field(default_factory=dict)
    details: dict[tuple[DetailKind, str], tuple[float | None, str | None]] = field(
        default_factory=dict
    )


class _NotAScore(Exception):
    """A returned value that is not a score."""

    def __init__(self, expected: str, got: Any) -> None:
        shape = getattr(got, "shape", ())
        shown = f"an array of shape {shape}" if shape else reprlib.repr(got)
        super().__init__(storable(f"expected {expected}, got {shown}"))


def snapshot(returned: Any, depth: int = 4) -> Any:
    """A score as it is now, for a function may fill the same array or dict on each call. `depth`
    keeps a dict that holds itself from going on for ever."""
    if isinstance(returned, np.ndarray):
        return returned.copy()
    if depth and isinstance(returned, dict):
        return {name: snapshot(value, depth - 1) for name, value in returned.items()}
    if depth and (isinstance(returned, list) or type(returned) is tuple):
        is_flat = _NUMBERS.issuperset(map(type, returned))  # as a batch's scores mostly are
        copies = list(returned) if is_flat else [snapshot(each, depth - 1) for each in returned]
        return copies if isinstance(returned, list) else tuple(copies)
    return returned


def interpret(
    ids: Ints, returned: list[Any] | Array, objectives: int, names: Sequence[str] = ()
) -> Results:
    """The results for one returned value for each of `ids`. `names` are the objectives'."""
    scores = np.zeros((len(ids), FITNESS + objectives))
    returned = unmasked(returned)
    try:
        array = np.asarray(returned)
    except Exception:  # ragged, or an object that refuses; each is looked at below
        array = np.asarray(None)
    if array.dtype.kind in "fiub":
        if objectives == 1 and array.shape == ids.shape:
            scores[:, FITNESS] = array
            return Results.of(ids, scores)
        if array.shape == (len(ids), objectives):
            scores[:, FITNESS:] = array
            return Results.of(ids, scores)

    failures: dict[int, Status] = {}
    messages: dict[int, str] = {}
    measurements: list[tuple[int, str, float]] = []
    details: list[Detail] = []
    for row, (individual, value) in enumerate(zip(ids.tolist(), returned, strict=True)):
        if isinstance(value, Outcome):
            messages[individual] = storable(value.message)
            if value.status != Status.OK:
                failures[row] = value.status
            value = value.returned
        try:
            score = _read_score(value, objectives, names)
            scores[row, FITNESS:], scores[row, VIOLATION] = score.objectives, score.violation
            measurements += [(individual, *each) for each in score.measurements.items()]
            details += [Detail(individual, *key, *each) for key, each in score.details.items()]
        except _NotAScore as error:
            scores[row, FITNESS:] = np.nan
            failures[row] = Status.ERROR
            messages[individual] = f"{error}\n{messages.get(individual, '')}".rstrip()
    results = Results.of(ids, scores)
    results.statuses[list(failures)] = list(failures.values())
    results.messages, results.measurements, results.details = messages, measurements, details
    return results


def interpret_batch(
    ids: Ints, returned: Any, objectives: int, names: Sequence[str] = ()
) -> Results:
    """The results for what one call returned for all of `ids`."""
    try:
        if isinstance(returned, Mapping):
            columns = {name: _rows(column, len(ids), name) for name, column in returned.items()}
            if (results := _plain_columns(ids, columns, objectives)) is not None:
                return results
            rows: list[Any] | Array = _by_row(columns, len(ids))
        else:
            rows = _rows(returned, len(ids), "score")
    except _NotAScore as error:
        return Results.failed(ids, objectives, Status.ERROR, str(error))
    return interpret(ids, rows, objectives, names)


def batch_rows(returned: Any, count: int) -> list[Any] | Array | None:
    """What one call returned, as a score for each row; None if it is nothing of the kind."""
    try:
        return _rows(returned, count, "score")
    except _NotAScore:
        return None


def _by_row(columns: Mapping[Any, Any], count: int) -> list[Any]:
    return [{name: column[row] for name, column in columns.items()} for row in range(count)]


def _plain_columns(ids: Ints, columns: dict[Any, Any], objectives: int) -> Results | None:
    """As `_read_score` would give for each row, if all are arrays of a fitting type and shape."""
    if "fitness" not in columns or ("constraints" in columns and "violation" in columns):
        return None
    scores = np.zeros((len(ids), FITNESS + objectives))
    measurements: list[tuple[int, str, float]] = []
    details: list[Detail] = []
    for name, column in columns.items():
        if not (isinstance(name, str) and type(column) is np.ndarray):
            return None
        if column.dtype.kind not in "fiub" or column.ndim > 2:
            return None
        values = (column[:, None] if column.ndim == 1 else column).astype(float) + 0.0
        wanted = objectives if name == "fitness" else 1
        if name not in _LISTS and values.shape[1] != wanted:
            return None
        if name == "fitness":
            scores[:, FITNESS:] = values
        elif name in _RESERVED:
            for excesses in _excesses(name, values).T:
                scores[:, VIOLATION] += excesses
        else:
            measurements += [(id, storable(name), each) for id, each in _finite(ids, values[:, 0])]
        if name in _LISTS:
            kind, noun = _LISTS[name]
            for place, entries in enumerate(values.T):
                label = f"{noun}_{place}"
                details += [Detail(id, kind, label, each) for id, each in _finite(ids, entries)]
    results = Results.of(ids, scores)
    results.measurements, results.details = measurements, details
    return results


def _finite(ids: Ints, values: Floats) -> Iterator[tuple[int, float]]:
    finite = np.isfinite(values)
    return zip(ids[finite].tolist(), values[finite].tolist(), strict=True)


def _excesses(key: str, values: Floats) -> Floats:
    """What the values under a reserved key add to the violation. NaN makes a score invalid."""
    return np.maximum(abs(values) - EQUALITY_TOLERANCE if key == "equalities" else values, 0)


def _rows(column: Any, count: int, name: str) -> list[Any] | Array:
    if isinstance(column, Mapping):  # columns by the name of an objective or a constraint
        return _by_row({key: _rows(each, count, key) for key, each in column.items()}, count)
    if isinstance(column, str) and name != "score":  # one text for them all
        return [column] * count
    try:
        rows = list(column) if isinstance(column, list | tuple) else np.asarray(unmasked(column))
        if len(rows) == count:
            return rows
    except Exception:  # it has no length
        pass
    raise _NotAScore(f"one {name} for each row of a batch of {count}", column)


def _read_score(value: Any, objectives: int, names: Sequence[str]) -> _Score:
    if isinstance(value, Answered):
        score = _read_score(value.returned, objectives, names)
        score.details[DetailKind.ANSWER, ""] = None, value.answer
        return score
    if not isinstance(value, Mapping):
        return _Score(_fitness(value, objectives))
    fitness = value.get("fitness", value)
    if isinstance(fitness, Mapping):
        if missing := [name for name in names or ["fitness"] if name not in fitness]:
            raise _NotAScore(f"a dict with the key {json.dumps(missing[0])}", fitness)
        fitness = [fitness[name] for name in names or ["fitness"]]
    score = _Score(_fitness(fitness, objectives))
    _read_constraints(value, score)
    for name, measurement in value.items():
        if name not in _RESERVED and name not in names:
            _read_measurement(storable(str(name)), measurement, score)
    return score


def _read_constraints(value: Mapping[Any, Any], score: _Score) -> None:
    if "constraints" in value and "violation" in value:
        raise _NotAScore('either "constraints" or "violation"', value)
    excesses = _numbers(value.get("violation", 0), 'a number for "violation"', 1)
    for key, (kind, noun) in _LISTS.items():
        if key not in value:
            continue
        given, expected = value[key], f'a list or a dict of numbers for "{key}"'
        if isinstance(given, Mapping):
            numbers, labels = _numbers(list(given.values()), expected), list(map(str, given))
        else:
            numbers = _numbers(given, expected)
            labels = [f"{noun}_{place}" for place in range(len(numbers))]
        for label, number in zip(labels, numbers, strict=True):
            excesses.append(abs(number) - EQUALITY_TOLERANCE if key == "equalities" else number)
            if math.isfinite(number):
                score.details[kind, storable(label)] = number + 0.0, None
    score.violation = sum(each for each in excesses if not each <= 0)  # NaN makes it invalid


def _read_measurement(name: str, value: Any, score: _Score) -> None:
    """No measurement may cost a valid score, so what is no number is kept as text."""
    try:
        (number,) = _numbers(value, "a number", 1)
    except _NotAScore:
        score.details[DetailKind.TEXT, name] = None, storable(_text(value)[:MAX_TEXT])
    else:
        if math.isfinite(number):
            score.measurements[name] = number + 0.0


def _text(value: Any) -> str:
    try:
        simple = plain(value)
        return simple if isinstance(simple, str) else json.dumps(simple, ensure_ascii=False)
    except Exception:  # converting runs the object's own code, which may raise anything
        return reprlib.repr(value)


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
