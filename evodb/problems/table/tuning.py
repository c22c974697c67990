"""Local optimisation of constants, as an operator: what it finds is recorded as writes."""

from typing import Annotated, ClassVar, NamedTuple, cast

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from evodb.arrays import Array, Flags, Floats, Ints
from evodb.events import ROW, Effect, Operations
from evodb.genomes.base import Genome
from evodb.gep import opcodes as op
from evodb.gep.chromosome import GEP
from evodb.operators.base import GepVariation, written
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


class TuneConstants(GepVariation, dict=True):
    """Levenberg-Marquardt on the squared error, with the weights of the terms projected out."""

    iterations: Annotated[int, Meta(ge=1, le=100)] = 3

    name = "tune_constants"
    effect = Effect.WRITE
    mutates: ClassVar[bool] = False

    def misfit(self, genome: Genome) -> str | None:
        if reason := super().misfit(genome):
            return reason
        return None if cast(GEP, genome).constants else "it needs genome.constants"

    def bind(self, problem: TableScorer) -> None:
        self.problem, self.cases = problem, problem.cases.sample(_ROWS)

    def draw_for_gep(self, rng: Generator, genome: GEP, genomes: Array) -> Operations | None:
        rows, places = self.chosen(rng, genomes)[:, ROW], genome.loci["constants"]
        read = genome.coding(genomes[rows])[:, places]
        rows, read = rows[read.any(axis=1)], read[read.any(axis=1)]
        if not len(rows):
            return None
        count = min(_CONSTANTS, int(read.sum(axis=1).max()))
        # The constants that a formula reads sort first, in random order.
        picks = np.sort(
            (rng.random(read.shape) - np.where(read, 1, 0)).argsort(axis=1)[:, :count], axis=1
        )
        loci, tunable = places[picks], np.take_along_axis(read, picks, axis=1)
        old = genomes[rows[:, None], loci]
        with np.errstate(all="ignore"):
            new = self._descend(genomes[rows], loci, tunable)
        return written(rows.repeat(count), loci.ravel(), old.ravel(), new.ravel())

    def _descend(self, genomes: Floats, loci: Ints, tunable: Flags) -> Floats:
        each = np.arange(len(genomes))[:, None]
        best = genomes[each, loci]
        at_best = self._linearise(genomes, loci, tunable)
        damping = np.full(len(genomes), 1e-3)
        for _ in range(self.iterations):
            step = _step(at_best.normal, at_best.gradient, damping, loci.shape[1])
            trial = best + np.where(tunable, step, 0.0)
            genomes[each, loci] = trial = np.where(np.abs(trial) < 1e100, trial, best)
            at_trial = self._linearise(genomes, loci, tunable)
            better = at_trial.errors < at_best.errors
            best[better] = trial[better]
            for kept, new in zip(at_best, at_trial, strict=True):
                kept[better] = new[better]
            damping = np.where(better, damping / 100, damping * 100)
        return best

    def _linearise(self, genomes: Floats, loci: Ints, tunable: Flags) -> _Linearised:
        problem, graph = self.problem, self.problem.graph
        each, count = np.arange(len(genomes))[:, None], loci.shape[1]
        graph.clear()
        terms = problem.term_nodes(genomes)
        width = genomes.shape[1] // problem.terms
        owner, place = np.divmod(loci, width)
        steps = _STEP * np.maximum(np.abs(genomes[each, loci]), 1e-3)
        nudged = genomes.reshape(len(genomes), problem.terms, width)[each, owner]
        nudged[each, np.arange(count), place] += steps
        moved = problem.term_nodes(nudged.reshape(-1, width)).reshape(loci.shape)
        slopes = graph.add(op.SUBTRACT, moved, terms[each, owner])
        target = self.cases.target_nodes(graph, len(genomes))
        columns = np.column_stack((terms, np.where(tunable, slopes, terms[:, :1]), target))
        if problem.scaling:
            moments, means = covariances(self.cases, graph, columns)
            linear = [*range(problem.terms), -1]
            weights, errors = regress(
                moments.take(linear, axis=1).take(linear, axis=2),
                means.take(linear, axis=1),
                np.full(terms.shape, 1e-9),
            )
            weights = weights[:, 1:]
        else:
            columns[:, -1] = graph.add(op.SUBTRACT, target, terms[:, 0])
            moments, _ = products(self.cases, graph, columns)
            weights, errors = np.ones(terms.shape), moments[:, -1, -1].copy()
        free = (weights != 0) & problem.scaling
        scale = np.column_stack((free, np.where(tunable, weights[each, owner] / steps, 0.0)))
        moments = np.nan_to_num(moments[:, :-1], posinf=0, neginf=0) * scale[:, :, None]
        fitted = np.where(free, weights, 0.0)
        explained = np.einsum("ijk,ik->ij", moments[:, :, : problem.terms], fitted)
        return _Linearised(
            errors=errors,
            normal=moments[:, :, :-1] * scale[:, None, :],
            gradient=moments[:, :, -1] - explained,
        )


def _step(normal: Floats, gradient: Floats, damping: Floats, count: int) -> Floats:
    """Solve the damped normal equations, and return the step in the last `count` unknowns."""
    scale = np.nan_to_num(normal.diagonal(axis1=1, axis2=2) ** -0.5, posinf=0)
    matrix = np.nan_to_num(normal * scale[:, :, None] * scale[:, None, :], posinf=0, neginf=0)
    diagonal = np.arange(matrix.shape[1])
    is_constant = diagonal >= len(diagonal) - count
    matrix[:, diagonal, diagonal] = 1 + 1e-9 + np.where(is_constant, damping[:, None], 0.0)
    step = np.linalg.solve(matrix, np.nan_to_num(gradient * scale)[:, :, None])[:, :, 0] * scale
    return np.asarray(step[:, -count:])
