"""One run of CMA-ES: draw children from a Gaussian, and move it towards the better ones."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evodb.arrays import NO_FLOATS, Floats, Ints
from evodb.strategies.continuous import quadratic
from evodb.strategies.continuous.gaussian import MAX_FULL, Gaussian
from evodb.strategies.continuous.penalty import Penalty
from evodb.strategies.continuous.phase import Phase, Proposal, Sample
from evodb.strategies.continuous.quadratic import Quadratic

CMAES, SCREENED = "cmaes", "screened"

_SMALL_BROOD = 32  # a larger one is for speed, so it is not screened, and records less
_MOST_REHEARSALS = 5
_LEAST_TRUST = 0.3
_LATELY = 10  # generations


@dataclass
class Sampling(Phase):
    """With `screening`, the Gaussian also moves between generations, towards draws that a model
    of the record ranks well and that are never scored. The better the model ranked the last
    children, the more such rehearsals there are."""

    gaussian: Gaussian
    heaviest: Ints  # the members that weigh most in the mean, in that order
    foothold: Floats  # a point that has a score
    penalty: Penalty
    screening: bool
    recent: Sample  # what the model is fitted to
    gathered: Sample  # in an asynchronous run, children that are still too few to learn from
    model: Quadratic
    medians: Floats  # of the latest generations' losses
    trust: float = 0.5
    rehearsals: int = 0
    to_beat: float = math.inf  # the best loss of earlier starts
    finished: bool = False

    @classmethod
    def starting(
        cls, gaussian: Gaussian, parents: Ints, members: Sample, screening: bool, to_beat: float
    ) -> Sampling:
        return cls(
            gaussian=gaussian,
            heaviest=parents,
            foothold=members.ranked().points[0],
            penalty=Penalty(),
            screening=screening and len(gaussian.mean) <= MAX_FULL,
            recent=members[np.isfinite(members.losses) & screening],
            gathered=members[:0],
            model=Quadratic.flat(),
            medians=NO_FLOATS,
            to_beat=to_beat,
        )

    def parents(self) -> Ints:
        return np.append(self.heaviest, self.gathered.ids)

    def propose(self, count: int, rng: Generator, pending: Floats) -> Proposal:
        points = self.gaussian.draw(rng, count, orthogonal=self.screening and count <= _SMALL_BROOD)
        step = SCREENED if self.rehearsals else CMAES
        if count > _SMALL_BROOD:
            return Proposal(points, self.heaviest[:2], step)
        return Proposal(points, self.heaviest, step, {"spread": self.gaussian.deviations.mean()})

    def gather(self, arrivals: Sample, count: int, rng: Generator) -> None:
        """Learn once about `count` children have arrived, though older Gaussians drew some."""
        self.gathered += arrivals
        if len(self.gathered) >= 0.75 * count:
            children, self.gathered = self.gathered, arrivals[:0]
            self.observe(children, rng)

    def observe(self, children: Sample, rng: Generator) -> None:
        scored, self.rehearsals = np.isfinite(children.losses), 0
        if not scored.any():
            self.gaussian.retreat(self.foothold)
            return
        self.foothold = children.ranked().points[0]
        if len(children) < 2:
            return
        self.penalty.adapt(children[scored])
        # While the penalty's weight is rising, the losses say nothing of progress.
        if self.penalty.is_far_outside:
            self.medians = NO_FLOATS
        losses = self.penalty.losses(children)
        order = losses.argsort(kind="stable")
        self.heaviest = children.ids[order[: min(len(order), _SMALL_BROOD) // 2]]
        self.gaussian.update(children.points[order])
        if self.screening and len(children) <= _SMALL_BROOD:
            self._screen(children[scored], len(children), rng)
        self.finished = self._has_ended(losses[order], children.violations[order[0]] > 0)

    def _screen(self, children: Sample, count: int, rng: Generator) -> None:
        gaussian, dimensions = self.gaussian, len(self.gaussian.mean)
        if self.model and len(children) > 1:
            found = quadratic.agreement(self.model(children.points), self.penalty.losses(children))
            self.trust += 0.3 * (found - self.trust)
        if len(children) < count:  # the model knows nothing of where the fitness fails
            self.trust = min(self.trust, _LEAST_TRUST * len(children) / count)
        self.recent = (self.recent + children)[-3 * quadratic.points_wanted(dimensions) :]
        if len(self.recent) <= 2 * dimensions:
            return
        self.model = Quadratic.fitted(
            gaussian, self.recent.points, self.penalty.losses(self.recent)
        )
        earned = max(0, (self.trust - _LEAST_TRUST) / (1 - _LEAST_TRUST))
        self.rehearsals = int(_MOST_REHEARSALS * earned + rng.random())
        for _ in range(self.rehearsals):
            points = gaussian.draw(rng, count, orthogonal=True)
            gaussian.update(points[self.model(points).argsort()])

    def _has_ended(self, losses: Floats, infeasible: bool) -> bool:
        """Whether it has converged, or has stalled. `losses` are in order."""
        gaussian, best, median = self.gaussian, losses[0], losses[(len(losses) - 1) // 2]
        window = math.ceil(10 + 30 * len(gaussian.mean) / len(losses))
        self.medians = medians = np.append(self.medians[1 - 3 * window :], median)
        if gaussian.degenerate or gaussian.deviations.max() < 1e-14:
            return True
        if len(medians) >= _LATELY and not infeasible:
            reach = medians[-_LATELY:].max() - min(medians[-_LATELY:].min(), best)
            is_flat = reach <= 2e-14 * abs(best)
            is_hopeless = best - self.to_beat > 10 * reach
            if is_flat or is_hopeless:
                return True
        if len(medians) < 3 * window:
            return False
        earlier, later = (
            np.sort(part)[window // 2] for part in (medians[:window], medians[-window:])
        )
        return bool(later >= earlier)
