"""A descent that never waits: Newton steps on a quadratic model that learns from every arrival.

As in Powell's NEWUOA (2006), each fit changes the curvature as little as the nearest points allow.
Here the steps are scattered, so that many can be under way at once and all of them teach the model.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evodb.arrays import Floats, Ints
from evodb.strategies.continuous.phase import Phase, Proposal, Sample
from evodb.strategies.continuous.quadratic import points_wanted

NEWTON = "newton"
MOST_DIMENSIONS = 12  # in more, CMA-ES with screening does as well
MOST_PENDING = 4  # for each dimension; with more under way, its steps are too stale

_FIRST_RADIUS, _LARGEST_RADIUS, _SMALLEST_RADIUS = 0.33, 0.5, 1e-14
_SCATTER = 0.7  # of a step's length
_UNSCATTERED = 0.3  # the share of steps that go almost to the model's own minimum
_FAIR_ERROR = 0.65  # of a predicted change, up to which the region grows
_CLOSE_ERROR, _LEAST_TRUST = 0.3, 0.1  # with fewer so closely foreseen, CMA-ES does better
_SHIFTS = np.geomspace(1e-8, 1, 60)  # of the curvature, among which a step's is sought


@dataclass
class TrustRegion(Phase):
    """The region is a ball around the best point, in `axes` that turn to make the loss round."""

    recent: Sample  # the best first, and then by their distance from it
    axes: Floats  # a step z in the ball is the step z @ axes in the cube
    slope: Floats
    hessian: Floats
    radius: float = _FIRST_RADIUS
    trust: float = 1.0  # the share of recent arrivals whose loss the model foresaw closely
    idle: int = 0  # arrivals since the last gain
    gains: int = 0
    finished: bool = False

    @classmethod
    def starting(cls, members: Sample) -> TrustRegion:
        """At least one member must be feasible."""
        dimensions = members.points.shape[1]
        usable = members[np.isfinite(members.losses) & (members.violations == 0)]
        phase = cls(usable, np.eye(dimensions), np.zeros(dimensions), np.zeros((dimensions,) * 2))
        phase._fit()
        return phase

    def parents(self) -> Ints:
        return self.recent.ids[:1]

    def propose(self, count: int, rng: Generator, pending: Floats) -> Proposal:
        """Few at a time, since one that waits for a worker would grow stale."""
        count, dimensions = min(count, 1 + len(pending) // 8), len(self.slope)
        radii = self.radius * np.exp(0.45 * rng.standard_normal(count))
        steps = _steps_within(self.axes @ self.slope, self._curvature(), radii)
        spreads = np.maximum(np.linalg.norm(steps, axis=1), self.radius / 4) / np.sqrt(dimensions)
        spreads *= np.where(rng.random(count) < _UNSCATTERED, 0.02, _SCATTER)
        steps += spreads[:, None] * rng.standard_normal(steps.shape)
        points = (self.recent.points[0] + steps @ self.axes).clip(0, 1)
        return Proposal(points, self.parents(), NEWTON, {"spread": self.radius})

    def gather(self, arrivals: Sample, count: int, rng: Generator) -> None:
        if not arrivals.all_feasible:  # it cannot follow the edge of what is feasible
            self.finished = True
            return
        best, dimensions = self.recent.losses[0], len(self.slope)
        self._resize(arrivals)
        self.recent += arrivals
        self._fit()
        has_gained = self.recent.losses[0] < best - 1e-14 * abs(best)
        self.idle = 0 if has_gained else self.idle + len(arrivals)
        self.gains += int(has_gained)
        has_converged = self.radius < _SMALLEST_RADIUS or self.idle > 20 + 8 * dimensions
        self.finished |= has_converged or self.trust < _LEAST_TRUST

    def _curvature(self) -> Floats:
        return self.axes @ self.hessian @ self.axes.T

    def _in_ball(self, moves: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.axes.T, moves.T).T)

    def _resize(self, arrivals: Sample) -> None:
        """Move the radius towards twice each step that was foreseen, and half of any other."""
        moves = arrivals.points - self.recent.points[0]
        predicted = moves @ self.slope + ((moves @ self.hessian) * moves).sum(axis=1) / 2
        errors = arrivals.losses - self.recent.losses[0] - predicted
        is_fair = errors < _FAIR_ERROR * abs(predicted)
        for is_close in abs(errors) < _CLOSE_ERROR * abs(predicted):
            self.trust += (float(is_close) - self.trust) / (8 * len(self.slope))
        lengths = np.linalg.norm(self._in_ball(moves), axis=1) / self.radius
        factors = np.where(is_fair, 2 * lengths, lengths / 2).clip(0.1, np.where(is_fair, 2, 1))
        self.radius = min(_LARGEST_RADIUS, self.radius * float(factors.prod()) ** 0.1)

    def _fit(self) -> None:
        """Centre the model on the best point, and correct it by kernel regression."""
        best, dimensions = self.recent.losses.argmin(), len(self.slope)
        moves = self.recent.points - self.recent.points[best]
        steps = self._in_ball(moves)
        lengths = np.linalg.norm(steps, axis=1)
        order = np.lexsort((self.recent.losses, lengths))
        near = order[: points_wanted(dimensions)]
        rises = self.recent.losses[near] - self.recent.losses[best]
        self.recent = self.recent[order[: 2 * len(near) + 1]]
        unit = lengths[near[: dimensions + 2][-1]] + 1e-100
        moves, steps, squares = moves[near], steps[near] / unit, (lengths[near] / unit) ** 2
        curved = ((moves @ self.hessian) * moves).sum(axis=1) / 2
        typical = abs(curved[: 2 * dimensions]).mean() + 1e-100

        # The slope is free to change. The curvature may change anywhere, everywhere alike, or by a
        # factor. Cubic and higher terms are noise, so that far points count for little.
        products = steps @ steps.T
        kernel = 100 * (1 + products) + products**2 + 0.02 * products**3
        kernel += np.outer(squares, squares) / 2 + np.outer(curved / typical, curved / typical)
        kernel[np.diag_indices(len(kernel))] += 2e-3 * squares**4 + 1e-6
        try:
            weights = np.linalg.solve(kernel, rises - curved)
        except np.linalg.LinAlgError:
            weights = np.full(len(kernel), np.nan)
        if not (abs(weights) < 1e150).all():
            self.finished = True
            return
        to_ball = np.linalg.inv(self.axes) / unit
        change = 2 * (steps.T * weights) @ steps + (weights @ squares) * np.eye(dimensions)
        self.slope = to_ball @ (100 * weights @ steps)
        self.hessian = self.hessian * (1 + weights @ curved / typical**2)
        self.hessian = self.hessian + to_ball @ change @ to_ball.T
        if len(near) > 2 * dimensions:
            self._turn_axes()

    def _turn_axes(self) -> None:
        """A little way towards those in which the model is round. The ball keeps its volume."""
        curvatures, directions = np.linalg.eigh(self._curvature())
        logs = np.log(np.maximum(abs(curvatures), 1e-3 * abs(curvatures).max() + 1e-300))
        stretches = np.exp(-(0.08 + 0.3 * self.trust**2) * (logs - logs.mean()) / len(logs))
        self.axes = (directions * stretches) @ directions.T @ self.axes
        self.finished |= bool(abs(self.axes).max() > 1e6)


def _steps_within(slope: Floats, curvature: Floats, radii: Floats) -> Floats:
    """For each radius, about the step of at most that length that lowers the model most."""
    curvatures, directions = np.linalg.eigh(curvature)
    slope = slope @ directions
    shifts = (np.linalg.norm(slope) / radii)[:, None, None] * _SHIFTS[:, None]
    steps = -slope / (curvatures - min(0, curvatures[0]) + shifts + 1e-300)
    fitting = (np.linalg.norm(steps, axis=2) <= 1.0001 * radii[:, None]).argmax(axis=1)
    return np.asarray(steps[np.arange(len(radii)), fitting] @ directions.T)
