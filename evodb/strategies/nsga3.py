"""The genetic algorithm for many objectives, among which hardly any point dominates another."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from evodb.arrays import Flags, Floats, Ints
from evodb.errors import require
from evodb.events import FITNESS, VIOLATION
from evodb.genomes.base import Genome
from evodb.operators.ranking import Ranking
from evodb.settings import Settings
from evodb.strategies.base import Ingredients
from evodb.strategies.generation import Generation
from evodb.strategies.genetic import Genetic
from evodb.strategies.survival import Survival, not_culled
lazy from evodb.operators import niching

_MANY = 4  # objectives, from which on a front needs more points
_FEWEST, _MOST = 8, 500  # members, by default


class Nsga3(Genetic):
    name = "nsga3"
    # An elite would be the most isolated member, which is often an outlier.
    default_settings: ClassVar[Mapping[str, object]] = {"evolution.elites": 0}

    def __init__(self, ingredients: Ingredients) -> None:
        settings = ingredients.settings
        require(len(settings.problem.directions) > 1, "nsga3 needs several objectives")
        require(settings.evolution.survivors == "plus", 'nsga3 needs evolution.survivors = "plus"')
        super().__init__(ingredients)
        self.survival = _Niches(self.evolution)

    @classmethod
    def default_population(cls, settings: Settings, genome: Genome) -> int:
        """A larger budget buys both a finer front and more generations."""
        many = len(settings.problem.directions) >= _MANY
        if (budget := settings.stop.evaluations) is None:
            return 210 if many else 100
        breadth = 1.5 if many else 1.0
        return min(max(round(breadth * math.sqrt(budget)), _FEWEST), _MOST)

    def _costs(self, generation: Generation) -> Floats:
        scores, ranking = generation.state.population.scores, generation.ranking
        feasible, costs = _feasible(scores), np.empty(len(scores))
        if feasible.any():
            costs[feasible] = niching.crowding(ranking.objectives(scores[feasible]))
        if not feasible.all():
            costs[~feasible] = 1 + ranking.costs(scores[~feasible])
        return costs


class _Niches(Survival):
    def stay(self, scores: Floats, elders: int, protected: Ints, ranking: Ranking) -> Flags:
        stay, count = _feasible(scores) & not_culled(scores, ranking), self.evolution.population
        if np.count_nonzero(stay) <= count:  # they all stay, with the least infeasible
            return super().stay(scores, elders, protected, ranking)
        elite = np.zeros(len(scores), bool)
        elite[protected] = True
        rows = stay.nonzero()[0]
        stay[rows] = niching.chosen(ranking.objectives(scores[rows]), count, elite[rows])
        return stay


def _feasible(scores: Floats) -> Flags:
    return np.asarray(~np.isnan(scores[:, FITNESS]) & (scores[:, VIOLATION] == 0))
