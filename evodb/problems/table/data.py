"""The rows that a formula is fitted to, and the part that is held out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xxhash import xxh3_128

from evodb.errors import EvodbError, require
from evodb.settings import ProblemSettings
from evodb.tables.dataset import Columns, Dataset, from_arrays, from_arrays_like
lazy from evodb.tables import prepare


@dataclass
class TrainingData:
    train: Dataset
    test: Dataset | None

    @property
    def notes(self) -> list[str]:
        """What was skipped, filled or encoded while reading."""
        return self.train.notes + self.test.notes if self.test else self.train.notes


def table_digest(train: Dataset) -> str:
    digest = xxh3_128(repr(train.columns.names).encode())
    for array in (train.inputs, train.target, train.weights):
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def has_text(inputs: Any) -> bool:
    """Whether it is a DataFrame with a column of anything but numbers and truth values."""
    return hasattr(inputs, "columns") and any(
        getattr(each, "kind", "f") not in "biufc" for each in getattr(inputs, "dtypes", ())
    )


def from_inputs(inputs: Any, target: Any, classify: bool, weights: Any) -> Dataset:
    """A training table from an array or a DataFrame, and a target apart from it."""
    require(not isinstance(weights, str), "with the target apart, sample_weight is an array too")
    if has_text(inputs):
        return prepare.from_frame(inputs, target, classify, weights)
    names = [str(name) for name in inputs.columns] if hasattr(inputs, "columns") else None
    return from_arrays(inputs, target, names, classify, weights)


def load_data(
    source: Any, held_out: Any, weights: Any, problem: ProblemSettings, classify: bool
) -> TrainingData:
    """`held_out` is None, a share of the rows, a table, or a pair of arrays."""
    if isinstance(source, Dataset):
        train = source
    elif problem.target is None:
        raise EvodbError("problem.target is missing: which column is to be predicted?")
    else:
        features, ignore = problem.features, problem.ignore
        train = prepare.load(
            source,
            problem.target,
            classify=classify,
            features=features,
            ignore=ignore,
            weights=weights,
        )
    if held_out is None:
        return TrainingData(train, None)
    if isinstance(held_out, float):
        return _split(train, held_out)
    if isinstance(held_out, tuple):
        return TrainingData(train, _arrays_like(held_out, train.columns))
    return TrainingData(train, prepare.load_like(held_out, train.columns))


def _arrays_like(arrays: tuple[Any, ...], columns: Columns) -> Dataset:
    if len(arrays) != 2:
        raise EvodbError("test rows given as arrays are a pair: (inputs, target)")
    inputs, target = arrays
    if has_text(inputs):
        inputs, _ = prepare.inputs_like(inputs, columns)
    labels = {str(label): label for label in getattr(inputs, "columns", ())}
    if labels.keys() >= set(columns.names):  # a DataFrame's columns may be in another order
        inputs = inputs[[labels[name] for name in columns.names]]
    return from_arrays_like(inputs, target, columns)


def _split(dataset: Dataset, share: float) -> TrainingData:
    """Hold out a share of the rows, of each class if there are classes, whatever the seed."""
    target = dataset.target
    held = np.zeros(len(target), bool)
    order = np.random.default_rng(0).permutation(len(target))
    classes = range(len(dataset.columns.labels or ()))
    for rows in [order[target[order] == number] for number in classes] or [order]:
        held[rows[: min(round(share * len(rows)), len(rows) - 1)]] = True  # each class keeps a row
    if not held.any() or (not classes and round(share * len(target)) == len(target)):
        raise EvodbError(f"there are too few rows to hold out {share:g} of them")
    return TrainingData(dataset.only(~held), replace(dataset.only(held), notes=[]))
