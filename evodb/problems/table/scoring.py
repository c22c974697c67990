"""Scoring chromosomes on a table."""

import numpy as np

from evodb.arrays import Array, Flags, Floats, Ints
from evodb.events import FITNESS, POLE, SIZE
from evodb.gep import opcodes as op
from evodb.gep.chromosome import GEP
from evodb.gep.graph import Graph
from evodb.gep.intervals import HIGH, LOW, NODES, UNSAFE, survey
from evodb.problems.table.cases import Cases
from evodb.problems.table.least_absolute import reweigh
from evodb.problems.table.least_squares import covariances, regress
from evodb.problems.table.logistic import refit
from evodb.problems.table.metrics import (
    BalancedLogLoss,
    ByError,
    RelativeSquaredError,
    SquaredError,
    TableMetric,
    class_shares,
)
from evodb.settings import Settings

_GRAPH_NODES = 200_000  # at most in one graph
_PREDICTIONS = 1_000_000  # at most in memory at once
_WEIGHT_NODES = 3  # a weighted term adds a weight, a product and a sum to its gene
_PRECISION = 10.0  # of the normal prior on each standardised logistic weight
_GROWTH = 20  # a term whose range grows this many times within the margin is priced as a pole
_WILD = 100  # a term whose range may be this many times the target's counts as having a pole


class TableScorer:
    """A table with a metric. Scores are a pure function of the phenotype."""

    def __init__(
        self, inputs: Floats, target: Floats, gep: GEP, metric: TableMetric, settings: Settings
    ) -> None:
        self.gep, self.metric, self.settings = gep, metric, settings
        relative = self.absolute = False  # the error that weights are to lower
        problem = settings.problem
        if isinstance(metric, ByError) and problem.weights_by == "metric" and not problem.classify:
            relative, self.absolute = metric.relative, not isinstance(metric, RelativeSquaredError)
        self.cases = Cases(inputs, target, metric.balanced, relative, settings.evaluation.workers)
        self.wide_box = self.cases.widened(settings.evolution.pole_margin)
        self.graph = Graph(gep)
        self.scaling = settings.problem.scaling
        self.additive = self.scaling and gep.link.name == "+"
        self.terms = gep.genes if self.additive else 1
        weights = self.terms + 1 if self.scaling else 0
        self.width = FITNESS + 1 + weights
        nodes = gep.genes * gep.layout.dc_start + (self.terms + 2) ** 2 // 2
        self.batch = max(1, _GRAPH_NODES // nodes)

    def close(self) -> None:
        self.cases.interpreter.close()

    def term_nodes(self, genomes: Array) -> Ints:
        """What gets a weight of its own: each gene if they are added, or else the whole."""
        genes = self.graph.genes(genomes)
        return genes if self.additive else self.graph.linked(genes)[:, None]

    def score(self, genomes: Array) -> Floats:
        scores = np.zeros((len(genomes), self.width))
        with np.errstate(all="ignore"):
            for start in range(0, len(genomes), self.batch):
                rows = slice(start, start + self.batch)
                self._score(genomes[rows], scores[rows])
        return scores

    def _score(self, genomes: Array, scores: Floats) -> None:
        graph, cases = self.graph, self.cases
        graph.clear()
        terms = self.term_nodes(genomes)
        surveyed = survey(graph.nodes[: graph.count], cases.lows, cases.highs)[terms]
        if self.scaling:
            errors = self._fit(terms, surveyed, scores)
        else:
            errors = np.full(len(terms), np.nan)
            scores[:, SIZE], scores[:, POLE] = surveyed[:, 0, NODES], surveyed[:, 0, UNSAFE]
        weights = scores[:, FITNESS + 1 :]
        if not isinstance(self.metric, SquaredError):
            scores[:, FITNESS] = self._measure(self._outputs(terms, weights))
            return
        unknown = np.isnan(errors)
        if unknown.any():
            outputs = self._outputs(terms[unknown], weights[unknown])
            residuals = graph.add(op.SUBTRACT, outputs, cases.target_nodes(graph, len(outputs)))
            squares = graph.add(op.DOT, residuals, residuals)
            errors[unknown], _ = cases.interpreter.sums(graph, squares)
        scores[:, FITNESS] = self.metric.of_mse(errors, cases.variance)

    def _fit(self, terms: Ints, surveyed: Floats, scores: Floats) -> Floats:
        """Fill in weights and sizes. Returns the squared errors; NaN where sums lost digits."""
        cases, evolution = self.cases, self.settings.evolution
        explodes = self._explodes(terms, surveyed)  # before the sums' nodes join the graph
        columns = np.column_stack((terms, cases.target_nodes(self.graph, len(terms))))
        covariance, means = covariances(cases, self.graph, columns)
        sizes, unsafe = surveyed[:, :, NODES] + _WEIGHT_NODES, surveyed[:, :, UNSAFE] > 0
        prices = np.expm1(sizes * (evolution.size_pressure + 1e-9))
        prices += np.where(unsafe | explodes, evolution.pole_penalty, 0.0)
        weights, errors = regress(covariance, means, prices)
        slopes = weights[:, 1:]
        used = slopes != 0
        reach = np.abs(slopes) * (surveyed[:, :, HIGH] - surveyed[:, :, LOW])
        wild = reach > _WILD * (cases.highs[-1] - cases.lows[-1])
        scores[:, SIZE] = sizes.sum(axis=1, where=used) + 1
        scores[:, POLE] = (used & (wild | unsafe)).any(axis=1)
        variances, term_means = covariance.diagonal(axis1=1, axis2=2)[:, :-1], means[:, :-1]
        if self.absolute or isinstance(self.metric, BalancedLogLoss):
            self._refit(terms, means, np.sqrt(variances), weights)
        # An error far below the sums that it is the difference of has lost its digits.
        contributions = slopes * (slopes * (variances + 1e-8 * term_means**2))
        doubtful = errors <= 1e-6 * contributions.sum(axis=1, where=used)
        if doubtful.any():
            errors[doubtful] = np.nan
            # An exact law should read 2*x, not 1.9999999999999996*x + 3e-16.
            scale = np.column_stack((np.ones(len(terms)), np.sqrt(variances + term_means**2)))
            rounded = weights.round(4)
            same = np.abs(rounded - weights) * scale < 1e-11 * cases.variance**0.5
            weights = np.where(same & doubtful[:, None], rounded, weights)
        scores[:, FITNESS + 1 :] = weights
        return errors

    def _explodes(self, terms: Ints, inside: Floats) -> Flags:
        """Whether each term may be undefined, or far larger, just outside the data."""
        evolution = self.settings.evolution
        if not (evolution.pole_margin and evolution.pole_penalty):
            return np.zeros(terms.shape, bool)
        outside = survey(self.graph.nodes[: self.graph.count], *self.wide_box)[terms]
        near, far = (each[:, :, HIGH] - each[:, :, LOW] for each in (inside, outside))
        return np.asarray((outside[:, :, UNSAFE] > 0) | (far > _GROWTH * near))

    def _refit(self, terms: Ints, means: Floats, spreads: Floats, weights: Floats) -> None:
        target = self.cases.target
        batch = max(1, _PREDICTIONS // (len(target) * self.terms))
        for start in range(0, len(terms), batch):
            rows = slice(start, start + batch)
            # Terms of weight 0 all point to one node, so that they are not computed.
            used = np.where(weights[rows, 1:] != 0, terms[rows], terms[start, 0])
            distinct, places = np.unique(used, return_inverse=True)
            values = self.cases.interpreter.values(self.graph, distinct)
            fitted = (values, places, means[rows], spreads[rows], target)
            if self.absolute:
                reweigh(*fitted, self.cases.scales, weights[rows])
            else:
                refit(*fitted, class_shares(target), _PRECISION / len(target), weights[rows])

    def _outputs(self, terms: Ints, weights: Floats) -> Ints:
        """The node of each whole formula, as `GEP.expression` builds it."""
        if not self.scaling:
            return terms[:, 0]
        constants = self.graph.constants(weights.copy())
        scaled = self.graph.add(op.MULTIPLY, constants[:, 1:], terms)
        total = constants[:, 0]
        for term, weight in zip(scaled.T, weights.T[1:], strict=True):
            total = np.where(weight != 0, self.graph.add(op.ADD, total, term), total)
        return total

    def _measure(self, outputs: Ints) -> Floats:
        problem, target = self.settings.problem, self.cases.target
        fitness, batch = np.full(len(outputs), np.nan), max(1, _PREDICTIONS // len(target))
        for start in range(0, len(outputs), batch):
            predictions = self.cases.interpreter.values(self.graph, outputs[start : start + batch])
            viable = np.isfinite(predictions).all(axis=1)
            predictions = predictions if viable.all() else predictions[viable]
            if problem.classify and self.metric.labels:
                predictions = (predictions >= problem.threshold).astype(float)
            fitness[start : start + batch][viable] = self.metric.score(predictions, target)
        return fitness
