"""The decisions of a generation: who is born, who is scored again, and who stays."""

import numpy as np
from numpy.random import Generator

from evodb.arrays import NO_INTS, Array, Flags, Floats, Ints
from evodb.engine.experiment import Experiment
from evodb.events import DRAWN, FITNESS, SEEDED, SIZE, Step
from evodb.gep.chromosome import GEP
from evodb.operators import survival
from evodb.operators.base import Variation
from evodb.randomness import breeding_stream
from evodb.record.brood import BroodBuilder
from evodb.state import State
from evodb.store.reader import Rules

_YOUTH = 100  # generations from each start, over which `early_pressure` fades away


class Search:
    """The plan for the generation after `state`. Only `breed` draws random numbers."""

    def __init__(self, experiment: Experiment, rules: Rules, state: State) -> None:
        self.experiment, self.state, self.ranking = experiment, state, rules.ranking
        self.evolution = evolution = experiment.settings.evolution
        self.generation = state.generation + 1
        # A fork under a new fitness first spends a generation on scoring what it inherited.
        self.catching_up = rules.rescore and 0 < rules.generation == self.generation
        # While early pressure holds formulas back, a lack of progress means nothing.
        grown = state.epoch_start + _YOUTH * bool(evolution.early_pressure)
        stalled = (
            0 < evolution.restart_after <= state.generation - max(state.epoch_generation, grown)
        )
        self.founding = not self.catching_up and (self.generation == 0 or stalled)
        self.protected = self.returns = self.rescored = NO_INTS
        population = state.population
        if self.catching_up:
            self.rescored = np.arange(len(population))
        elif not self.founding:
            self.costs = self.ranking.costs(population.scores)
            youth = 1 - (self.generation - state.epoch_start) / _YOUTH
            if evolution.early_pressure and youth > 0:
                sizes = np.minimum(
                    evolution.early_pressure * youth * population.scores[:, SIZE], 100
                )
                self.costs *= np.exp(np.where(self.costs > 0, sizes, -sizes))
            if evolution.elite_interval == 1:
                self.protected = survival.elites(self.costs, evolution.elites)
            elif self.generation % evolution.elite_interval == 0:
                archive = state.archive[: evolution.elites]
                elites = archive.ids[survival.not_culled(archive.scores, self.ranking)]
                self.protected = np.isin(population.ids, elites).nonzero()[0]
                self.returns = np.setdiff1d(elites, population.ids)
            if evolution.rescore:
                everyone = evolution.survivors != "generational"
                self.rescored = np.arange(len(population)) if everyone else np.sort(self.protected)

    def breed(self, pipeline: list[tuple[Step, Variation]]) -> BroodBuilder:
        experiment, state = self.experiment, self.state
        genome = experiment.genome
        rng = breeding_stream(experiment.settings.seed, self.generation, state.draws)
        if self.catching_up:
            builder, pipeline = BroodBuilder(genome, state, NO_INTS, 0), []
        elif self.founding:
            kinds, founders = self._founders(rng)
            builder = BroodBuilder(genome, state, kinds, len(kinds), founders)
            pipeline = [stage for stage in pipeline if stage[0].operator == "repair"]
        else:
            size = self._children()
            builder = BroodBuilder(genome, state, self._parents(rng, max(size, 2)), size)
        for step, operator in pipeline:
            if operations := operator.draw(rng, genome, builder.genomes):
                builder.apply(operations, step)
        builder.finish()
        return builder

    def _founders(self, rng: Generator) -> tuple[Ints, Array]:
        founders = self.experiment.genome.random(rng, self.evolution.population)
        kinds = np.full(len(founders), DRAWN)
        if self.state.next_id == 1:
            seeds = self.experiment.seeds
            founders[: len(seeds)], kinds[: len(seeds)] = seeds, SEEDED
        return kinds, founders

    def _children(self) -> int:
        evolution = self.evolution
        if evolution.survivors == "generational":
            return evolution.population - len(self.protected) - len(self.returns)
        return evolution.children or (
            2 if evolution.survivors == "steady_state" else evolution.population
        )

    def _parents(self, rng: Generator, count: int) -> Ints:
        population, selection = self.state.population, self.experiment.selection
        ids, scores, costs = population.ids, population.scores, self.costs
        fit = costs < np.inf
        if self.evolution.cull_past is not None or self.evolution.cull_illegal:
            fit &= survival.not_culled(
                scores, self.ranking
            )  # a fork may inherit what it would cull
        if np.count_nonzero(fit) < len(fit):
            if not fit.any():
                return rng.choice(ids, count)
            ids, scores, costs = ids[fit], scores[fit], costs[fit]
        return ids[selection.select(rng, costs, scores, self.ranking, count)]

    def survivors(self, scores: Floats) -> Flags:
        """Who stays, given the latest scores of the population and then of its children."""
        elders = len(self.state.population)
        if self.catching_up:
            return np.ones(elders, bool)
        if not self.founding:
            stay = survival.survivors(scores, elders, self.protected, self.ranking)
        else:
            stay = survival.not_culled(scores, self.ranking)
            stay[:elders] = False
            if self.generation == 0:
                return stay & self._viable(scores[stay, FITNESS])
        if not np.count_nonzero(stay):  # the population outlives a brood that is culled whole
            stay[:elders] = True
        return stay

    def _viable(self, fitness: Floats) -> bool:
        scored = fitness[~np.isnan(fitness)]
        may_redraw = self.state.draws < self.evolution.redraws
        zero_is_none = isinstance(self.experiment.genome, GEP) and self.ranking.signs[0] < 0
        return bool(scored.any() if zero_is_none and may_redraw else len(scored))
