"""A stored formula as a model of its table."""

import logging
from typing import Any

import numpy as np

from evodb.arrays import Array, Floats
from evodb.audit.individuals import Individual
from evodb.errors import EvodbError
from evodb.gep.expression import Variable, evaluate, nodes
from evodb.problems.table.metrics import METRICS
from evodb.settings import parse_named
from evodb.store.reader import Reader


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

    def decided(self, outputs: Floats) -> Array:
        """Outputs as predictions: for two classes, the user's own labels."""
        labels = self.columns.labels
        return np.array(labels)[(outputs >= self.problem.threshold) * 1] if labels else outputs

    def predict(self, data: Any) -> Array:
        """Predictions for a file or DataFrame, whose columns are matched by name, or a matrix."""
        log, names = logging.getLogger("evodb"), self.columns.names
        if isinstance(data, np.ndarray | list):
            inputs = np.asarray(data, float)
            inputs = inputs[:, None] if inputs.ndim == 1 == len(names) else inputs
            if inputs.ndim != 2 or inputs.shape[1] != len(names):
                raise EvodbError(f"the model takes rows of {len(names)} inputs, not {inputs.shape}")
        else:
            from evodb.tables.prepare import inputs_like  # its readers are slow to import

            used = {
                node.index for node in nodes(self.formula.expression) if isinstance(node, Variable)
            }
            inputs, notes = inputs_like(data, self.columns, used)
            for note in notes:
                log.info("%s", note)
        outputs = self.outputs(inputs)
        if undefined := int((~np.isfinite(outputs)).sum()):
            log.warning("The formula is not finite in %d of %d rows.", undefined, len(outputs))
        return self.decided(outputs)

    def python(self) -> str:
        """The source of a stand-alone module whose `predict` agrees with this one."""
        return self.formula.python(self.columns.labels, self.problem.threshold)

    def scores(self, inputs: Floats, target: Floats) -> dict[str, float]:
        """The run's metric, unless it is the user's code, and R² or balanced accuracy."""
        outputs, fitness = self.outputs(inputs)[None], self.problem.fitness
        name = fitness["name"] if isinstance(fitness, dict) else fitness
        named = [fitness] * (name in METRICS) + [
            "balanced_accuracy" if self.columns.labels else "r2"
        ]
        found = {}
        for metric in (parse_named(each or "", METRICS, "problem.fitness") for each in named):
            decided = self.columns.labels and metric.labels
            given = (outputs >= self.problem.threshold).astype(float) if decided else outputs
            with np.errstate(all="ignore"):
                found[metric.name] = float(metric.score(given, target)[0])
        return found
