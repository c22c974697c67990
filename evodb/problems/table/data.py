"""A table as a problem: its rows, the part that is held out, and its metric."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xxhash import xxh3_128

from evodb.config.request import IN_PYTHON, Request
from evodb.errors import EvodbError
from evodb.problems.table.metrics import METRICS, Metric, OwnMetric, TableMetric
from evodb.settings import Named, Problem, parse_named
from evodb.tables.dataset import Columns, Dataset, from_arrays_like

TABLE_KEYS = tuple(
    f"problem.{key}" for key in ("data", "target", "features", "ignore", "classify", "test")
)


@dataclass
class Table:
    train: Dataset
    test: Dataset | None

    def digest(self) -> str:
        digest = xxh3_128(repr(self.train.columns.names).encode())
        for array in (self.train.inputs, self.train.target):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def is_own(fitness: Named | None) -> bool:
    """Whether a metric is the user's code."""
    return isinstance(fitness, str) and (fitness == IN_PYTHON or ":" in fitness)


def parse_metric(fitness: Named, request: Request) -> TableMetric:
    if not is_own(fitness):
        return parse_named(fitness, METRICS, "problem.fitness")
    metric = request.code("problem.fitness")
    if not isinstance(metric, Metric) or metric.direction not in ("minimize", "maximize"):
        raise EvodbError('a metric of your own is an evodb.Metric(function, "minimize")')
    return OwnMetric(metric)


def has_classes(fitness: Any, classify: bool) -> bool:
    """Whether the target is two classes, as the user says or as the metric implies."""
    named = isinstance(fitness, str | dict) and not is_own(fitness)
    return classify or (named and parse_named(fitness, METRICS, "problem.fitness").classes)


def load_table(problem: Problem, request: Request) -> Table:
    from evodb.tables import prepare  # its readers are slow to import

    source = request.objects.get("problem.data", problem.data)
    if isinstance(source, Dataset):
        train = source
    elif problem.target is None:
        raise EvodbError("problem.target is missing: which column is to be predicted?")
    else:
        classify = has_classes(problem.fitness, problem.classify)
        options = {"features": problem.features, "ignore": problem.ignore}
        train = prepare.load(source, problem.target, classify=classify, **options)
    if isinstance(problem.test, float):
        return _split(train, problem.test)
    held_out = request.objects.get("problem.test", problem.test)
    if isinstance(held_out, tuple):
        return Table(train, _arrays_like(held_out, train.columns))
    return Table(train, None if held_out is None else prepare.load_like(held_out, train.columns))


def _arrays_like(arrays: tuple[Any, ...], columns: Columns) -> Dataset:
    if len(arrays) != 2:
        raise EvodbError("test rows given as arrays are a pair: (inputs, target)")
    inputs, target = arrays
    labels = {str(label): label for label in getattr(inputs, "columns", ())}
    if labels.keys() >= set(columns.names):  # a DataFrame's columns may be in another order
        inputs = inputs[[labels[name] for name in columns.names]]
    return from_arrays_like(inputs, target, columns)


def _split(dataset: Dataset, share: float) -> Table:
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
    return Table(train, Dataset(dataset.inputs[held], target[held], dataset.columns))
