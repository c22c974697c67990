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
from evodb.strategies.continuous.descent import P

CMAES, SCREENED = "cmaes", "screened"

_SMALL_BROOD = 32  # a larger one is for speed, so it is not screened, and records less
_MOST_REHEARSALS = 5
_LEAST_TRUST = 0.3


@dataclass
class Sampling(Phase):
    """With `screening`, the Gaussian also moves between generations, towards draws that a model
    of the record ranks well and that are never scored. The better the model ranked the last
    children, the more such rehearsals there are."""

    gaussian: Gaussian
    parents: Ints  # the members that weigh most in the mean, the heaviest first
    penalty: Penalty
    screening: bool
    recent: Sample  # what the model is fitted to
    model: Quadratic
    medians: Floats  # of the latest generations' losses
    trust: float = 0.5
    rehearsals: int = 0
    to_beat: float = math.inf  # the best loss of earlier starts
    finished: bool = False

    @classmethod
    def starting(
        cls, gaussian: Gaussian, parents: Ints, members: Sample, screening: bool, to_beat: float
    ) -> "Sampling":
        return cls(
            gaussian=gaussian,
            parents=parents,
            penalty=Penalty(),
            screening=screening and len(gaussian.mean) <= MAX_FULL,
            recent=members[np.isfinite(members.losses) & screening],
            model=Quadratic.flat(),
            medians=NO_FLOATS,
            to_beat=to_beat,
        )

    def future_parents(self) -> list[int]:
        return [int(self.parents[0])]  # in case the children teach nothing

    def propose(self, count: int, rng: Generator) -> Proposal:
        points = self.gaussian.draw(rng, count, orthogonal=self.screening and count <= _SMALL_BROOD)
        step = SCREENED if self.rehearsals else CMAES
        if count > _SMALL_BROOD:
            return Proposal(points, self.parents[:2], step)
        return Proposal(points, self.parents, step, {"spread": self.gaussian.deviations.mean()})

    def observe(self, children: Sample, rng: Generator) -> None:
        scored, self.rehearsals = np.isfinite(children.losses), 0
        if len(children) < 2 or not scored.any():
            self.parents = self.parents[:1]
            return
        self.penalty.adapt(children[scored])
        losses = self.penalty.losses(children)
        order = losses.argsort(kind="stable")
        self.parents = children.ids[order[: min(len(order), _SMALL_BROOD) // 2]]
        self.gaussian.update(children.points[order])
        if self.screening and len(children) <= _SMALL_BROOD:
            self._screen(children[scored], len(children), rng)
        self.finished = self._has_ended(losses[order], children.violations[order[0]] > 0)

    def _screen(self, children: Sample, count: int, rng: Generator) -> None:
        gaussian, dimensions = self.gaussian, len(self.gaussian.mean)
        if self.model and len(children) > 1:
            found = quadratic.agreement(self.model(children.points), self.penalty.losses(children))
            self.trust += 0.3 * (found - self.trust)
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
        gaussian, median = self.gaussian, losses[(len(losses) - 1) // 2]
        window = math.ceil(10 + 30 * len(gaussian.mean) / len(losses))
        self.medians = medians = np.append(self.medians[1 - 3 * window :], median)
        if gaussian.degenerate or gaussian.deviations.max() < 1e-14:
            return True
        latest = medians[-10:]
        level = max(latest.max(), median) / 2 - min(latest.min(), losses[0]) / 2
        if len(latest) == 10 and level <= 1e-14 * abs(losses[0]) and not infeasible:
            return True
        if (
            len(latest) == 10
            and losses[0] / 2 - self.to_beat / 2 > P.get("hopeless", 10) * level
            and not infeasible
        ):
            return True  # it is closing in on a worse optimum than is known
        stalled = len(medians) == 3 * window and gaussian.updates % 5 == 0
        return stalled and bool(np.median(medians[-window:]) >= np.median(medians[:window]))
