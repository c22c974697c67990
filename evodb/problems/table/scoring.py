"""Scoring chromosomes on a table."""

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.events import FITNESS, POLE, SIZE, VIOLATION
from evodb.gep import opcodes as op
from evodb.gep.chromosome import GEP
from evodb.gep.graph import Graph
from evodb.operators.ranking import Ranking
from evodb.problems.table.cases import Cases
from evodb.problems.table.classes import Classes
from evodb.problems.table.forms import LEAST_DIGITS, Fits, Form
from evodb.problems.table.metrics import SquaredError, TableMetric, predicted_classes
from evodb.problems.table.products import Product, product_cases
from evodb.problems.table.sums import PREDICTIONS, Sum
from evodb.problems.table.terms import Surveyor, Terms
from evodb.problems.table.units import Units
from evodb.tables.dataset import Dataset

_GRAPH_NODES = 200_000  # at most in one graph


class Unweighted(Form):
    """The chromosome just as it is written."""

    def fit(self, terms: Terms) -> Fits:
        nodes, count = terms.nodes[:, 0], len(terms)
        sizes, unknown = nodes + LEAST_DIGITS * terms.measured[:, 0], np.full(count, np.nan)
        weights, barred = np.empty((count, 0)), terms.barred[:, 0]
        if self.units and self.units.plain:
            barred = barred | ~self.units.suit_target(terms.dimensions[:, 0])
        return Fits(weights, nodes, sizes, terms.unsafe[:, 0], unknown, barred)

    def outputs(self, roots: Ints, weights: Floats) -> Ints:
        return roots[:, 0]


class TableScorer:
    """A table with a metric. Scores are a pure function of the phenotype.

    A chromosome is fitted in each of the `forms`, and takes the one that ranks best.
    """

    def __init__(
        self, table: Dataset, gep: GEP, metric: TableMetric, ranking: Ranking, units: Units | None
    ) -> None:
        settings, problem = ranking.settings, ranking.settings.problem
        self.gep, self.metric, self.ranking, self.settings = gep, metric, ranking, settings
        self.graph, self.scaling = Graph(gep), problem.scaling
        self.additive = self.scaling and gep.link.name == "+"
        self.terms = gep.genes if self.additive else 1
        self.classes = len(table.columns.labels or ())

        follows_metric = problem.weights_by == "metric" and not problem.classify
        relative = follows_metric and metric.is_relative
        absolute = follows_metric and metric.is_absolute
        row_scales = None if table.weights is None else np.sqrt(table.weights)
        scales, workers = row_scales, settings.evaluation.workers
        if relative:
            sizes = np.abs(table.target)
            scales = sizes.min() / sizes * (1.0 if row_scales is None else row_scales)
        self.cases = Cases(table.inputs, table.target, scales, metric.balanced, workers)
        self.row_weights = table.shares[self.cases.order]
        self.surveyor = Surveyor(gep, self.cases, settings, units)

        self.forms: list[Form] = [Unweighted(self.cases, self.graph, settings, metric, units)]
        self.width = FITNESS + 1
        if self.scaling:
            kind = Classes if self.classes > 2 else Sum
            total = kind(
                self.cases, self.graph, settings, metric, units, self.row_weights, absolute
            )
            self.forms = [total]
            self.width += (self.terms + 1) * (self.classes + 1 if self.classes > 2 else 1)
        if problem.products and self.additive and not self.classes and table.target.any():
            logarithms = product_cases(table.inputs, table.target, row_scales, relative, workers)
            self.forms.append(Product(logarithms, self.graph, settings, metric, units))
            self.width += 1
        regressors = self.terms + max(2, self.classes)
        nodes = gep.genes * gep.layout.dc_start + len(self.forms) * regressors**2 // 2
        self.batch = max(1, _GRAPH_NODES // nodes)
        self._ahead: tuple[Array, Floats] | None = None  # sorted fingerprints, and their scores

    def close(self) -> None:
        for form in self.forms:
            form.cases.interpreter.close()

    def form_of(self, scores: Floats) -> Form:
        """The one in which a chromosome got this row of scores."""
        return self.forms[int(len(self.forms) > 1 and scores[-1] == 1)]

    def term_nodes(self, genomes: Array) -> Ints:
        """What gets a weight of its own: each gene if they are added, or else the whole."""
        genes = self.graph.genes(genomes)
        return genes if self.additive else self.graph.linked(genes)[:, None]

    def score_ahead(self, genomes: Array) -> Floats:
        """Score a brood that is not yet born, and keep the scores for when it is."""
        scores, keys = self.score_brood(genomes), self.gep.fingerprints(genomes)
        order = keys.argsort()
        self._ahead = keys[order], scores[order]
        return scores

    def score_brood(self, genomes: Array) -> Floats:
        """As `score`, but without doing again what `score_ahead` last did."""
        if self._ahead is None:
            return self.score(genomes)
        (known, scores), keys = self._ahead, self.gep.fingerprints(genomes)
        places = known.searchsorted(keys).clip(max=len(known) - 1)
        scores, is_new = scores[places], known[places] != keys
        scores[is_new] = self.score(genomes[is_new])
        return np.asarray(scores)

    def score(self, genomes: Array) -> Floats:
        with np.errstate(all="ignore"):
            starts = range(0, len(genomes), self.batch)
            parts = [self._score(genomes[start : start + self.batch]) for start in starts]
        return np.concatenate(parts) if parts else np.empty((0, self.width))

    def _score(self, genomes: Array) -> Floats:
        self.graph.clear()
        terms = self.surveyor.terms(self.graph, self.term_nodes(genomes))
        best, *others = (self._scores_in(form, terms) for form in self.forms)
        for scores in others:
            is_better = self.ranking.losses(scores) < self.ranking.losses(best)
            is_better &= scores[:, VIOLATION] <= best[:, VIOLATION]
            best[is_better] = scores[is_better]
        return best

    def _scores_in(self, form: Form, terms: Terms) -> Floats:
        fits, scores = form.fit(terms), np.zeros((len(terms), self.width))
        unknown = np.isnan(fits.fitness) & ~fits.barred
        if unknown.any():
            outputs = form.outputs(terms.roots[unknown], fits.weights[unknown])
            fits.fitness[unknown] = self._measure(outputs)
        scores[:, FITNESS] = np.where(fits.barred, np.nan, fits.fitness)
        scores[:, SIZE], scores[:, POLE] = fits.sizes, fits.poles
        scores[:, FITNESS + 1 : FITNESS + 1 + fits.weights.shape[1]] = fits.weights
        if limit := self.settings.problem.max_nodes:
            scores[:, VIOLATION] = np.maximum(fits.nodes - limit, 0)
        return scores

    def _measure(self, outputs: Ints) -> Floats:
        """The metric of each node or, for three classes or more, of each row of nodes."""
        graph, cases, metric = self.graph, self.cases, self.metric
        if isinstance(metric, SquaredError):
            residuals = graph.add(op.SUBTRACT, outputs, cases.target_nodes(graph, len(outputs)))
            return metric.of_mse(cases.mean_products(graph, residuals, residuals), cases.variance)
        # Many children differ only in genes that do not count, and so have the same node.
        outputs, places = np.unique(outputs, axis=0, return_inverse=True)
        problem, target = self.settings.problem, cases.target
        fitness = np.full(len(outputs), np.nan)
        batch = max(1, PREDICTIONS // (len(target) * outputs[0].size))
        for start in range(0, len(outputs), batch):
            part = outputs[start : start + batch]
            predictions = cases.interpreter.values(graph, part.ravel())
            viable = np.isfinite(predictions).reshape(len(part), -1).all(axis=1)
            predictions = predictions.reshape(*part.shape, -1)
            predictions = predictions if viable.all() else predictions[viable]
            if problem.classify and metric.labels:
                predictions = predicted_classes(predictions, problem.threshold)
            scores = metric.score(predictions, target, self.row_weights)
            fitness[start : start + batch][viable] = scores
        return np.asarray(fitness[places.ravel()])
