"""For three classes or more: a sum of the same terms for each, of which the highest wins."""

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.gep import opcodes as op
from evodb.problems.table.forms import Fits
from evodb.problems.table.least_squares import covariances
from evodb.problems.table.metrics import class_shares
from evodb.problems.table.multinomial import refit_classes
from evodb.problems.table.sums import Sum
from evodb.problems.table.terms import Terms


class Classes(Sum):
    """Least squares picks the terms of each class. Their weights are then multinomial logistic."""

    @property
    def count(self) -> int:
        return int(self.cases.highs[-1]) + 1

    def fit(self, terms: Terms) -> Fits:
        width, risky = terms.roots.shape[1], self._risky(terms)
        indicators = np.broadcast_to(self._indicators(), (len(terms), self.count))
        columns = np.column_stack((terms.roots, indicators))
        covariance, means = covariances(self.cases, self.graph, columns)
        spreads = np.sqrt(covariance.diagonal(axis1=1, axis2=2)[:, :width])
        sums = []
        for number in range(self.count):
            own = [*range(width), width + number]
            moments = covariance.take(own, axis=1).take(own, axis=2), means.take(own, axis=1)
            fits, _ = self._regressed(terms, moments, risky, None)
            fits.poles = self._has_pole(terms, fits.weights[:, 1:], span=1.0)
            sums.append(fits)
        weights = np.stack([each.weights for each in sums], axis=1)
        uses = np.count_nonzero(weights, axis=1).astype(float)
        uses[:, 0], target = 0, self.cases.target
        shares = class_shares(target, self.row_weights)
        for rows, values, places in self._values(terms.roots, uses[:, 1:] > 0):
            fitted = (values, places, means[rows], spreads[rows], target)
            refit_classes(*fitted, shares, self.ridge, weights[rows])
        return Fits(
            weights=np.column_stack((uses, weights.reshape(len(terms), -1))),
            nodes=np.array([each.nodes for each in sums]).max(axis=0),  # `max_nodes` is per class
            sizes=np.sum([each.sizes for each in sums], axis=0) + 1,
            poles=np.any([each.poles for each in sums], axis=0),
            fitness=np.full(len(terms), np.nan),
            barred=np.zeros(len(terms), bool),
        )

    def _indicators(self) -> Ints:
        """For each class, the node that is 1 in its rows and 0 in the others."""
        graph = self.graph
        target = self.cases.target_nodes(graph, self.count)
        distances = graph.add(op.SUBTRACT, target, graph.constants(np.arange(float(self.count))))
        return graph.add(op.NOT, graph.add(op.ABS, distances))

    def outputs(self, roots: Ints, weights: Floats) -> Ints:
        """A column for each class."""
        _, *sums = np.split(weights, self.count + 1, axis=1)
        return np.column_stack([Sum.outputs(self, roots, each) for each in sums])
