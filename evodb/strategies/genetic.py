"""The genetic algorithm: select parents, vary copies of them, and choose survivors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from evodb.arrays import NO_INTS, Flags, Floats, Ints
from evodb.errors import require
from evodb.events import SIZE, Effect, Operations
from evodb.operators.base import Parents
from evodb.operators.selection import SELECTIONS, ByScore
from evodb.recording.brood import BroodBuilder
from evodb.settings import parse, parse_named
from evodb.strategies.base import BuiltIn, Ingredients
from evodb.strategies.decisions import YOUTH
from evodb.strategies.generation import Children, Generation
from evodb.strategies.survival import SURVIVALS, elites, not_culled

_REFINING = 5  # generations


class _Plan(NamedTuple):
    """What follows from a generation's members alone."""

    generation: Generation
    costs: Floats  # for selection
    protected: Ints  # the rows of the elites
    returning: Ints


class Genetic(BuiltIn):
    name = "genetic"
    uses_operators = True

    def __init__(self, ingredients: Ingredients) -> None:
        # Its settings are keys of their own, so it takes no parameters.
        parse(ingredients.parameters, Struct, "evolution.strategy.")
        self.evolution = evolution = ingredients.settings.evolution
        self.operators = ingredients.operators
        self._has_refiner = any(each.is_for_best for each in self.operators.values())
        self.selection = parse_named(evolution.selection, SELECTIONS, "evolution.selection")
        self.survival = SURVIVALS[evolution.survivors](evolution)
        self._latest_plan: _Plan | None = None
        require(
            evolution.elites < evolution.population,
            "evolution.elites must be fewer than the population",
        )
        require(
            len(ingredients.settings.problem.directions) == 1
            or not isinstance(self.selection, ByScore),
            "several objectives need selection by tournament or by rank",
        )
        self.survival.check()

    def step_effects(self) -> Mapping[str, tuple[Effect, bool]]:
        return {name: (each.effect, each.mutates) for name, each in self.operators.items()}

    @property
    def step_size(self) -> int | None:
        return self.survival.children(0) if self.survival.steady else None

    def propose(self, generation: Generation, rng: Generator) -> BroodBuilder:
        plan = self._plan(generation)
        size = self.survival.children(len(plan.protected) + len(plan.returning))
        size = min(size, generation.room)
        # An only child needs a second copy, the donor, to recombine with.
        parent_ids = self._parents(plan, rng, max(size, 2))
        copies = []
        if size > 1 and (revisited := self._revisited(generation)) is not None:
            parent_ids[-1], copies = revisited, [size - 1]
        builder = BroodBuilder(generation.genome, generation.state, parent_ids, size)
        self._vary(generation, builder, rng, [slice(0, len(parent_ids) - len(copies))], copies)
        return builder

    def _vary(
        self,
        generation: Generation,
        builder: BroodBuilder,
        rng: Generator,
        parts: Sequence[slice],
        copies: Sequence[int],
    ) -> None:
        """An operator sees one of the brood's `parts` at a time. The `copies` are only refined."""
        state, genomes = generation.state, builder.genomes
        groups = [
            (part.start, genomes[part], Parents(state.population, builder.parent_rows[part]))
            for part in parts
        ]
        for name, operator in self.operators.items():
            found = []
            if operator.is_for_best:
                champion = state.archive.scores[:1]
                if operations := operator.refine(rng, genomes[: builder.size], champion, copies):
                    found.append(operations)
            else:
                for first, rows, parents in groups:
                    if operations := operator.vary(rng, generation.genome, rows, parents):
                        found.append(operations.shifted(first))
            if found:
                builder.apply(Operations.joined(found), generation.steps[name])

    def _revisited(self, generation: Generation) -> int | None:
        """The best member, if a copy of it is to be refined. A child that beats the whole run was
        refined at birth. A founder was not; nor a new best since a restart, which is now and then.
        """
        if not self._has_refiner:
            return None
        state, members = generation.state, generation.state.population
        best = generation.ranking.best(members.scores)
        is_due = state.generation == state.epoch_start
        if members.ids[best] not in state.archive.ids[:1]:
            is_recent = generation.number - members.entered[best] <= _REFINING
            is_due |= is_recent and generation.number % _REFINING == 0
        return int(members.ids[best]) if is_due else None

    def survivors(self, generation: Generation, children: Children) -> Flags:
        elders, protected = len(generation.state.population), self._plan(generation).protected
        return self.survival.stay(children.all_scores, elders, protected, generation.ranking)

    def rescored(self, generation: Generation) -> Ints:
        if self.survival.elders_compete:
            return super().rescored(generation)
        return np.sort(self._plan(generation).protected)

    def returning(self, generation: Generation) -> Ints:
        return self._plan(generation).returning

    def _plan(self, generation: Generation) -> _Plan:
        if self._latest_plan and self._latest_plan.generation is generation:
            return self._latest_plan
        evolution, state, costs = self.evolution, generation.state, self._costs(generation)
        protected = returning = NO_INTS
        if evolution.elite_interval == 1:
            protected = elites(costs, evolution.elites)
        elif generation.number % evolution.elite_interval == 0:
            archive = state.archive[: evolution.elites]
            best_ever = archive.ids[not_culled(archive.scores, generation.ranking)]
            protected = np.isin(state.population.ids, best_ever).nonzero()[0]
            returning = np.setdiff1d(best_ever, state.population.ids)
        self._latest_plan = _Plan(generation, costs, protected, returning)
        return self._latest_plan

    def _costs(self, generation: Generation) -> Floats:
        costs, state = generation.costs, generation.state
        youth = 1 - (generation.number - state.epoch_start) / YOUTH
        if self.evolution.early_pressure and youth > 0:
            sizes = state.population.scores[:, SIZE]
            pressure = np.minimum(self.evolution.early_pressure * youth * sizes, 100)
            costs *= np.exp(np.where(costs > 0, pressure, -pressure))
        return costs

    def _parents(self, plan: _Plan, rng: Generator, count: int) -> Ints:
        population, ranking = plan.generation.state.population, plan.generation.ranking
        ids, scores, costs = population.ids, population.scores, plan.costs
        fit = costs < np.inf
        if self.evolution.cull_past is not None or self.evolution.cull_illegal:
            fit &= not_culled(scores, ranking)  # a fork may inherit what it would cull
        if np.count_nonzero(fit) < len(fit):
            if not fit.any():
                return rng.choice(ids, count)
            ids, scores, costs = ids[fit], scores[fit], costs[fit]
        return ids[self.selection.select(rng, costs, scores, ranking, count)]
