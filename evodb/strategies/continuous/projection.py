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
_PATIENCE = 200  # children, in an asynchronous run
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
    arrived: Sample  # in an asynchronous run, those of this turn that have come
    waited: int = 0  # other children that have come meanwhile
    turns: int = 0

    @classmethod
    def starting(cls, point: Sample) -> Projection:
        return cls(point, point.points[:0], np.zeros(0), point.points[:0], point[:0])

    def propose(self, real: Flags) -> Proposal:
        if len(self.target):
            return Proposal(self.target, self.point.ids, NEWTON)
        here = self.point.points
        inwards = np.where(here > 0.5, -_PROBE_REACH, _PROBE_REACH)
        return Proposal(here + np.eye(len(real))[real] * inwards, self.point.ids, PROBE)

    def gather(self, arrivals: Sample, real: Flags) -> Sample:
        """Take the arrivals that it asked for, and return the others."""
        wanted = self.propose(real).points
        is_own = _is_among(arrivals.points, wanted)
        self.arrived += arrivals[is_own]
        self.waited += int(np.count_nonzero(~is_own))
        if _is_among(wanted, self.arrived.points).all():
            arrived, self.arrived, self.waited = self.arrived, arrivals[:0], 0
            self.observe(arrived, real)
        elif self.waited > _PATIENCE:  # under `distinct`, a point that is a repeat never comes
            self.point = arrivals[:0]
        return arrivals[~is_own]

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


def _is_among(points: Floats, others: Floats) -> Flags:
    """But for the rounding on the way to a genome and back."""
    gaps = abs(points[:, None] - others).max(axis=2)
    return np.asarray((gaps < _PROBE_REACH / 10).any(axis=1))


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
            proposal = self.projection.propose(self.real)
            under_way = np.concatenate((pending, self.projection.arrived.points))
            proposal.points = proposal.points[~_is_among(proposal.points, under_way)]
            if len(proposal.points):
                return proposal
        return super().propose(count, rng, pending)

    def gather(self, arrivals: Sample, count: int, rng: Generator) -> None:
        """CMA-ES goes on beside a projection, so that no worker waits."""
        self._note_feasible(arrivals)
        if len(self.projection.point):
            others = self.projection.gather(arrivals, self.real)
            self.owed += _SAMPLING_SHARE * (len(arrivals) - len(others))
            arrivals = others
        self.gathered += arrivals
        if len(self.gathered) >= 0.75 * count:
            children, self.gathered = self.gathered, arrivals[:0]
            self._observe_draws(children, rng)

    def observe(self, children: Sample, rng: Generator) -> None:
        self._note_feasible(children)
        if len(self.projection.point):
            self.projection.observe(children, self.real)
            self.owed += _SAMPLING_SHARE * len(children)
        else:
            self._observe_draws(children, rng)

    def _note_feasible(self, children: Sample) -> None:
        losses = children.losses[children.violations == 0]
        self.feasible_loss = losses.min(initial=self.feasible_loss)

    def _observe_draws(self, children: Sample, rng: Generator) -> None:
        super().observe(children, rng)
        self.owed = max(0, self.owed - len(children))
        leader = children[self.penalty.losses(children).argsort(kind="stable")[:1]]
        may_gain = leader.losses[0] < min(self.feasible_loss, self.to_beat)
        if may_gain and children.violations.all() and not (self.owed or len(self.projection.point)):
            self.projection = Projection.starting(leader)
