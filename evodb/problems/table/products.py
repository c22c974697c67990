"""A coefficient, times each term to the power of its weight. Its logarithm is a sum."""

import numpy as np

from evodb.arrays import Flags, Floats, Ints
from evodb.gep import opcodes as op
from evodb.problems.table.cases import Cases
from evodb.problems.table.forms import GROWTH, Fits, Form
from evodb.problems.table.least_squares import covariances
from evodb.problems.table.metrics import WRONG_SIGN, LogarithmicError
from evodb.problems.table.terms import Terms, ranges

_STEEPEST = 12  # a higher power is an exponential in disguise
_LARGEST_LOGARITHM = 600  # of any part of the product, which must not overflow
_SMALL_EXPONENT = 0.2
_FAR_SPREADS = 20  # standard deviations of a term's logarithm
_ALWAYS = 1 - 1e-12  # the mean of signs that are all 1


def product_cases(
    inputs: Floats, target: Floats, scales: Floats | None, relative: bool, threads: int
) -> Cases:
    """The last input is the target's sign, and the target is the logarithm of its size.

    An error in that is a relative one, so for a plain error each row is scaled by its target.
    """
    sizes = np.abs(target)
    if not relative:
        scales = sizes if scales is None else scales * sizes
    logarithms = np.log(np.where(sizes > 0, sizes, sizes.max()))
    return Cases(np.column_stack((inputs, np.sign(target))), logarithms, scales, False, threads)


class Product(Form):
    """A term that is ever negative gets a whole exponent."""

    is_product = True

    @property
    def is_logarithmic(self) -> bool:
        return isinstance(self.metric, LogarithmicError)

    def regressors(self, roots: Ints) -> Ints:
        if self.is_logarithmic:
            return self._logarithms(roots)
        return self.graph.add(op.PROTECTED_LOG, roots)  # a term may be 0 where the target is near 0

    def _logarithms(self, roots: Ints) -> Ints:
        return self.graph.add(op.LOG, self.graph.add(op.ABS, roots))

    def fit(self, terms: Terms) -> Fits:
        cases, graph, roots = self.cases, self.graph, terms.roots
        columns = np.column_stack((self.regressors(roots), cases.target_nodes(graph, len(terms))))
        covariance, means = covariances(cases, graph, columns)
        is_signed = self._is_signed(terms)
        fits, errors = self._regressed(terms, (covariance, means), self._risky(terms), is_signed)
        exponents = fits.weights[:, 1:]
        used, (low, high) = exponents != 0, ranges(terms.inside)
        may_vanish = (low <= 0) & (high >= 0)
        undefined = (may_vanish & (exponents < 0)) | ((low < 0) & (exponents % 1 != 0))
        fits.poles = (used & (terms.unsafe | undefined | (abs(exponents) > _STEEPEST))).any(axis=1)

        spreads = np.sqrt(covariance.diagonal(axis1=1, axis2=2)[:, :-1])
        reach = (abs(exponents) * (abs(means[:, :-1]) + 5 * spreads)).sum(axis=1, where=used)
        fits.barred = ~(reach < _LARGEST_LOGARITHM)
        # A small exponent can hide that the term itself overflows not far outside the data.
        is_damped = used & (abs(exponents) < _SMALL_EXPONENT)
        fits.barred |= (is_damped & (_FAR_SPREADS * spreads > _LARGEST_LOGARITHM)).any(axis=1)
        if self.units and self.units.plain:
            powers = exponents[:, :, None] * terms.dimensions
            fits.barred |= ~self.units.suit_target(powers.sum(axis=1, where=used[:, :, None]))

        signs = self._signs(roots, is_signed & (exponents % 2 == 1))
        target_signs = cases.column_nodes(graph, cases.input_count - 1, len(terms))
        agreement = cases.mean_products(graph, signs, target_signs)
        fits.weights[:, 0] *= np.where(agreement < 0, -1, 1)
        fits.nodes += fits.weights[:, 0] == -1
        fits.weights = np.column_stack((fits.weights, np.ones(len(terms))))
        # Under "squares" each row is scaled by its target, so the errors are not the metric's.
        if self.is_logarithmic and self.problem.weights_by == "metric":
            # An error far below the sums that it is the difference of has lost its digits.
            scale = ((exponents * spreads) ** 2).sum(axis=1, where=used) + cases.variance
            wrong = np.where(abs(agreement) < _ALWAYS, (1 - abs(agreement)) / 2, 0)
            fits.fitness = np.where(errors > 1e-6 * scale, errors + WRONG_SIGN * wrong, np.nan)
        return fits

    def _is_signed(self, terms: Terms) -> Flags:
        """Whether each term is negative in some row."""
        is_signed = np.asarray(terms.unsafe | (ranges(terms.inside)[0] < 0))
        negative = self.graph.add(op.NEGATIVE, terms.roots[is_signed])
        sums, _ = self.cases.interpreter.sums(
            self.graph, self.graph.add(op.DOT, negative, negative)
        )
        is_signed[is_signed] = sums > 0
        return is_signed

    def _risky(self, terms: Terms) -> Flags:
        """Whether each term may be undefined, or far larger or smaller, just outside the data."""
        (low, high), (far_low, far_high) = ranges(terms.inside), ranges(terms.outside)
        largest, far_largest = np.maximum(-low, high), np.maximum(-far_low, far_high)
        least, far_least = np.maximum(low, -high), np.maximum(far_low, -far_high)
        explodes = (far_largest > GROWTH * largest) | ((least > 0) & (far_least < least / GROWTH))
        return np.asarray(terms.unsafe_nearby | explodes)

    def _signs(self, roots: Ints, odd: Flags) -> Ints:
        """The node of the sign of each product of the `odd` terms."""
        graph = self.graph
        total = graph.constants(np.ones(1)).repeat(len(roots))
        for term, is_odd in zip(roots.T, odd.T, strict=True):
            if is_odd.any():
                sign = graph.add(op.SIGN, term[is_odd])
                total[is_odd] = graph.add(op.MULTIPLY, total[is_odd], sign)
        return total

    def outputs(self, roots: Ints, weights: Floats) -> Ints:
        graph, exponents = self.graph, weights[:, 1:-1]
        scaled = graph.add(op.MULTIPLY, graph.constants(exponents.copy()), self._logarithms(roots))
        total = self._added(graph.constants(np.log(abs(weights[:, 0]))), scaled, exponents)
        signs = self._signs(roots, exponents % 2 == 1)
        signs = graph.add(op.MULTIPLY, signs, graph.constants(np.sign(weights[:, 0])))
        return graph.add(op.MULTIPLY, signs, graph.add(op.EXP, total))
