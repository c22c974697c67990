"""The genetic algorithm on a ring of islands, between which the best members migrate.

A migrant is the same individual on another island, so it needs no birth and no evaluation.
Annotations belong to births. So each migration is noted on one of the children that are bred on
the migrant's new island, in the generation at whose start it arrives.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from evodb.arrays import NO_INTS, Flags, Floats, Ints, ranges, starts
from evodb.errors import EvodbError, require
from evodb.events import ISLAND, MIGRANT, MIGRANT_FROM
from evodb.genomes.base import Genome
from evodb.recording.brood import BroodBuilder
from evodb.settings import Count, Positive, Settings, parse, split_named
from evodb.state import Memory
from evodb.strategies.base import Ingredients
from evodb.strategies.generation import Children, Generation
from evodb.strategies.genetic import Genetic
from evodb.strategies.survival import elites, not_culled

_USUAL_SIZE = 25  # of an island


class Parameters(Struct):
    islands: Annotated[int, Meta(ge=2, le=1000)] = 4
    interval: Positive = 10  # generations from one migration to the next
    migrants: Count = 2  # that leave each island each time


class _Island(NamedTuple):
    """An island that has members."""

    number: int
    genetic: Genetic
    rows: Ints  # of its members, among all
    generation: Generation  # as if there were no other members


class Islands(Genetic):
    """Its memory is the island on which each member lives: its home."""

    name = "islands"
    observes_everything = True

    def __init__(self, ingredients: Ingredients) -> None:
        require(not ingredients.settings.evolution.asynchronous, "islands cannot be asynchronous")
        self.parameters = _parameters(ingredients.settings)
        ingredients = replace(ingredients, parameters={})
        super().__init__(ingredients)
        require(self.evolution.elite_interval == 1, "islands take no evolution.elite_interval")
        sizes = np.bincount(self._dealt(self.evolution.population), minlength=self.count)
        self.genetics = [self._genetic(ingredients, size) for size in sizes.tolist()]

    def _genetic(self, ingredients: Ingredients, size: int) -> Genetic:
        """The algorithm of one island."""
        evolution = msgspec.structs.replace(self.evolution, population=size)
        settings = msgspec.structs.replace(ingredients.settings, evolution=evolution)
        migrants = self.parameters.migrants
        try:
            require(size > migrants, "evolution.strategy.migrants must be fewer than that")
            genetic = Genetic(replace(ingredients, settings=settings))
            needed = max(2, migrants)  # a pair to recombine, and a birth to note each migrant
            enough = genetic.survival.children(evolution.elites) >= needed
            require(enough, f"it must breed at least {needed} children at a time")
        except EvodbError as error:
            raise EvodbError(f"an island has a population of {size}, and {error}") from None
        return genetic

    @classmethod
    def default_population(cls, settings: Settings, genome: Genome) -> int:
        usual = super().default_population(settings, genome)
        return max(usual, _USUAL_SIZE * _parameters(settings).islands)

    @property
    def count(self) -> int:
        return self.parameters.islands

    @property
    def step_size(self) -> int | None:
        on_each = super().step_size
        return on_each and on_each * self.count

    def founder_annotations(self, count: int) -> dict[str, Floats]:
        return {ISLAND: self._dealt(count).astype(float)}

    def propose(self, generation: Generation, rng: Generator) -> BroodBuilder:
        before, after = self._homes(generation), self._homes_after_migration(generation)
        islands = list(self._islands(generation, after))
        counts = _brood_sizes(islands)
        if counts.sum() > generation.room:  # there may be too few births to note the migrants
            after, islands = before, list(self._islands(generation, before))
            counts = _cut(_brood_sizes(islands), generation.room)
        builder = self._bred(generation, islands, counts, rng)
        birthplaces = np.repeat([island.number for island in islands], counts)
        builder.brood.annotations = _annotations(birthplaces, generation.ids, before, after)
        return builder

    def _bred(
        self, generation: Generation, islands: list[_Island], counts: Ints, rng: Generator
    ) -> BroodBuilder:
        """One brood, island after island. An operator sees one island's copies at a time."""
        genome, parent_ids = generation.genome, []
        for (_, genetic, _, local), count in zip(islands, counts.tolist(), strict=True):
            parent_ids.append(genetic._parents(genetic._plan(local), rng, count))
        parts = [slice(*ends) for ends in pairwise(starts(counts[counts > 0]).tolist())]
        revisited, copies = self._revisited(generation), []
        for island, ids, stop in zip(islands, parent_ids, counts.cumsum().tolist(), strict=True):
            if revisited and len(ids) > 1 and revisited in island.generation.ids:
                ids[-1], copies = revisited, [stop - 1]
                parts = [slice(it.start, stop - 1) if it.stop == stop else it for it in parts]
        builder = BroodBuilder(
            genome, generation.state, np.concatenate(parent_ids), int(counts.sum())
        )
        self._vary(generation, builder, rng, parts, copies)
        return builder

    def survivors(self, generation: Generation, children: Children) -> Flags:
        elders, homes = len(generation.ids), self._recorded_homes(generation, children)
        stay = np.zeros(len(homes), bool)
        for number, genetic, members, local in self._islands(generation, homes[:elders]):
            rows = (homes == number).nonzero()[0]
            stay[rows] = genetic.survival.stay(
                children.all_scores[rows],
                len(members),
                genetic._plan(local).protected,
                generation.ranking,
            )
            if not stay[rows].any():  # an island outlives a brood that is culled whole
                stay[members] = True
        return stay

    def observe(self, generation: Generation, children: Children) -> Memory:
        # A fork is also shown generations that had other islands, or none.
        settings = generation.ranking.settings
        name, _ = split_named(settings.evolution.strategy)
        if name != self.name or _parameters(settings).islands != self.count:
            return {}
        ids = np.concatenate((generation.ids, children.ids))
        return {"ids": ids, "homes": self._recorded_homes(generation, children)}

    def rescored(self, generation: Generation) -> Ints:
        islands = self._islands(generation, self._homes_after_migration(generation))
        rows = [rows[genetic.rescored(local)] for _, genetic, rows, local in islands]
        return np.sort(np.concatenate(rows))

    def returning(self, generation: Generation) -> Ints:
        return NO_INTS

    def _dealt(self, individuals: int) -> Ints:
        """Homes for those that have none, given out in turn."""
        return np.arange(individuals) % self.count

    def _homes(self, generation: Generation) -> Ints:
        if not (memory := generation.memory):
            return self._dealt(len(generation.ids))
        return np.asarray(memory["homes"][memory["ids"].searchsorted(generation.ids)])

    def _homes_after_migration(self, generation: Generation) -> Ints:
        """The best of each island move on to the next, but one member always remains."""
        homes = self._homes(generation)
        if generation.number % self.parameters.interval:
            return homes
        after = homes.copy()
        for number, _, rows, local in self._islands(generation, homes):
            kept = not_culled(local.state.population.scores, generation.ranking)
            costs = np.where(kept, local.costs, np.inf)
            leaving = elites(costs, min(self.parameters.migrants, len(rows) - 1))
            after[rows[leaving]] = (number + 1) % self.count
        return after

    def _recorded_homes(self, generation: Generation, children: Children) -> Ints:
        """Of the members, once they have migrated, and then of the children."""
        homes, noted = self._homes(generation), children.annotations
        birthplaces = noted.get(ISLAND, NO_INTS).astype(np.int64)
        if MIGRANT in noted:
            noting = ~np.isnan(noted[MIGRANT])
            homes[generation.ids.searchsorted(noted[MIGRANT][noting])] = birthplaces[noting]
        return np.concatenate((homes, birthplaces))

    def _islands(self, generation: Generation, homes: Ints) -> Iterator[_Island]:
        for number, genetic in enumerate(self.genetics):
            if len(rows := (homes == number).nonzero()[0]):
                state = generation.state.copy()
                state.population = state.population.take(rows)
                local = Generation(generation.genome, generation.ranking, state, generation.steps)
                yield _Island(number, genetic, rows, local)


def _parameters(settings: Settings) -> Parameters:
    _, given = split_named(settings.evolution.strategy)
    return parse(given, Parameters, "evolution.strategy.")


def _brood_sizes(islands: list[_Island]) -> Ints:
    return np.array(
        [
            genetic.survival.children(len(genetic._plan(local).protected))
            for _, genetic, _, local in islands
        ]
    )


def _cut(counts: Ints, room: int) -> Ints:
    """How many children each island has, if they take turns until the room is used up."""
    turns = ranges(np.zeros_like(counts), counts)
    places = np.arange(len(counts)).repeat(counts)
    return np.bincount(places[turns.argsort(kind="stable")[:room]], minlength=len(counts))


def _annotations(birthplaces: Ints, ids: Ints, before: Ints, after: Ints) -> dict[str, Floats]:
    """Each child's island. An island's first children also note a new arrival each."""
    annotations = {ISLAND: birthplaces.astype(float)}
    if len(moved := (before != after).nonzero()[0]):
        migrants, origins = np.full((2, len(birthplaces)), np.nan)
        for island in np.unique(after[moved]):
            arrivals = moved[after[moved] == island]
            noting = (birthplaces == island).nonzero()[0][: len(arrivals)]
            migrants[noting], origins[noting] = ids[arrivals], before[arrivals]
        annotations |= {MIGRANT: migrants, MIGRANT_FROM: origins}
    return annotations
