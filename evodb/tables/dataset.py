"""A table as numbers, and the recipe that made it. Cheap to import: no reader is loaded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from evodb.arrays import Array, Floats
from evodb.errors import EvodbError
from evodb.tables.limits import check_size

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
    labels: list[Label] | None = None  # negative, positive
    levels: dict[str, list[str]] = {}  # the values seen in each text column

    @property
    def names(self) -> list[str]:
        """The name of each numeric input."""
        return [
            f"{each.column}={each.level}" if isinstance(each, Indicator) else each.column
            for each in self.inputs
        ]


@dataclass
class Dataset:
    """Finite inputs (rows, features), a target (0 or 1 for classes), and how they were made."""

    inputs: Floats
    target: Floats
    columns: Columns
    notes: list[str] = field(default_factory=list)


def from_arrays(
    inputs: ArrayLike, target: ArrayLike, names: Sequence[str] | None = None, classify: bool = False
) -> Dataset:
    """A dataset of exactly these numbers. One-dimensional `inputs` are a single column."""
    matrix = _finite(inputs, "inputs")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or not matrix.size:
        raise EvodbError(f"the inputs need rows and columns, but have shape {matrix.shape}")
    rows, width = matrix.shape
    check_size("the array of inputs", rows, width)
    values = np.asarray(target)
    if values.shape not in ((rows,), (rows, 1)):
        raise EvodbError(f"the inputs have {rows} rows, but the target has shape {values.shape}")
    values = values.ravel()
    header = [f"x{index}" for index in range(width)] if names is None else list(map(str, names))
    if len(header) != width:
        raise EvodbError(f"the inputs have {width} columns, but there are {len(header)} names")
    check_unique("the array of inputs", header)
    target_name = "y"
    while target_name in header:
        target_name += "_"
    medians = np.median(matrix, axis=0).tolist()
    columns = Columns(list(map(Number, header, medians)), target_name, [*header, target_name])
    if not classify:
        return Dataset(matrix, _finite(values, "target"), columns)
    columns.labels = two_classes("the target", _count_labels(values))
    return Dataset(matrix, (values == columns.labels[1]).astype(np.float64), columns)


def two_classes(subject: str, counts: Counter[Label]) -> list[Label]:
    """The negative and the positive label. Without a convention, the rarer one is positive."""
    labels = sorted(counts, key=lambda label: str(label).casefold())
    if len(labels) != 2:
        found = "only one class" if len(labels) == 1 else f"{len(labels):,} classes"
        shown = ", ".join(map(repr, labels[:5])) + (", ..." if len(labels) > 5 else "")
        raise EvodbError(f"{subject} has {found} ({shown}); classification needs exactly two")
    spellings = [str(label).casefold().removesuffix(".0") for label in labels]
    if spellings in (["0", "1"], ["-1", "1"], ["false", "true"]):
        return labels
    return sorted(labels, key=lambda label: -counts[label])


def check_unique(source: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise EvodbError(f"{source} has {count} columns named {name!r}; rename all but one")


def _count_labels(values: Array) -> Counter[Label]:
    counts = Counter(each.item() if isinstance(each, np.generic) else each for each in values)
    for label in counts:
        if not isinstance(label, Label) or label != label:
            raise EvodbError(f"the target holds {label!r}; a label is a number, text or a boolean")
    return counts


def _finite(values: ArrayLike, what: str) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":  # NumPy would convert these without an error
            raise TypeError(f"the type is {array.dtype}")
        array = np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise EvodbError(f"the {what} must be real numbers: {error}") from None
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise EvodbError(f"NaN or infinity in the {what}, at index {place}")
    return array
