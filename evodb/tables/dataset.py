"""A table as numbers, and the recipe that made it. Cheap to import: no reader is loaded."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from evodb.arrays import Array, Floats, first_true
from evodb.errors import EvodbError
from evodb.floats import as_floats, is_missing
from evodb.tables.limits import MAX_CLASSES, check_magnitude, check_size
from evodb.tables.table import places
from evodb.text import counted

Label = bool | int | float | str


class Number(msgspec.Struct, tag="number"):
    """A numeric column. `fill` stands in for missing cells."""

    column: str
    fill: float


class Date(msgspec.Struct, tag="date"):
    """A column of dates, as days after `origin`, which is itself in days after 1970-01-01."""

    column: str
    fill: float
    origin: float
    format: str


class Indicator(msgspec.Struct, tag="indicator"):
    """1 where a text column holds `level`, and 0 elsewhere."""

    column: str
    level: str


Input = Number | Date | Indicator


class Columns(msgspec.Struct):
    """The recipe that turns a table into inputs."""

    inputs: list[Input]
    target: str
    header: list[str]  # every column of the training table, to match files that have no header
    labels: list[Label] | None = None  # of two, the negative and then the positive
    levels: dict[str, list[str]] = {}  # the values seen in each text column
    weight: str | None = None  # the column of the rows' weights

    @property
    def names(self) -> list[str]:
        """The name of each numeric input."""
        return [
            f"{each.column}={each.level}" if isinstance(each, Indicator) else each.column
            for each in self.inputs
        ]

    @property
    def fills(self) -> list[float]:
        """What stands in for a missing cell of each numeric input."""
        return [0.0 if isinstance(each, Indicator) else each.fill for each in self.inputs]


@dataclass
class Dataset:
    """Finite inputs (rows, features), a target, and how they were made. A class is its place
    among the labels."""

    inputs: Floats
    target: Floats
    columns: Columns
    notes: list[str] = field(default_factory=list)
    weights: Floats | None = None  # of the rows, all positive

    @property
    def shares(self) -> Floats:
        """The rows' weights, with the mean 1."""
        if self.weights is None:
            return np.ones(len(self.target))
        return np.asarray(self.weights / self.weights.mean())

    def only(self, rows: Array | slice) -> Dataset:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, inputs=self.inputs[rows], target=self.target[rows], weights=weights)


def from_arrays(
    inputs: ArrayLike,
    target: ArrayLike,
    names: Sequence[str] | None = None,
    classify: bool = False,
    weights: ArrayLike | None = None,
) -> Dataset:
    """A training dataset in which every column is an input. One-dimensional `inputs` are a single
    column. Cells that are masked or NaN are missing, as empty cells of a file are."""
    matrix, targets, row_weights, notes = _usable_rows(inputs, target, classify, weights)
    width = matrix.shape[1]
    header = [f"x{index}" for index in range(width)] if names is None else list(map(str, names))
    if len(header) != width:
        raise EvodbError(f"the inputs have {width} columns, but there are {len(header)} names")
    check_unique("the array of inputs", header)
    target_name = "y"
    while target_name in header:
        target_name += "_"
    columns = Columns([], target_name, [*header, target_name])
    for name, cells in zip(header, matrix.T, strict=True):
        present = cells[~np.isnan(cells)]
        if not len(present):
            raise EvodbError(f"column {name!r} of the inputs has no values")
        check_magnitude(f"column {name!r}", present)
        columns.inputs.append(Number(name, float(np.median(present))))
    if classify:
        columns.labels = ordered_classes("the target", _count_labels(targets))
    else:
        check_magnitude("the target", targets)
    return replace(_encoded(matrix, targets, columns, notes), weights=row_weights)


def from_arrays_like(inputs: ArrayLike, target: ArrayLike, columns: Columns) -> Dataset:
    """Held-out rows under the recipe of the training table."""
    matrix, targets, _, notes = _usable_rows(inputs, target, bool(columns.labels), None)
    if matrix.shape[1] != len(columns.inputs):
        raise EvodbError(
            f"the test rows have {counted(matrix.shape[1], 'column')}, "
            f"but the training rows have {len(columns.inputs)}"
        )
    if columns.labels and not set(_count_labels(targets)) <= set(columns.labels):
        raise EvodbError(f"the test rows have other labels than {columns.labels}")
    return _encoded(matrix, targets, columns, notes)


def fill_missing(
    matrix: Floats, columns: Columns, needed: Collection[int]
) -> tuple[Floats, list[str]]:
    """The matrix with each NaN filled as the recipe says, and notes on the `needed` inputs."""
    missing = np.isnan(matrix)
    if not missing.any():
        return matrix, []
    names, fills, counts = columns.names, columns.fills, missing.sum(axis=0).tolist()
    notes = [
        f"filled {counted(counts[index], 'missing cell')} in column {names[index]!r} with "
        f"{fills[index]:g}, as in training"
        for index in sorted(needed)
        if counts[index]
    ]
    return np.where(missing, fills, matrix), notes


def checked_weights(weights: ArrayLike, rows: int) -> Floats:
    """A weight for each of so many rows."""
    values = as_floats(weights, "the rows' weights")
    if values.shape != (rows,):
        raise EvodbError(f"there are {rows} rows, but their weights have the shape {values.shape}")
    if (row := first_true(~((values >= 0) & (values < np.inf)))) is not None:
        raise EvodbError(f"a weight is 0 or more, but that of row {row + 1} is {values[row]:g}")
    if not values.any():
        raise EvodbError("every row's weight is zero")
    return np.asarray(values / values.max())


def ordered_classes(subject: str, counts: Counter[Label]) -> list[Label]:
    """Of two, the positive is last, and without a convention it is the rarer. More are sorted."""
    labels = sorted(counts, key=lambda label: str(label).casefold())
    if not 2 <= len(labels) <= MAX_CLASSES:
        found = "only one class" if len(labels) == 1 else f"{len(labels):,} classes"
        shown = ", ".join(map(repr, labels[:5])) + (", ..." if len(labels) > 5 else "")
        raise EvodbError(
            f"{subject} has {found} ({shown}); classification needs 2 to {MAX_CLASSES}"
        )
    if len(labels) > 2:
        return labels if any(isinstance(each, str) for each in labels) else sorted(labels)
    spellings = [str(label).casefold().removesuffix(".0") for label in labels]
    if spellings in (["0", "1"], ["-1", "1"], ["false", "true"]):
        return labels
    return sorted(labels, key=lambda label: -counts[label])


def check_unique(source: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise EvodbError(f"{source} has {count} columns named {name!r}; rename all but one")


def _usable_rows(
    inputs: ArrayLike, target: ArrayLike, classify: bool, weights: ArrayLike | None
) -> tuple[Floats, Array, Floats | None, list[str]]:
    """The inputs, targets and weights of the rows that have a target and any weight; and notes."""
    matrix = _finite_or_missing(inputs, "the inputs")
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or not matrix.size:
        raise EvodbError(f"the inputs need rows and columns, but have shape {matrix.shape}")
    rows, width = matrix.shape
    check_size("the array of inputs", rows, width)
    targets = _labels(target) if classify else _finite_or_missing(target, "the target's values")
    if targets.shape not in ((rows,), (rows, 1)):
        raise EvodbError(f"the inputs have {rows} rows, but the target has shape {targets.shape}")
    targets = targets.ravel()
    missing = np.array(list(map(is_missing, targets))) if classify else np.isnan(targets)
    notes, kept = [], ~missing
    if missing.any():
        left_out = np.flatnonzero(missing) + 1
        where = places("row", left_out)
        notes.append(f"left out {counted(len(left_out), 'row')} with no target ({where})")
    if weights is not None:
        weights = checked_weights(weights, rows)
        kept &= weights > 0
        weights = weights[kept]
    if not kept.any():
        raise EvodbError("the target has no values")
    return (
        (matrix, targets, weights, notes)
        if kept.all()
        else (matrix[kept], targets[kept], weights, notes)
    )


def _encoded(matrix: Floats, targets: Array, columns: Columns, notes: list[str]) -> Dataset:
    matrix, filled = fill_missing(matrix, columns, range(len(columns.inputs)))
    if columns.labels:
        places_of = {label: float(place) for place, label in enumerate(columns.labels)}
        targets = np.array([places_of[label] for label in targets])
    return Dataset(np.ascontiguousarray(matrix), targets, columns, notes + filled)


def _labels(target: ArrayLike) -> Array:
    """Labels as Python's objects, so that a missing one does not change the type of the others."""
    masked: np.ma.MaskedArray[Any, Any] = np.ma.asarray(target, dtype=object)
    return np.where(np.ma.getmaskarray(masked), np.array(None), masked.data)


def _count_labels(values: Array) -> Counter[Label]:
    labels = [each.item() if isinstance(each, np.generic) else each for each in values]
    for label in labels:
        if not isinstance(label, Label):
            raise EvodbError(f"the target holds {label!r}; a label is a number, text or a boolean")
    return Counter(labels)


def _finite_or_missing(values: ArrayLike, what: str) -> Floats:
    array = as_floats(values, what)
    if np.isinf(array).any():
        place = np.argwhere(np.isinf(np.atleast_1d(array)))[0].tolist()
        raise EvodbError(f"infinity in {what}, at index {place}")
    return array
