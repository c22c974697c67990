"""A search for dear evaluations: of many candidates, only those that a model favours are born."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from evodb.arrays import Array, Flags, Floats, Ints
from evodb.errors import require
from evodb.genomes.base import Genome
from evodb.recording.brood import BroodBuilder
from evodb.settings import Settings, parse
from evodb.state import Memory
from evodb.strategies.base import BuiltIn, Ingredients
from evodb.strategies.cube import UnitCube
from evodb.strategies.generation import Children, Generation
from evodb.strategies.modelling.candidates import JUMP, STEPS, Breeder, Candidates, Space
from evodb.strategies.modelling.forecast import Forecast
from evodb.strategies.modelling.headway import Headway

MOST_GENES = 200

_FOUNDERS = 10  # at least
_MOST_PENDING = 200  # that are kept clear of
_BEST_SHARE = 0.6  # of the members; the rest are the newest, so that mistakes are not made twice
_BRED, _SHORTLIST = 160, 100  # candidates, at least
_ROUNDS = 3  # of refinement
_FAVOURITES, _VARIANTS, _GUIDED = 12, 120, 36  # in each round; the guided variants go downhill

# A model that has misjudged a gene stays on a plateau for good. So after some births without a new
# best, a share of the generations are probes, of which it sees only a few for each child.
_PATIENCE, _PROBING, _PROBES = 8, 0.6, 4

_LEAST_IDLE, _IDLE_A_GENE = 60, 10  # evaluations without headway, after which it restarts
_IDLE_GENERATIONS = 8  # and at least so many generations' worth


class Parameters(Struct):
    members: Annotated[int, Meta(ge=10, le=2000)] = 100  # the most that the models learn from


class Surrogate(BuiltIn):
    """`population` is the number of children. The members are the record that models learn from."""

    name = "surrogate"
    steps = STEPS
    nears_failures = True

    def __init__(self, ingredients: Ingredients) -> None:
        self.parameters = parse(ingredients.parameters, Parameters, "evolution.strategy.")
        genome, needs = ingredients.genome, "the strategy surrogate needs"
        of_numbers = genome.kind in ("mixed", "reals", "integers", "bits")
        require(of_numbers, f"{needs} mixed genes, reals, integers or bits")
        require(genome.length <= MOST_GENES, f"{needs} a genome of at most {MOST_GENES} loci")
        self.space = Space(genome)
        self.children = ingredients.settings.evolution.population

    @classmethod
    def default_population(cls, settings: Settings, genome: Genome) -> int:
        is_told = not (settings.problem.function or settings.problem.command)
        return _FOUNDERS if is_told and settings.evolution.asynchronous else 4

    @property
    def step_size(self) -> int:
        return self.children

    def members_wanted(self, generation: Generation) -> int:
        return self.parameters.members

    def founders(self, generation: Generation, rng: Generator) -> Array:
        """A Latin hypercube: each gene's values are spread evenly over its range."""
        count = math.ceil(_FOUNDERS / generation.size) * generation.size
        strata = rng.permuted(np.tile(np.arange(count), (generation.genome.length, 1)), axis=1).T
        points = (strata + rng.random(strata.shape)) / count
        return np.ascontiguousarray(UnitCube(generation.genome).genomes(points))

    def propose(self, generation: Generation, rng: Generator) -> BroodBuilder:
        costs, size = generation.costs, generation.size
        kept = self._kept(costs)  # the founders, or what a fork inherits, may be too many
        members = generation.genomes[kept]
        forecast = self._forecast(generation, members, generation.state.population.scores[kept])
        if forecast.is_flat:  # a model would only tour the corners of the space
            parents = generation.ids[-1].repeat(size)
            return generation.children(generation.genome.random(rng, size), parents, JUMP)
        breeder = Breeder(self.space, members, costs[kept], rng)
        if _is_stuck(generation) and rng.random() < _PROBING:
            candidates, listed = breeder.probes(_BRED + size), _PROBES * size
        else:
            candidates = self._ranked_candidates(breeder, forecast, max(_BRED, 4 * size))
            listed = max(_SHORTLIST, 2 * size)
        shortlist = candidates[_new_rows(generation, candidates.genomes)[:listed]]
        features, pending = self.space.features(shortlist.genomes), generation.pending
        rows, annotations = forecast.choose(
            features, min(size, generation.room), self.space.features(pending[-_MOST_PENDING:])
        )
        chosen = shortlist[rows]
        parents = generation.ids[kept][chosen.parents]
        return generation.children(chosen.genomes, parents, chosen.steps.tolist(), annotations)

    def survivors(self, generation: Generation, children: Children) -> Flags:
        return self._kept(np.concatenate((children.member_costs, children.costs)))

    def observe(self, generation: Generation, children: Children) -> Memory:
        """The models' hyperparameters, which take one step a generation; and the headway."""
        stay = self.survivors(generation, children)
        genomes = np.concatenate((generation.genomes, children.genomes))
        learnt = self._forecast(generation, genomes[stay], children.all_scores[stay]).learnt()
        return learnt | Headway.after(generation, children).memory("headway")

    def restarts(self, generation: Generation) -> bool:
        # Under `rescore` only members can be the run's best, so a restart would lose it.
        if generation.ranking.settings.evolution.rescore or len(generation.ranking.signs) > 1:
            return False
        patience = _LEAST_IDLE + _IDLE_A_GENE * len(self.space.choices)
        return Headway.of(generation).idle >= max(patience, _IDLE_GENERATIONS * self.children)

    def rescored(self, generation: Generation) -> Ints:
        """Only the best few, since scoring the whole record again would use up any budget."""
        return np.sort(generation.costs.argsort(kind="stable")[: generation.size])

    def _kept(self, costs: Floats) -> Flags:
        """The best and the newest, of individuals that are in the order of their birth."""
        most, kept = self.parameters.members, np.zeros(len(costs), bool)
        best = round(_BEST_SHARE * most)
        kept[costs.argsort(kind="stable")[:best]] = True
        kept[np.flatnonzero(~kept)[best - most :]] = True
        return kept

    def _forecast(self, generation: Generation, genomes: Array, scores: Floats) -> Forecast:
        features = self.space.features(genomes)
        return Forecast(features, self.space.choices, scores, generation.ranking, generation.memory)

    def _ranked_candidates(self, breeder: Breeder, forecast: Forecast, count: int) -> Candidates:
        """So many candidates and the variants of their best, the most promising first."""
        features, candidates = self.space.features, breeder.bred(count)
        promise = forecast.promise(features(candidates.genomes))
        for _ in range(_ROUNDS):
            best = np.argsort(-promise, kind="stable")[:_FAVOURITES]
            favourites = candidates[np.resize(best, _VARIANTS)]
            directions = forecast.downhill(breeder.rng, features(favourites.genomes[:_GUIDED]))
            variants = breeder.refined(favourites, directions)
            candidates += variants
            promise = np.append(promise, forecast.promise(features(variants.genomes)))
        return candidates[np.argsort(-promise, kind="stable")]


def _is_stuck(generation: Generation) -> bool:
    births_since_best = generation.ids[-1] - generation.ids[generation.costs.argmin()]
    return len(generation.ranking.signs) == 1 and births_since_best >= _PATIENCE


def _new_rows(generation: Generation, genomes: Array) -> Ints:
    """The rows that repeat nobody; and repeats only to make up a generation."""
    keys = generation.genome.fingerprints(np.concatenate((generation.genomes, genomes)))
    first_of_kind = np.zeros(len(keys), bool)
    first_of_kind[np.unique(keys, return_index=True)[1]] = True
    new = first_of_kind[len(generation.ids) :] & generation.is_new(genomes)
    return np.argsort(~new, kind="stable")[: max(np.count_nonzero(new), generation.size)]
