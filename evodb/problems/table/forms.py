"""The seam between a chromosome's terms and the formula that weights make of them."""

from dataclasses import dataclass

import numpy as np

from evodb.arrays import Flags, Floats, Ints
from evodb.gep import opcodes as op
from evodb.gep.graph import Graph
from evodb.problems.table.cases import Cases
from evodb.problems.table.least_squares import regress
from evodb.problems.table.metrics import TableMetric
from evodb.problems.table.snapping import Snapping, snap
from evodb.problems.table.terms import Terms
from evodb.problems.table.units import Units
from evodb.settings import Settings

GROWTH = 20  # a term that grows this many times within the margin is priced as a pole
LEAST_DIGITS, _MOST_DIGITS = 2, 8  # what a constant that is not simple adds to a formula's size
WEIGHT_NODES = 3  # a term adds at most a weight, an operation on it, and a link to the others


@dataclass
class Fits:
    """A row for each formula."""

    weights: Floats  # as `gep.weights` lays them out
    nodes: Floats
    sizes: Floats  # the nodes, and what the digits of constants add
    poles: Flags
    fitness: Floats  # NaN where it takes the formula's outputs to know it
    barred: Flags  # whether it breaks a rule, or cannot be computed


class Form:
    """A way of combining terms. Its `cases` have the target that the weights are regressed on."""

    is_product = False

    def __init__(
        self,
        cases: Cases,
        graph: Graph,
        settings: Settings,
        metric: TableMetric,
        units: Units | None,
    ) -> None:
        self.cases, self.graph, self.metric, self.units = cases, graph, metric, units
        self.problem, self.evolution = settings.problem, settings.evolution

    def regressors(self, roots: Ints) -> Ints:
        """The nodes on which the target is regressed, for these terms."""
        return roots

    def fit(self, terms: Terms) -> Fits:
        raise NotImplementedError

    def outputs(self, roots: Ints, weights: Floats) -> Ints:
        """The node of each whole formula, as `GEP.expression` builds it."""
        raise NotImplementedError

    def _added(self, total: Ints, scaled: Ints, weights: Floats) -> Ints:
        """The node of each `total` plus those of its `scaled` terms whose weight is not 0."""
        for term, weight in zip(scaled.T, weights.T, strict=False):
            total = np.where(weight != 0, self.graph.add(op.ADD, total, term), total)
        return total

    def _regressed(
        self, terms: Terms, moments: tuple[Floats, Floats], risky: Flags, whole: Flags | None
    ) -> tuple[Fits, Floats]:
        """The terms that pay for their size, within `max_nodes`; and the mean squared errors.

        A `risky` term is priced as a pole. Unless `whole` is None, the weights are snapped.
        """
        fits, errors = self._within(np.inf, terms, moments, risky, whole)
        limit = self.problem.max_nodes
        if limit and (over := fits.nodes > limit).any():
            # Snapping may yet save the intercept's two nodes.
            for budget in (limit + 1, limit - 1):
                part = (moments[0][over], moments[1][over])
                smaller, errors[over] = self._within(
                    budget, terms[over], part, risky[over], None if whole is None else whole[over]
                )
                for name in ("weights", "nodes", "sizes"):
                    getattr(fits, name)[over] = getattr(smaller, name)
                if not (over := fits.nodes > limit).any():
                    break
        return fits, errors

    def _within(
        self,
        budget: float,
        terms: Terms,
        moments: tuple[Floats, Floats],
        risky: Flags,
        whole: Flags | None,
    ) -> tuple[Fits, Floats]:
        pressure, count = self.evolution.size_pressure + 1e-9, len(terms)
        nodes = terms.nodes + WEIGHT_NODES
        prices = np.expm1((nodes + LEAST_DIGITS * terms.measured) * pressure)
        prices += np.where(risky, self.evolution.pole_penalty, 0.0)
        prices[terms.barred] = np.inf
        weights, errors = regress(*moments, prices, nodes, float(budget))
        digits = np.zeros(count)
        if self.problem.snap:
            # The closer a fit, the more digits its constants need. A digit is worth 1.5 nodes.
            needed = np.log10(moments[0][:, -1, -1] / np.maximum(errors, 1e-300)) / 2
            digits = np.nan_to_num(1.5 * needed).clip(LEAST_DIGITS, _MOST_DIGITS).round()
        if whole is None:
            measured = np.count_nonzero(weights[:, 1:], axis=1) + 1.0
            added = 2 * measured
        else:
            pressure = pressure if self.problem.snap else 0.0
            rule = Snapping(self.is_product, pressure, len(self.cases.target))
            added, measured = snap(*moments, whole, digits, rule, weights, errors)
        used = weights[:, 1:] != 0
        total = np.maximum(((terms.nodes + 1) * used).sum(axis=1) + added - 1, 1)
        digits *= (terms.measured * used).sum(axis=1) + measured
        poles, barred = np.zeros(count, bool), np.zeros(count, bool)
        fits = Fits(weights, total, total + digits, poles, np.full(count, np.nan), barred)
        return fits, errors
