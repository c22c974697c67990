"""From a file or a DataFrame to a dataset: for training, for testing and for prediction."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from evodb.arrays import Floats, first_true
from evodb.errors import EvodbError, unknown
from evodb.tables.dataset import Columns, Dataset, check_unique, checked_weights, from_arrays
from evodb.tables.encode import encode
from evodb.tables.limits import check_magnitude
from evodb.tables.numeric import read_numbers
from evodb.tables.read import Source, read
from evodb.tables.recipe import add_column, row_number_column
from evodb.tables.table import Table
from evodb.tables.target import find_labels, read_target
from evodb.text import counted

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["Source", "from_arrays", "from_frame", "inputs_like", "load", "load_like"]


def load(
    source: Source,
    target: str | int,
    *,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    classify: bool = False,
    weights: str | ArrayLike | None = None,
) -> Dataset:
    """Read a training table. Columns are given by name, in any letter case, or by position.
    `weights` is a column, or has a number for each row."""
    weight_name = weights if isinstance(weights, str) else None
    wanted = map(str, [target, *features, *ignore, *([weight_name] if weight_name else [])])
    table = read(source, [name for name in wanted if name.lower() not in ("first", "last")])
    target = table.find(target)
    names = _input_names(table, target, features, ignore)
    if weight_name:
        if (weight_name := table.find(weight_name)) == target:
            raise EvodbError(f"column {target!r} is the target, so it cannot hold the weights")
        names = [name for name in names if name != weight_name or features]
    table, weights_of = _weighted(table, weight_name or weights)
    row_numbers = None if features else row_number_column(table)
    if row_numbers in names and len(names) > 1:
        names = [name for name in names if name != row_numbers]
        table.notes.append(f"left out column {row_numbers!r}: it has no name and numbers the rows")
    labels = find_labels(table, target) if classify else None
    table, targets = read_target(table, target, labels)
    if len(targets) < 2:
        raise EvodbError(f"{table.source} has only one row of data; fitting needs at least two")
    check_magnitude(f"target {target!r}", targets)

    columns = Columns([], target, list(table.columns), labels, weight=weight_name)
    known = {}
    for name in names:
        if (values := add_column(columns, table, name, chosen=bool(features))) is not None:
            known[name] = values
    if not columns.inputs:
        reasons = [note for note in table.notes if note.startswith("left out column")]
        problem = f"{table.source} has no column to use as an input for {target!r}"
        raise EvodbError("; ".join([problem, *reasons[:3]]))
    check_unique(f"once encoded, {table.source}", columns.names)
    inputs = encode(table, columns, range(len(columns.inputs)), known)
    return Dataset(inputs, targets, columns, list(dict.fromkeys(table.notes)), weights_of(table))


def load_like(source: Source, columns: Columns) -> Dataset:
    """Read held-out rows under the recipe of the training table."""
    required = [*(each.column for each in columns.inputs), columns.target]
    table = _read_like(source, columns, required, optional=columns.weight)
    if columns.weight and columns.weight not in table.columns:
        table.notes.append(
            f"{table.source} has no column {columns.weight!r}, so its rows count alike"
        )
    table, weights_of = _weighted(
        table, columns.weight if columns.weight in table.columns else None
    )
    table, targets = read_target(table, columns.target, columns.labels)
    inputs = encode(table, columns, range(len(columns.inputs)), {})
    return Dataset(inputs, targets, columns, table.notes, weights_of(table))


def _weighted(
    table: Table, weights: str | ArrayLike | None
) -> tuple[Table, Callable[[Table], Floats | None]]:
    """The rows whose weight is not 0, and a function that gives the weights of any part of them."""
    if weights is None:
        return table, lambda part: None
    if isinstance(weights, str):
        name, weights = weights, read_numbers(table, weights)
        if (row := first_true(~(weights >= 0))) is not None:
            raise table.bad_cell(name, row, "is not a weight of 0 or more")
    values, lines = checked_weights(weights, len(table.lines)), table.lines
    return table.only(values > 0), lambda part: values[lines.searchsorted(part.lines)]


def inputs_like(
    source: Source, columns: Columns, needed: Collection[int] | None = None
) -> tuple[Floats, list[str]]:
    """The inputs for every row of data, and notes. Inputs not `needed` are not read, and are 0."""
    needed = range(len(columns.inputs)) if needed is None else needed
    table = _read_like(source, columns, [columns.inputs[index].column for index in sorted(needed)])
    return encode(table, columns, needed, {}), table.notes


def _input_names(
    table: Table, target: str, features: Sequence[str], ignore: Sequence[str]
) -> list[str]:
    chosen = list(dict.fromkeys(map(table.find, features)))
    ignored = set(map(table.find, ignore))
    if target in chosen:
        raise EvodbError(f"column {target!r} is the target, so it cannot be a feature")
    for name in [target, *chosen]:
        if name in ignored:
            role = "the target" if name == target else "a feature"
            raise EvodbError(f"column {name!r} is {role}, so it cannot be ignored")
    return chosen or [name for name in table.columns if name != target and name not in ignored]


def _read_like(
    source: Source, columns: Columns, required: list[str], optional: str | None = None
) -> Table:
    """The required columns of a table, under the names that they had in training."""
    table = read(source, columns.header)
    if not table.has_header:
        table = _by_position(table, columns)
    found = {}
    for name in required:
        if (match := table.match(name, taken=columns.header)) is None:
            raise EvodbError(f"{table.source}: {unknown('column', name, table.columns)}")
        found[name] = table.columns[match]
    if optional and (match := table.match(optional, taken=columns.header)):
        found[optional] = table.columns[match]
    return replace(table, columns=found)


def _by_position(table: Table, columns: Columns) -> Table:
    used = {each.column for each in columns.inputs}
    layouts = (
        columns.header,
        [name for name in columns.header if name != columns.target],
        [name for name in columns.header if name in used],
    )
    for names in layouts:
        if len(names) == len(table.columns):
            table.notes.append("matched the columns to the training table's by position")
            return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
    raise EvodbError(
        f"{table.source} has no header and {counted(len(table.columns), 'column')}, "
        f"but the training table has {len(columns.header)}; add a header"
    )


def from_frame(
    frame: DataFrame, target: ArrayLike, classify: bool, weights: ArrayLike | None
) -> Dataset:
    """A DataFrame of inputs, which may hold text and dates, with its target apart."""
    name, rows = "y", np.arange(len(frame), dtype=float)
    while name in map(str.casefold, map(str, frame.columns)):
        name += "_"
    # Row numbers stand in for the target, and for the inputs, to find which rows each side keeps.
    answers = from_arrays(rows, target, None, classify, weights)
    kept = frame.iloc[answers.inputs[:, 0].astype(np.int64)]
    table = load(kept.assign(**{name: rows[: len(kept)]}), name)
    table.columns.labels = answers.columns.labels
    notes = answers.notes + table.notes
    return Dataset(table.inputs, answers.target, table.columns, notes, answers.weights)
