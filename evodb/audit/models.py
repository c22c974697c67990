"""A stored formula as a model of its table."""

import logging
from functools import cached_property, partial
from typing import Any

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.audit.chances import Calibration
from evodb.audit.individuals import Individual
from evodb.errors import EvodbError, require
from evodb.floats import as_floats
from evodb.gep.expression import Variable, evaluate, nodes
from evodb.gep.formula import Formula
from evodb.gep.weights import class_scores
from evodb.problems.table.metrics import METRICS, BalancedLogLoss, TableMetric, predicted_classes
from evodb.settings import parse_named, split_named
from evodb.store.reader import Reader
from evodb.tables.dataset import Columns, Dataset, fill_missing
lazy from evodb.tables.prepare import inputs_like


def rule_lines(
    formula: Formula, columns: Columns, threshold: float, digits: int | None, at_least: str
) -> list[str]:
    """How the target follows from a formula, in words. `at_least` is the sign to compare with."""
    target, labels = columns.target, columns.labels
    if not labels:
        return [f"{target} = {formula.text(digits)}"]
    if not (scores := class_scores(formula.expression)):
        return [f"{target} is {labels[1]} where {formula.text(digits)} {at_least} {threshold:g}"]
    digits = digits and formula.digits(digits)
    lines = [f"{target} is the class with the highest score:"]
    for label, score in zip(labels, scores, strict=True):
        lines.append(f"  {label}: {Formula(score, formula.names).text(digits)}")
    return lines


def _warn_of_undefined(outputs: Floats) -> None:
    if undefined := np.count_nonzero(~np.isfinite(outputs)):
        logging.getLogger("evodb").warning(
            "The formula is not finite in %d of %d rows.", undefined, len(outputs)
        )


class Model:
    """An individual's simplified formula, with the columns and labels of its training table."""

    def __init__(self, reader: Reader, individual: Individual) -> None:
        # A fork may score a survivor again, and fit its weights to another table or metric.
        rules = reader.rules(max(individual.generation, individual.scored_in))
        if individual.formula is None or rules.recipe is None:
            raise EvodbError(f"run {reader.record.name!r} did not fit a table")
        self.formula, self.columns = individual.formula, rules.recipe
        self.problem = rules.ranking.settings.problem
        self._table = partial(reader.dataset, generation=rules.generation)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what was worked out from the table, and not the table."""
        if self.columns.labels and "_table" in vars(self):
            _ = self.calibration
        return {name: value for name, value in vars(self).items() if name != "_table"}

    def table(self, part: str) -> Dataset | None:
        """The "train" or "test" rows of the table that the formula was scored on."""
        return self._table(part)

    @property
    def metric(self) -> TableMetric | None:
        """The run's, unless it is the user's code."""
        fitness = self.problem.fitness or ""
        is_known = split_named(fitness)[0] in METRICS
        return parse_named(fitness, METRICS, "problem.fitness") if is_known else None

    @property
    def is_relative(self) -> bool:
        """Whether the noise was taken to be multiplicative."""
        return bool(self.metric and self.metric.is_relative)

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
        For classes they are the user's own labels."""
        outputs = self.outputs(self.inputs(data))
        _warn_of_undefined(outputs)
        if not self.columns.labels:
            return outputs
        return np.array(self.columns.labels)[self.classes(outputs)]

    def classes(self, outputs: Floats) -> Ints:
        """The place among the labels that each output stands for."""
        has_two = len(self.columns.labels or ()) == 2
        return np.asarray(outputs >= self.problem.threshold if has_two else outputs, np.int64)

    def parts(self, inputs: Floats) -> Floats:
        """A row of outputs or, for three classes or more, a row of scores for each class."""
        parts = class_scores(self.formula.expression) or (self.formula.expression,)
        return np.array([evaluate(part, list(inputs.T)) for part in parts])

    def class_scores(self, inputs: Floats) -> Floats:
        """A column for each label. The highest in a row is the one that is predicted."""
        parts = self.parts(inputs)
        if len(parts) > 1:
            return parts.T
        return np.column_stack((np.zeros(len(inputs)), parts[0] - self.problem.threshold))

    @cached_property
    def calibration(self) -> Calibration:
        require(self.columns.labels, "probabilities are for a run that classifies")
        require("_table" in vars(self), "this model was saved without probabilities; fit it again")
        table = self.table("train")
        assert table
        # Log odds are never made surer, since the rows that they were fitted to flatter them.
        steepest = 1.0 if isinstance(self.metric, BalancedLogLoss) else 20.0
        return Calibration.fitted(
            self.class_scores(table.inputs), table.target, table.shares, steepest
        )

    def probabilities(self, data: Any) -> Floats:
        """A row for each of the data's, and a column for each of `columns.labels`."""
        calibration, scores = self.calibration, self.class_scores(self.inputs(data))
        _warn_of_undefined(scores.sum(axis=1))
        return calibration(scores)

    def likeliest(self, probabilities: Floats) -> Array:
        """The label with the highest probability in each row. `predict` may name a rarer one,
        since the formula takes all classes to be equally common."""
        return np.asarray(np.array(self.columns.labels)[probabilities.argmax(axis=1)])

    def python(self) -> str:
        """The source of a stand-alone module whose `predict` agrees with this one."""
        return self.formula.python(self.columns.labels, self.problem.threshold, self.columns.fills)

    def scores(
        self, inputs: Floats, target: Floats, weights: Floats | None = None
    ) -> dict[str, float]:
        """The run's metric, unless it is the user's code, and R² or balanced accuracy."""
        return self.scores_of(
            self.parts(inputs), Dataset(inputs, target, self.columns, [], weights)
        )

    def scores_of(self, parts: Floats, table: Dataset) -> dict[str, float]:
        """The same for any outputs, which are laid out as by `parts`."""
        outputs = parts if len(parts) == 1 else np.where(np.isnan(parts), -np.inf, parts)[None]
        usual = METRICS["balanced_accuracy" if self.columns.labels else "r2"]()
        scores = {}
        for metric in [self.metric, usual] if self.metric else [usual]:
            predictions = outputs
            if self.columns.labels and metric.labels:
                predictions = predicted_classes(outputs, self.problem.threshold)
            with np.errstate(all="ignore"):
                scores[metric.name] = float(
                    metric.score(predictions, table.target, table.shares)[0]
                )
        return scores
