"""A stored formula as a model of its table."""

import logging
from typing import Any

import numpy as np

from evodb.arrays import Array, Floats
from evodb.audit.individuals import Individual
from evodb.errors import EvodbError
from evodb.floats import as_floats
from evodb.gep.expression import Variable, evaluate, nodes
from evodb.problems.table.metrics import METRICS
from evodb.settings import parse_named
from evodb.store.reader import Reader
from evodb.tables.dataset import fill_missing


class Model:
    """An individual's simplified formula, with the columns and labels of its training table."""

    def __init__(self, reader: Reader, individual: Individual) -> None:
        rules = reader.rules(
            None if individual.id == reader.record.best_id else individual.generation
        )
        if individual.formula is None or rules.recipe is None:
            raise EvodbError(f"run {reader.record.name!r} did not fit a table")
        self.formula, self.columns = individual.formula, rules.recipe
        self.problem = rules.ranking.settings.problem

    def outputs(self, inputs: Floats) -> Floats:
        """The formula's value in each row of a numeric matrix."""
        return evaluate(self.formula.expression, list(inputs.T))

    def inputs(self, data: Any) -> Floats:
        """A file, DataFrame or matrix as the formula's inputs, with its missing cells filled."""
        expression = self.formula.expression
        used = {node.index for node in nodes(expression) if isinstance(node, Variable)}
        if isinstance(data, np.ndarray | list | tuple):
            inputs, notes = fill_missing(self._matrix(data), self.columns, used)
        else:
            from evodb.tables.prepare import inputs_like  # its readers are slow to import

            inputs, notes = inputs_like(data, self.columns, used)
        for note in notes:
            logging.getLogger("evodb").info("%s", note)
        return inputs

    def _matrix(self, data: Any) -> Floats:
        matrix, width = as_floats(data, "the inputs"), len(self.columns.inputs)
        if matrix.ndim == 1 and width == 1:
            return matrix[:, None]
        if matrix.ndim != 2 or matrix.shape[1] != width:
            raise EvodbError(f"the model takes rows of {width} inputs, not {matrix.shape}")
        return matrix

    def predict(self, data: Any) -> Array:
        """Predictions for a file or DataFrame, whose columns are matched by name, or a matrix.
        For two classes they are the user's own labels."""
        outputs = self.outputs(self.inputs(data))
        if undefined := np.count_nonzero(~np.isfinite(outputs)):
            logging.getLogger("evodb").warning(
                "The formula is not finite in %d of %d rows.", undefined, len(outputs)
            )
        if not self.columns.labels:
            return outputs
        return np.array(self.columns.labels)[np.where(outputs >= self.problem.threshold, 1, 0)]

    def python(self) -> str:
        """The source of a stand-alone module whose `predict` agrees with this one."""
        return self.formula.python(self.columns.labels, self.problem.threshold, self.columns.fills)

    def scores(self, inputs: Floats, target: Floats) -> dict[str, float]:
        """The run's metric, unless it is the user's code, and R² or balanced accuracy."""
        outputs, fitness = self.outputs(inputs)[None], self.problem.fitness
        metrics = [METRICS["balanced_accuracy" if self.columns.labels else "r2"]()]
        name = fitness["name"] if isinstance(fitness, dict) else fitness
        if fitness and name in METRICS:
            metrics.insert(0, parse_named(fitness, METRICS, "problem.fitness"))
        classes = (outputs >= self.problem.threshold).astype(float)
        scores = {}
        for metric in metrics:
            predictions = classes if self.columns.labels and metric.labels else outputs
            with np.errstate(all="ignore"):
                scores[metric.name] = float(metric.score(predictions, target)[0])
        return scores
