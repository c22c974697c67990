"""Levenberg-Marquardt on the constants of many chromosomes, with their weights projected out."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evodb.arrays import Flags, Floats, Ints
from evodb.gep import opcodes as op
from evodb.problems.table.forms import Form
from evodb.problems.table.least_squares import covariances, products, regress
from evodb.problems.table.scoring import TableScorer

_ROWS = 1024  # constants are fitted to an even sample of at most this many rows
_CONSTANTS = 10  # and at most this many of them at a time
_STEP = 1e-7  # of a finite difference, relative to the constant


class _Linearised(NamedTuple):
    """For each genome, its error, and the normal equations for a step in its weights and then
    its constants."""

    errors: Floats
    normal: Floats
    gradient: Floats
    weights: Floats


class ConstantDescent:
    """Lowers the squared error on which one form fits its weights."""

    def __init__(self, scorer: TableScorer, form: Form) -> None:
        self.scorer, self.form, self.cases = scorer, form, form.cases.sample(_ROWS)

    def tune(
        self,
        rng: Generator,
        genomes: Floats,
        free: Flags,
        iterations: int,
        held: Floats | None = None,
    ) -> Floats:
        """Change in place the constants that are `free`, which has a column for each constant.

        `held` has a row of weights for each genome, with NaN for those that are to be fitted.
        Returns the terms' weights, which are NaN where no constant was free.
        """
        rows = np.flatnonzero(free.any(axis=1))
        weights = np.full((len(genomes), self.scorer.terms), np.nan)
        if not len(rows):
            return weights
        free, count = free[rows], min(_CONSTANTS, int(free.sum(axis=1).max()))
        # The free constants sort first, in random order.
        picks = np.sort((rng.random(free.shape) - free).argsort(axis=1)[:, :count], axis=1)
        loci, tunable = self.scorer.gep.loci["constants"][picks], np.take_along_axis(free, picks, 1)
        with np.errstate(all="ignore"):
            genomes[rows[:, None], loci], weights[rows] = self._descend(
                genomes[rows], loci, tunable, iterations, None if held is None else held[rows]
            )
        return weights

    def _descend(
        self, genomes: Floats, loci: Ints, tunable: Flags, iterations: int, held: Floats | None
    ) -> tuple[Floats, Floats]:
        each = np.arange(len(genomes))[:, None]
        best = genomes[each, loci]
        at_best = self._linearise(genomes, loci, tunable, held)
        damping = np.full(len(genomes), 1e-3)
        for _ in range(iterations):
            step = _step(at_best.normal, at_best.gradient, damping, loci.shape[1])
            trial = best + np.where(tunable, step, 0.0)
            genomes[each, loci] = trial = np.where(np.abs(trial) < 1e100, trial, best)
            at_trial = self._linearise(genomes, loci, tunable, held)
            better = at_trial.errors < at_best.errors
            best[better] = trial[better]
            for kept, new in zip(at_best, at_trial, strict=True):
                kept[better] = new[better]
            damping = np.where(better, damping / 100, damping * 100)
        return best, at_best.weights

    def _linearise(
        self, genomes: Floats, loci: Ints, tunable: Flags, held: Floats | None
    ) -> _Linearised:
        scorer, graph = self.scorer, self.scorer.graph
        each, count = np.arange(len(genomes))[:, None], loci.shape[1]
        graph.clear()
        terms = self.form.regressors(scorer.term_nodes(genomes))
        width = genomes.shape[1] // scorer.terms
        owner, place = np.divmod(loci, width)
        sizes = np.abs(genomes[each, loci])
        steps = _STEP * np.where(sizes > 0, sizes, 1e-3)
        nudged = genomes.reshape(len(genomes), scorer.terms, width)[each, owner]
        nudged[each, np.arange(count), place] += steps
        moved = self.form.regressors(scorer.term_nodes(nudged.reshape(-1, width)))
        slopes = graph.add(op.SUBTRACT, moved.reshape(loci.shape), terms[each, owner])
        target = self.cases.target_nodes(graph, len(genomes))
        columns = np.column_stack((terms, np.where(tunable, slopes, terms[:, :1]), target))
        if scorer.scaling:
            moments, fitted, weights, errors = self._regressed(columns, held)
        else:
            columns[:, -1] = graph.add(op.SUBTRACT, target, terms[:, 0])
            moments, _ = products(self.cases, graph, columns)
            fitted, weights = np.zeros(terms.shape), np.ones(terms.shape)
            errors = moments[:, -1, -1].copy()
        scale = np.column_stack((fitted != 0, np.where(tunable, weights[each, owner] / steps, 0.0)))
        moments = np.nan_to_num(moments[:, :-1], posinf=0, neginf=0) * scale[:, :, None]
        explained = np.einsum("ijk,ik->ij", moments[:, :, : scorer.terms], fitted)
        return _Linearised(
            errors=errors,
            normal=moments[:, :, :-1] * scale[:, None, :],
            gradient=moments[:, :, -1] - explained,
            weights=weights,
        )

    def _regressed(self, columns: Ints, held: Floats | None) -> tuple[Floats, ...]:
        """The columns' moments, the weights that were fitted, all the weights, and the errors."""
        graph, count = self.scorer.graph, self.scorer.terms
        prices, fixed = np.full((len(columns), count), 1e-9), np.zeros((len(columns), count))
        if held is not None:  # what is held is taken from the target
            prices[~np.isnan(held[:, 1:])], fixed = np.inf, np.nan_to_num(held[:, 1:])
            known = graph.add(op.MULTIPLY, graph.constants(fixed), columns[:, :count])
            for term, weight in zip(known.T, fixed.T, strict=True):
                rest = graph.add(op.SUBTRACT, columns[:, -1], term)
                columns[:, -1] = np.where(weight != 0, rest, columns[:, -1])
        moments, means = covariances(self.cases, graph, columns)
        if held is not None:  # with the intercept held, the means must be matched too
            means[:, -1] -= np.nan_to_num(held[:, 0])
            means[np.isnan(held[:, 0])] = 0
            moments += means[:, :, None] * means[:, None, :]
        linear = [*range(count), -1]
        weights, errors = regress(
            moments.take(linear, axis=1).take(linear, axis=2),
            means.take(linear, axis=1),
            prices,
            np.zeros(prices.shape),
            0.0,
        )
        return moments, weights[:, 1:], weights[:, 1:] + fixed, errors


def _step(normal: Floats, gradient: Floats, damping: Floats, count: int) -> Floats:
    """Solve the damped normal equations, and return the step in the last `count` unknowns."""
    scale = np.nan_to_num(normal.diagonal(axis1=1, axis2=2) ** -0.5, posinf=0)
    matrix = np.nan_to_num(normal * scale[:, :, None] * scale[:, None, :], posinf=0, neginf=0)
    diagonal = np.arange(matrix.shape[1])
    is_constant = diagonal >= len(diagonal) - count
    matrix[:, diagonal, diagonal] = 1 + 1e-9 + np.where(is_constant, damping[:, None], 0.0)
    step = np.linalg.solve(matrix, np.nan_to_num(gradient * scale)[:, :, None])[:, :, 0] * scale
    return np.asarray(step[:, -count:])
