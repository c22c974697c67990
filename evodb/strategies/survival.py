"""Who stays for the next generation."""

import numpy as np

from evodb.arrays import NO_INTS, Flags, Floats, Ints
from evodb.errors import require
from evodb.events import FITNESS, VIOLATION
from evodb.operators.ranking import Ranking
from evodb.settings import Evolution

_INTERVAL_IS_GENERATIONAL = "evolution.elite_interval is for generational runs that do not rescore"


def elites(costs: Floats, count: int) -> Ints:
    """The rows of the best `count` that have a score; among equals, the oldest."""
    if not count:
        return NO_INTS
    if count == 1:
        best = costs.argmin(keepdims=True)
        return best if costs.item(best.item()) < np.inf else NO_INTS
    rows = costs.argsort(kind="stable")[:count]
    return np.asarray(rows[costs[rows] < np.inf])


def not_culled(scores: Floats, ranking: Ranking) -> Flags:
    """Whether each passes `cull_past` and `cull_illegal`."""
    evolution = ranking.settings.evolution
    kept = np.ones(len(scores), bool)
    if evolution.cull_past is not None:
        sign = ranking.signs[0]
        kept &= scores[:, FITNESS] * sign <= evolution.cull_past * sign
    if evolution.cull_illegal:
        kept &= ~np.isnan(scores[:, FITNESS]) & (scores[:, VIOLATION] == 0)
    return kept


def after_duels(member_costs: Floats, child_costs: Floats, parents: Ints, places: int) -> Flags:
    """Who stays, if the best child of each member replaces it unless that child is worse.

    `parents` has each child's row among the members. Further children only fill empty places.
    """
    members = len(member_costs)
    if members == places and np.array_equal(parents, np.arange(members)):
        won = child_costs <= member_costs
        return np.concatenate((~won, won))
    order = np.lexsort((child_costs, parents))
    rivals, first = np.unique(parents[order], return_index=True)
    duellists = order[first]
    won = child_costs[duellists] <= member_costs[rivals]
    beaten, spare = np.zeros((2, members + len(child_costs)), bool)
    beaten[rivals], beaten[members + duellists] = won, ~won
    spare[members:] = True
    spare[members + duellists] = False
    stay = np.zeros(len(beaten), bool)
    stay[np.lexsort((np.concatenate((member_costs, child_costs)), spare, beaten))[:places]] = True
    return np.asarray(stay & ~beaten)


class Survival:
    """A scheme of `evolution.survivors`. This one keeps the best of parents and children."""

    elders_compete = True  # whether members other than the elites can stay
    steady = False  # whether a generation is a small step, in which most members stay

    def __init__(self, evolution: Evolution) -> None:
        self.evolution = evolution

    def check(self) -> None:
        """Refuse settings that the scheme cannot honour."""
        require(self.evolution.elite_interval == 1, _INTERVAL_IS_GENERATIONAL)

    def children(self, places_taken: int) -> int:
        """How many are bred, when so many elites are sure of a place."""
        return self.evolution.children or self.evolution.population

    def stay(self, scores: Floats, elders: int, protected: Ints, ranking: Ranking) -> Flags:
        """Who stays, of a population of `elders` followed by its children."""
        return self._best(not_culled(scores, ranking), ranking.costs(scores), protected)

    def _best(self, kept: Flags, costs: Floats, protected: Ints) -> Flags:
        costs[protected] = -np.inf
        # Among equals the youngest stay, so that neutral changes can drift.
        rows = kept.nonzero()[0][::-1]
        kept[rows[costs[rows].argsort(kind="stable")[self.evolution.population :]]] = False
        return kept


class SteadyState(Survival):
    """A few children replace the least fit."""

    steady = True

    def check(self) -> None:
        super().check()
        fits = self.children(0) + self.evolution.elites <= self.evolution.population
        require(fits, "evolution.children and elites together exceed the population")

    def children(self, places_taken: int) -> int:
        return self.evolution.children or 2

    def stay(self, scores: Floats, elders: int, protected: Ints, ranking: Ranking) -> Flags:
        kept, costs = not_culled(scores, ranking), ranking.costs(scores)
        kept[elders:] &= costs[elders:] < np.inf
        costs[elders:] = -np.inf  # a child that has a score enters, however poor
        return self._best(kept, costs, protected)


class Generational(Survival):
    """Children replace all but the elites."""

    elders_compete = False

    def check(self) -> None:
        evolution = self.evolution
        require(not evolution.children, "evolution.children is for steady_state and plus")
        require(evolution.elite_interval == 1 or not evolution.rescore, _INTERVAL_IS_GENERATIONAL)

    def children(self, places_taken: int) -> int:
        return self.evolution.population - places_taken

    def stay(self, scores: Floats, elders: int, protected: Ints, ranking: Ranking) -> Flags:
        kept = not_culled(scores, ranking)
        stay = kept.copy()
        stay[:elders] = False
        stay[protected] = kept[protected]
        # Where the budget cut the brood short, the best of the elders take its places.
        if len(scores) - elders < self.children(self.evolution.elites):
            places = self.children(len(scores) - elders)
            best = elites(ranking.costs(scores)[:elders], places)
            stay[best] = kept[best]
        elif np.count_nonzero(stay) > self.evolution.population:  # more arrived than were bred
            return self._best(stay, ranking.costs(scores), protected)
        return stay if np.count_nonzero(stay) else kept


SURVIVALS: dict[str, type[Survival]] = {
    "generational": Generational,
    "steady_state": SteadyState,
    "plus": Survival,
}
