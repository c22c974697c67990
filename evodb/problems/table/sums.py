"""An intercept, plus each term times its weight."""

from collections.abc import Iterator

import numpy as np

from evodb.arrays import Flags, Floats, Ints
from evodb.gep import opcodes as op
from evodb.gep.graph import Graph
from evodb.problems.table.cases import Cases
from evodb.problems.table.forms import GROWTH, Fits, Form
from evodb.problems.table.least_absolute import reweigh
from evodb.problems.table.least_squares import covariances
from evodb.problems.table.logistic import refit
from evodb.problems.table.metrics import BalancedLogLoss, SquaredError, TableMetric, class_shares
from evodb.problems.table.terms import Terms, ranges
from evodb.problems.table.units import Units
from evodb.settings import Settings

PREDICTIONS = 1_000_000  # at most in memory at once
_MOST_PRECISION = 10.0  # of the normal prior on each standardised logistic weight
_WILD = 100  # a term whose range may be this many times the target's counts as having a pole


class Sum(Form):
    """The weights lower the squared error, or else the `absolute` one, or the log loss."""

    def __init__(
        self,
        cases: Cases,
        graph: Graph,
        settings: Settings,
        metric: TableMetric,
        units: Units | None,
        row_weights: Floats,
        absolute: bool,
    ) -> None:
        super().__init__(cases, graph, settings, metric, units)
        self.row_weights, self.absolute = row_weights, absolute
        self.refits = absolute or isinstance(metric, BalancedLogLoss)
        # The more inputs there are to choose from, the more a fit flatters them.
        self.ridge = min(max(cases.input_count / 6, 1), _MOST_PRECISION) / len(cases.target)

    def fit(self, terms: Terms) -> Fits:
        cases = self.cases
        if self.units and self.units.plain:
            terms = terms[np.arange(len(terms))]
            terms.barred |= ~self.units.suit_target(terms.dimensions)
        columns = np.column_stack((terms.roots, cases.target_nodes(self.graph, len(terms))))
        covariance, means = covariances(cases, self.graph, columns)
        snaps = self.problem.snap and not self.refits
        whole = np.zeros(terms.roots.shape, bool) if snaps else None
        fits, errors = self._regressed(terms, (covariance, means), self._risky(terms), whole)
        weights, slopes = fits.weights, fits.weights[:, 1:]
        used = slopes != 0
        fits.poles = self._has_pole(terms, slopes)
        variances, term_means = covariance.diagonal(axis1=1, axis2=2)[:, :-1], means[:, :-1]
        if self.refits:
            self._refit(terms.roots, means, np.sqrt(variances), weights)
        elif snaps:  # terms that cancel each other need more digits
            largest = (slopes**2 * variances).max(axis=1, where=used, initial=0)
            fits.sizes += np.nan_to_num(np.log10(largest / cases.variance) // 1).clip(0, 30)
        # An error far below the sums that it is the difference of has lost its digits.
        contributions = slopes * (slopes * (variances + 1e-8 * term_means**2))
        doubtful = errors <= 1e-6 * contributions.sum(axis=1, where=used)
        if doubtful.any():
            errors[doubtful] = np.nan
            # An exact law should read 2*x, not 1.9999999999999996*x + 3e-16.
            scale = np.column_stack((np.ones(len(terms)), np.sqrt(variances + term_means**2)))
            rounded = weights.round(4)
            same = np.abs(rounded - weights) * scale < 1e-11 * cases.variance**0.5
            fits.weights = np.where(same & doubtful[:, None], rounded + 0.0, weights)
        if isinstance(self.metric, SquaredError):
            fits.fitness = self.metric.of_mse(errors, cases.variance)
        return fits

    def _risky(self, terms: Terms) -> Flags:
        """Whether each term may be undefined, or far larger, in the data or just outside it."""
        (low, high), (far_low, far_high) = ranges(terms.inside), ranges(terms.outside)
        explodes = far_high - far_low > GROWTH * (high - low)
        return np.asarray(terms.unsafe_nearby | explodes)

    def _has_pole(self, terms: Terms, slopes: Floats, span: float | None = None) -> Flags:
        low, high = ranges(terms.inside)
        span = span or self.cases.highs[-1] - self.cases.lows[-1]
        wild = np.abs(slopes) * (high - low) > _WILD * span
        return np.asarray(((slopes != 0) & (wild | terms.unsafe)).any(axis=1))

    def _refit(self, roots: Ints, means: Floats, spreads: Floats, weights: Floats) -> None:
        cases = self.cases
        for rows, values, places in self._values(roots, weights[:, 1:] != 0):
            fitted = (values, places, means[rows], spreads[rows], cases.target)
            if self.absolute:
                # A row's weight multiplies its error here, and not the square of that.
                reweigh(*fitted, cases.scales * np.sqrt(self.row_weights), weights[rows])
            else:
                shares = class_shares(cases.target, self.row_weights)
                refit(*fitted, shares, self.ridge, weights[rows])

    def _values(self, roots: Ints, used: Flags) -> Iterator[tuple[slice, Floats, Ints]]:
        """For some formulas at a time: their distinct terms' values, and which each term has."""
        batch = max(1, PREDICTIONS // (len(self.cases.target) * roots.shape[1]))
        for start in range(0, len(roots), batch):
            rows = slice(start, start + batch)
            # Terms that are not used all point to one node, so that they are not computed.
            wanted = np.where(used[rows], roots[rows], roots[start, 0])
            distinct, places = np.unique(wanted, return_inverse=True)
            yield rows, self.cases.interpreter.values(self.graph, distinct), places

    def outputs(self, roots: Ints, weights: Floats) -> Ints:
        graph = self.graph
        constants = graph.constants(weights[:, : roots.shape[1] + 1].copy())
        scaled = graph.add(op.MULTIPLY, constants[:, 1:], roots)
        return self._added(constants[:, 0], scaled, weights[:, 1:])
