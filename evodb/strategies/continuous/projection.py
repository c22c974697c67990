"""CMA-ES that now and then takes its best child to the nearest feasible point.

Draws meet an equality only once they have all but converged, which a small budget does not allow.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # which loads each of its parts at first use
from numpy.random import Generator

from evodb.arrays import Flags, Floats, Ints
from evodb.strategies.continuous.descent import PROBE
from evodb.strategies.continuous.phase import Proposal, Remembered, Sample
from evodb.strategies.continuous.sampling import Sampling
from evodb.strategies.continuous.trust_region import NEWTON

_PROBE_REACH = 1e-7
_MOST_TURNS, _PLANES = 10, 4  # of one projection; and the latest planes, which a step heeds
_MARGIN = 1e-3  # of the violation, by which a step overshoots, so that rounding leaves none
_SAMPLING_SHARE = 2  # evaluations of CMA-ES, for each one that the last projection took


@dataclass
class Projection(Remembered):
    """Newton's method for a violation of 0. It has a kink for each equality, so one slope would
    zigzag; each step goes to the nearest point that is under several tangent planes."""

    point: Sample  # where it stands; empty once it has ended
    slopes: Floats  # of the planes, a row each
    heights: Floats  # of the planes at the origin
    target: Floats  # of the next step; empty while the slopes at `point` are unknown
    turns: int = 0

    @classmethod
    def starting(cls, point: Sample) -> Projection:
        return cls(point, point.points[:0], np.zeros(0), point.points[:0])

    def propose(self, real: Flags) -> Proposal:
        if len(self.target):
            return Proposal(self.target, self.point.ids, NEWTON)
        here = self.point.points
        inwards = np.where(here > 0.5, -_PROBE_REACH, _PROBE_REACH)
        return Proposal(here + np.eye(len(real))[real] * inwards, self.point.ids, PROBE)

    def observe(self, children: Sample, real: Flags) -> None:
        if not np.isfinite(children.losses).all() or not children.violations.all():
            self.point = children[:0]
        elif len(self.target):
            self.turns += 1
            self.point = children[: 1 if self.turns < _MOST_TURNS else 0]
            self.target = self.target[:0]
        else:
            self._aim(children, real)

    def _aim(self, probes: Sample, real: Flags) -> None:
        here, violation = self.point.points[0], self.point.violations[0]
        slope = np.linalg.lstsq(probes.points - here, probes.violations - violation)[0] * real
        if not slope.any():
            self.point = probes[:0]
            return
        self.slopes = np.vstack((self.slopes, slope))[-_PLANES:]
        self.heights = np.append(self.heights, violation - slope @ here)[-_PLANES:]
        # An older plane that lies above the violation here was cut from a curve, and misleads.
        excesses = self.heights + self.slopes @ here
        holds = excesses <= violation * 1.01
        holds[-1] = True
        self.slopes, self.heights = self.slopes[holds], self.heights[holds]
        step = _shortest_step(self.slopes, excesses[holds] + _MARGIN * violation, here)
        if step is None:
            step = -violation * slope / (slope @ slope)
        self.target = (here + step * real).clip(0, 1)[None]


def _shortest_step(slopes: Floats, excesses: Floats, here: Floats) -> Floats | None:
    """To under all the planes, within the cube; None if there is no such point. This is Lawson
    and Hanson's least distance programming."""
    lengths, unit = np.linalg.norm(slopes, axis=1), np.eye(len(here))
    normals = np.vstack((-slopes / lengths[:, None], unit, -unit))
    least = np.concatenate((excesses / lengths, -here, here - 1))
    system, wanted = np.vstack((normals.T, least)), np.append(np.zeros(len(here)), 1)
    rest = system @ scipy.optimize.nnls(system, wanted)[0] - wanted
    return -rest[:-1] / rest[-1] if rest[-1] < -1e-9 else None


@dataclass(kw_only=True)
class ProjectedSampling(Sampling):
    real: Flags  # the axes along which a projection may move
    projection: Projection
    feasible_loss: float = np.inf  # the best of this start
    owed: int  # evaluations that CMA-ES is to have before the next projection

    @classmethod
    def of(cls, sampling: Sampling, real: Flags) -> ProjectedSampling:
        ended = Projection.starting(sampling.gathered)
        return cls(**vars(sampling), real=real, projection=ended, owed=0)

    def parents(self) -> Ints:
        return np.append(super().parents(), self.projection.point.ids)

    def propose(self, count: int, rng: Generator, pending: Floats) -> Proposal:
        if len(self.projection.point):
            return self.projection.propose(self.real)
        return super().propose(count, rng, pending)

    def observe(self, children: Sample, rng: Generator) -> None:
        feasible_losses = children.losses[children.violations == 0]
        self.feasible_loss = feasible_losses.min(initial=self.feasible_loss)
        if len(self.projection.point):
            self.projection.observe(children, self.real)
            self.owed += _SAMPLING_SHARE * len(children)
            return
        super().observe(children, rng)
        self.owed = max(0, self.owed - len(children))
        leader = children[self.penalty.losses(children).argsort(kind="stable")[:1]]
        may_gain = leader.losses[0] < min(self.feasible_loss, self.to_beat)
        if may_gain and not (self.owed or len(feasible_losses)):
            self.projection = Projection.starting(leader)
