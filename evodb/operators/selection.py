"""Parent selection. Each scheme sees only individuals that have a score."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from evodb.arrays import Floats, Ints
from evodb.events import FITNESS, VIOLATION
from evodb.jit import kernel
from evodb.operators.ranking import Ranking
from evodb.randomness import below


class Selection(Struct):
    """A scheme that gives each individual a weight, in proportion to which it is drawn."""

    def weights(self, costs: Floats, scores: Floats, ranking: Ranking) -> Floats:
        raise NotImplementedError

    def select(
        self, rng: Generator, costs: Floats, scores: Floats, ranking: Ranking, count: int
    ) -> Ints:
        totals = self.weights(costs, scores, ranking).cumsum()
        if not totals[-1] > 0:
            return below(rng, len(costs), count)
        return np.asarray(totals.searchsorted(rng.random(count) * totals[-1], "right"))


class Tournament(Selection):
    """The best of `size`, drawn with replacement."""

    size: Annotated[int, Meta(ge=1, le=100)] = 3

    def select(
        self, rng: Generator, costs: Floats, scores: Floats, ranking: Ranking, count: int
    ) -> Ints:
        return _winners(rng.random((count, self.size)), costs)


@kernel
def _winners(draws: Floats, costs: Floats) -> Ints:
    """Each row of uniform numbers picks entrants, of whom the first with the lowest cost wins."""
    winners = np.empty(len(draws), np.int64)
    for k in range(len(draws)):
        winner = int(draws[k, 0] * len(costs))
        for place in range(1, draws.shape[1]):
            entrant = int(draws[k, place] * len(costs))
            winner = entrant if costs[entrant] < costs[winner] else winner
        winners[k] = winner
    return winners


class ByRank(Selection):
    def by_rank(self, count: int) -> Floats:
        """The weights from best to worst."""
        raise NotImplementedError

    def weights(self, costs: Floats, scores: Floats, ranking: Ranking) -> Floats:
        _, groups, sizes = np.unique(costs, return_inverse=True, return_counts=True)
        shared = np.add.reduceat(self.by_rank(len(costs)), sizes.cumsum() - sizes) / sizes
        return np.asarray(shared[groups])  # ties share their chance


class LinearRank(ByRank):
    """The best expects `pressure` copies, the worst 2 - `pressure`."""

    pressure: Annotated[float, Meta(ge=1, le=2)] = 1.8

    def by_rank(self, count: int) -> Floats:
        return np.linspace(self.pressure, 2 - self.pressure, count)


class ExponentialRank(ByRank):
    """Each rank has `base` times the chance of the one above it."""

    base: Annotated[float, Meta(gt=0, le=1)] = 0.97

    def by_rank(self, count: int) -> Floats:
        return self.base ** np.arange(count, dtype=float)


class ByScore(Selection):
    """Only the feasible are drawn; while there are none, violation stands in for fitness."""

    def by_score(self, values: Floats, maximize: bool) -> Floats:
        raise NotImplementedError

    def weights(self, costs: Floats, scores: Floats, ranking: Ranking) -> Floats:
        feasible = scores[:, VIOLATION] == 0
        if not feasible.any():
            return self.by_score(scores[:, VIOLATION], False)
        evolution, maximize = ranking.settings.evolution, bool(ranking.signs[0] < 0)
        values = scores[feasible, FITNESS]
        if evolution.size_pressure or evolution.pole_penalty:
            values, maximize = ranking.losses(scores[feasible]), False
        weights = np.zeros(len(scores))
        with np.errstate(over="ignore"):
            weights[feasible] = self.by_score(values, maximize)
        return weights if weights.any() else feasible.astype(float)


class Roulette(ByScore):
    """In proportion to f when maximising, and to 1 / (1 + f) when minimising. If any score is
    negative, all are first shifted so that the lowest is 0."""

    def by_score(self, values: Floats, maximize: bool) -> Floats:
        halves = values / 2 - min(values.min() / 2, 0)  # whole differences could overflow
        weights = halves if maximize else 1 / (0.5 + halves)
        return weights / (weights.max() or 1)


class Boltzmann(ByScore):
    """In proportion to exp(f / temperature), or exp(-f / temperature) when minimising."""

    temperature: Annotated[float, Meta(gt=0, le=1e300)] = 1.0

    def by_score(self, values: Floats, maximize: bool) -> Floats:
        behind = values.max() - values if maximize else values - values.min()
        return np.asarray(np.exp(-behind / self.temperature))


SELECTIONS: dict[str, type[Selection]] = {
    "tournament": Tournament,
    "roulette": Roulette,
    "linear_rank": LinearRank,
    "exponential_rank": ExponentialRank,
    "boltzmann": Boltzmann,
}
