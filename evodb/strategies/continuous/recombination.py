"""One child at the weighted mean of the better members, as a start for a descent."""

from dataclasses import dataclass

from numpy.random import Generator

from evodb.arrays import Floats, Ints
from evodb.strategies.continuous.gaussian import weighted_mean
from evodb.strategies.continuous.phase import Phase, Proposal, Sample

MEAN = "mean"


@dataclass
class Recombination(Phase):
    """In many dimensions, the mean of a few random points is likely to beat the best of them."""

    better: Sample  # the best first
    finished: bool = False

    def parents(self) -> Ints:
        return self.better.ids

    def propose(self, count: int, rng: Generator, pending: Floats) -> Proposal:
        return Proposal(weighted_mean(self.better.points)[None], self.better.ids, MEAN)

    def observe(self, children: Sample, rng: Generator) -> None:
        self.finished = True
