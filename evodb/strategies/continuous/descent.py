"""A quasi-Newton descent: BFGS within bounds, on slopes that are measured by probes.

Where the loss is smooth this needs far fewer evaluations than CMA-ES. Where it is not, a search
along the line soon finds nothing better, and that ends the phase.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from evodb.arrays import NO_FLOATS, Flags, Floats, Ints
from evodb.strategies.continuous.phase import Phase, Proposal, Sample

PROBE, QUASI_NEWTON = "probe", "quasi_newton"

_WIDE = 0.2  # the reach of the first probes, which see past ripples and noise
_NARROWEST, _WIDEST = 1e-12, 1e-3  # of later probes
_CURVED_SHARE = 1e-4  # of the last gain: what curvature is to add to a probe's loss
_MOST_TRIES = 6  # along one line


@dataclass
class Descent(Phase):
    """It takes turns: probes around the base, then points along a line from it, one at a time."""

    base: Sample  # of one individual
    wanted: Floats  # the points of this turn
    scored: Sample  # those of them that are done
    slope: Floats  # at the base; while probing, at the one before it
    hessian: Floats
    step: Floats  # along the line; while probing, the step that led to the base
    lengths: Floats  # of the points on the line, in steps; none while probing
    turns: int = 0
    finished: bool = False

    @classmethod
    def starting(cls, base: Sample) -> Descent:
        """Two probes on each axis, one on each side if there is room."""
        point = base.points[0]
        ahead = np.where(point + _WIDE <= 1, _WIDE, -2 * _WIDE)
        behind = np.where(point - _WIDE >= 0, -_WIDE, 2 * _WIDE)
        wanted = point + np.vstack((np.diag(ahead), np.diag(behind)))
        return cls(base, wanted, base[:0], NO_FLOATS, NO_FLOATS, NO_FLOATS, NO_FLOATS)

    def parents(self) -> Ints:
        """Any point on the line may become the next base."""
        return np.append(self.base.ids, self.scored.ids) if len(self.lengths) else self.base.ids

    def propose(self, count: int, rng: Generator, pending: Floats) -> Proposal:
        step = QUASI_NEWTON if len(self.lengths) else PROBE
        return Proposal(self.wanted[len(self.scored) :], self.base.ids, step)

    def observe(self, children: Sample, rng: Generator) -> None:
        self.scored = (self.scored + children)[: len(self.wanted)]
        if children.violations.any():  # it cannot follow the edge of what is feasible
            self.finished = True
        elif len(self.scored) == len(self.wanted):
            with np.errstate(all="ignore"):  # whatever is not finite ends the phase
                if len(self.lengths):
                    self._follow_line()
                else:
                    self._measure()

    def _measure(self) -> None:
        """Take the slope from the probes, and begin a line."""
        moves, rises = self.scored.points - self.base.points, self.scored.losses - self.base.losses
        if not np.isfinite(rises).all():
            self.finished = True
            return
        if self.turns:
            rises -= ((moves @ self.hessian) * moves).sum(axis=1) / 2
            sizes = np.linalg.norm(moves, axis=1) + 1e-300
            slope = np.linalg.lstsq(moves / sizes[:, None], np.nan_to_num(rises / sizes))[0]
            self.hessian = _bfgs(self.hessian, self.step, slope - self.slope)
            self.slope = slope
        else:
            self.slope, self.hessian = _parabolas(moves, rises)
        self.turns += 1
        self.step = _newton_step(self.base.points[0], self.slope, self.hessian)
        self.finished = not abs(self.step).max() > _NARROWEST
        self.scored, self.lengths = self.scored[:0], NO_FLOATS
        self._try(1.0)

    def _try(self, length: float) -> None:
        self.lengths = np.append(self.lengths, length)
        self.wanted = (self.base.points + self.lengths[:, None] * self.step).clip(0, 1)

    def _follow_line(self) -> None:
        """Try one more point on the line, or else move to the best one."""
        best, tries = self.scored.losses.argmin(), len(self.lengths)
        gain = self.base.losses[0] - self.scored.losses[best]
        length = _next_length(
            self.lengths, self.scored.losses - self.base.losses, float(self.slope @ self.step)
        )
        point = (self.base.points + length * self.step).clip(0, 1)
        is_new = (
            abs(point - np.vstack((self.base.points, self.wanted))).max(axis=1).min() > _NARROWEST
        )
        is_far = abs(length / self.lengths[best] - 1) > 0.3
        if is_new and tries < _MOST_TRIES and (gain <= 0 or (is_far and tries < 4)):
            self._try(length)
            return
        dimensions, base = len(self.step), self.scored[best : best + 1]
        if gain <= 1e-14 * abs(base.losses[0]) or self.turns > 30 + 15 * dimensions:
            self.finished = True
            return
        self.step = base.points[0] - self.base.points[0]
        self.base, self.scored, self.lengths = base, base[:0], NO_FLOATS
        rise = max(_CURVED_SHARE * gain, 1e-14 * abs(base.losses[0]))
        self.wanted = base.points + _probes(base.points[0], self.hessian, rise)


def _parabolas(moves: Floats, rises: Floats) -> tuple[Floats, Floats]:
    """The slope and a diagonal Hessian, from two probes on each axis."""
    ahead, behind = (half.diagonal() for half in np.split(moves, 2))
    slope_ahead, slope_behind = np.split(rises / np.append(ahead, behind), 2)
    curvatures = 2 * (slope_ahead - slope_behind) / (ahead - behind)
    slope = slope_ahead - curvatures * ahead / 2
    curvatures = np.maximum(abs(curvatures), abs(slope))  # so that no step is longer than the cube
    return slope, np.diag(np.maximum(curvatures, 1e-12 * curvatures.max()))


def _bfgs(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """The Hessian after a `step` that brought this `change` of slope."""
    found: Any = step @ change
    expected: Any = step @ hessian @ step
    if 0 < found < expected:  # BFGS is slow to unlearn too much curvature, so all of it is scaled
        hessian = hessian * max(found / expected, 0.1)
    bend = hessian @ step
    expected = step @ bend
    if found < 0.1 * expected:  # Powell's damping keeps it positive definite
        change = bend + (change - bend) * 0.9 * expected / (expected - found)
    return np.asarray(
        hessian - np.outer(bend, bend / expected) + np.outer(change, change / (step @ change))
    )


def _newton_step(point: Floats, slope: Floats, hessian: Floats) -> Floats:
    """To the model's minimum, holding each value that lies on a bound and would pass it."""
    step = np.zeros(len(point))
    if not (np.isfinite(hessian).all() and np.isfinite(slope).all()):
        return step
    direction, free = -slope, np.ones(len(point), bool)
    while (free := free & ~_leaving(point, direction)).any():
        direction = np.zeros(len(point))
        direction[free] = -np.linalg.lstsq(hessian[np.ix_(free, free)], slope[free], rcond=1e-15)[0]
        if not _leaving(point, direction).any():
            return np.asarray(direction / max(1, abs(direction).max()))
    return step


def _leaving(point: Floats, direction: Floats) -> Flags:
    return ((point <= 0) & (direction < 0)) | ((point >= 1) & (direction > 0))


def _next_length(lengths: Floats, rises: Floats, slope: float) -> float:
    """The minimum of a parabola through the best point on the line and its neighbours."""
    order = lengths.argsort()
    lengths, rises = np.append(0, lengths[order]), np.append(0, rises[order])
    best = int(rises.argmin())
    if best == 0 or len(lengths) == 2:  # the slope at the base stands in for a third point
        bend = (rises[1] / lengths[1] - slope) / lengths[1]
        lowest = -slope / (2 * bend)
    else:
        first = min(best, len(lengths) - 2) - 1
        three = lengths[first : first + 3]
        before, after = np.diff(rises[first : first + 3]) / np.diff(three)
        bend = (after - before) / (three[2] - three[0])
        lowest = (three[0] + three[1]) / 2 - before / (2 * bend)
    if best == 0:
        return float(np.clip(np.nan_to_num(lowest), 0.03 * lengths[1], 0.5 * lengths[1]))
    if not np.isfinite(bend):  # a neighbour has no score
        return float(lengths[best])
    return float(np.clip(lowest if bend > 0 else np.inf, 0.1 * lengths[best], 10 * lengths[best]))


def _probes(point: Floats, hessian: Floats, rise: float) -> Floats:
    """Moves along the Hessian's own axes, over each of which its curvature adds `rise`.

    Near a bound a value moves by itself, and inwards.
    """
    directions, curvatures = np.diag(np.where(point > 0.5, -1.0, 1.0)), hessian.diagonal().copy()
    inside = (point > _WIDEST) & (point < 1 - _WIDEST)
    curvatures[inside], axes = np.linalg.eigh(hessian[np.ix_(inside, inside)])
    directions[np.ix_(inside, inside)] = axes.T
    sizes = np.sqrt(2 * rise / np.maximum(curvatures, 1e-15 * curvatures.max()))
    return np.asarray(directions * sizes.clip(_NARROWEST, _WIDEST)[:, None])
