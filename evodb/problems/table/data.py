"""The rows that a formula is fitted to, and the part that is held out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xxhash import xxh3_128

from evodb.errors import EvodbError
from evodb.settings import ProblemSettings
from evodb.tables.dataset import Columns, Dataset, from_arrays_like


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
    for array in (train.inputs, train.target):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def load_data(source: Any, held_out: Any, problem: ProblemSettings, classify: bool) -> TrainingData:
    """`held_out` is None, a share of the rows, a table, or a pair of arrays."""
    from evodb.tables import prepare  # its readers are slow to import

    if isinstance(source, Dataset):
        train = source
    elif problem.target is None:
        raise EvodbError("problem.target is missing: which column is to be predicted?")
    else:
        features, ignore = problem.features, problem.ignore
        train = prepare.load(
            source, problem.target, classify=classify, features=features, ignore=ignore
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
    labels = {str(label): label for label in getattr(inputs, "columns", ())}
    if labels.keys() >= set(columns.names):  # a DataFrame's columns may be in another order
        inputs = inputs[[labels[name] for name in columns.names]]
    return from_arrays_like(inputs, target, columns)


def _split(dataset: Dataset, share: float) -> TrainingData:
    """Hold out a share of the rows, of each class if there are classes, whatever the seed."""
    target = dataset.target
    held = np.zeros(len(target), bool)
    order = np.random.default_rng(0).permutation(len(target))
    for rows in [order[target[order] == k] for k in (0, 1)] if dataset.columns.labels else [order]:
        count = round(share * len(rows))
        if not 0 < count < len(rows):
            raise EvodbError(f"there are too few rows to hold out {share:g} of them")
        held[rows[:count]] = True
    train = replace(dataset, inputs=dataset.inputs[~held], target=target[~held])
    return TrainingData(train, Dataset(dataset.inputs[held], target[held], dataset.columns))
