"""An evolutionary search whose operators are used as often as they earn credit.

A run has two phases. In the *sprint*, the best of parents and children stay, and the very best
breed most. When that stalls, new founders start *lines*: each member has one child, which can
replace only its own parent. Lines are slower, but keep their variety, and so end better. Whenever
they stall, more start.
"""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from evodb.arrays import Array, Flags, Floats, Ints
from evodb.errors import require
from evodb.events import ROW, Brood, Effect
from evodb.genomes.base import Genome
from evodb.genomes.effects import apply
from evodb.recording.brood import BroodBuilder
from evodb.settings import Settings, parse
from evodb.state import Memory
from evodb.strategies import repertoire
from evodb.strategies.base import BuiltIn, Ingredients
from evodb.strategies.generation import Children, Generation
from evodb.strategies.penalty import penalised_costs
from evodb.strategies.survival import after_duels

_FADING = 0.95  # the share of an operator's record that is left after a generation
_NOTE_EVERY = 10  # generations, between those whose first child is annotated with the rates
_INFEASIBLE_SHARE = 0.1  # of the members, which may rank above the best feasible one
_MOST_LINES, _MOST_LOCI = 3200, 1_000_000  # past either, a restart adds no more lines
_SPRINT_PATIENCE, _LINES_PATIENCE = 20, 100  # the fewest generations that make a stall


class Parameters(Struct):
    growth: Annotated[float, Meta(ge=1, le=10)] = 2.0  # of the number of lines, at each stall


class Adaptive(BuiltIn):
    name = "adaptive"

    def __init__(self, ingredients: Ingredients) -> None:
        self.growth = parse(ingredients.parameters, Parameters, "evolution.strategy.").growth
        settings, genome = ingredients.settings, ingredients.genome
        require(genome.kind != "gep", 'the strategy "adaptive" does not evolve formulas')
        require(
            len(settings.problem.directions) == 1,
            'the strategy "adaptive" needs a single objective',
        )
        self.crossovers = repertoire.crossovers(genome)
        self.operators = self.crossovers | repertoire.mutations(genome)
        self.steps = tuple(self.operators)
        self.rescores = settings.evolution.rescore
        self.is_permutation = genome.kind == "permutation"
        # A parent's rank is a uniform number to this power. Uniform crossover thrives on variety,
        # whereas a permutation gains most from steps on the very best.
        self.pressure = 5.0 if self.is_permutation else 1.8
        # Roughly how many tries it takes to see all that one small step can reach.
        self.neighbourhood = genome.length * (genome.length if self.is_permutation else 20)

    def step_effects(self) -> Mapping[str, tuple[Effect, bool]]:
        return {name: (each.effect, each.mutates) for name, each in self.operators.items()}

    @classmethod
    def default_population(cls, settings: Settings, genome: Genome) -> int:
        """Enough for a hundred generations. Fewer members gain sooner, and more run faster."""
        budget = settings.stop.evaluations
        return min(max(budget // 100, 10), 100) if budget else 100

    def propose(self, generation: Generation, rng: Generator) -> BroodBuilder:
        """One operator leads the whole brood, which is much quicker than a share for each."""
        parent_ids = generation.ids[self._parent_rows(generation, rng)]
        builder = BroodBuilder(generation.genome, generation.state, parent_ids, len(parent_ids))
        rates = self._rates(generation.memory)
        # In this race each operator comes first with a chance that is its rate.
        race = [self.steps[k] for k in (rng.standard_exponential(len(rates)) / rates).argsort()]
        leader, rows = race[0], np.arange(builder.size)
        if leader in self.crossovers:
            self._cross(leader, generation, builder, rng)
            rows = rows[~generation.is_new(builder.genomes)]
        elif not (self.is_permutation or _in_lines(generation)):
            # Mutants of the best alone would use up the founders' variety too soon.
            self._cross("uniform", generation, builder, rng)
        mutations = [name for name in race if name not in self.crossovers]
        self._mutate(mutations, rows, generation, builder, rng)
        if generation.number % _NOTE_EVERY == 0:
            self._note(rates, builder.brood)
        return builder

    def survivors(self, generation: Generation, children: Children) -> Flags:
        members, costs = len(generation.ids), _costs(generation, children.all_scores)
        # The penalty may prefer others, but the best by the run's own rule always stays.
        costs[generation.ranking.best(children.all_scores)] = -np.inf
        if _in_lines(generation):
            return after_duels(costs[:members], costs[members:], children.parent_rows, members)
        # Among equals the youngest stay, so that neutral changes can drift.
        stay = np.zeros(len(costs), bool)
        stay[::-1][costs[::-1].argsort(kind="stable")[: generation.size]] = True
        return stay

    def observe(self, generation: Generation, children: Children) -> Memory:
        """A child that beats its parent is credit to the last operator that changed it."""
        members, costs = len(generation.ids), _costs(generation, children.all_scores)
        improved = costs[members:] < costs[children.parent_rows]
        nobody = len(self.steps)
        makers = np.full(len(improved), nobody)
        for name, rows in children.changed_rows.items():
            makers[rows] = self.steps.index(name)
        memory = generation.memory or self._blank_memory(generation)
        for key, counted in (("applied", makers), ("improved", makers[improved])):
            memory[key] = _FADING * memory[key] + np.bincount(counted, minlength=nobody)[:nobody]
        if generation.ranking.best(children.all_scores) >= members:
            memory["last_gain"] = np.array(generation.number)
        return memory

    def restarts(self, generation: Generation) -> bool:
        # Under `rescore` only members can be the run's best, so a restart would lose it.
        if self.rescores or not generation.state.memory:
            return False
        last_gain = int(generation.state.memory["last_gain"])
        patience = max(
            _LINES_PATIENCE if _in_lines(generation) else _SPRINT_PATIENCE,
            self.neighbourhood / len(generation.ids),
            (last_gain - generation.state.epoch_start) / 4,
        )
        # Asynchronous ask and tell has a generation for each score.
        patience *= max(1, generation.size * generation.number / generation.state.next_id)
        return generation.state.generation - last_gain >= patience

    def founders(self, generation: Generation, rng: Generator) -> Array:
        genome, count = generation.genome, generation.size
        if _in_lines(generation):
            most = min(_MOST_LINES, _MOST_LOCI // genome.length)
            count = max(count, min(int(self.growth * len(generation.ids)), most))
        return genome.random(rng, count)

    def _blank_memory(self, generation: Generation) -> Memory:
        none = np.zeros(len(self.steps))
        return {"applied": none, "improved": none, "last_gain": np.array(generation.number)}

    def _rates(self, memory: Memory) -> Floats:
        """In proportion to each operator's share of improved children. One that has lain idle
        looks ever more promising as its record fades, and so is tried again."""
        if not memory:
            return np.full(len(self.steps), 1 / len(self.steps))
        promise = (memory["improved"] + 0.5) / (memory["applied"] + 1)
        return np.asarray(promise / promise.sum())

    def _parent_rows(self, generation: Generation, rng: Generator) -> Ints:
        members = len(generation.ids)
        if _in_lines(generation):
            return generation.turns(np.arange(members))[: generation.room]
        costs = _costs(generation, generation.state.population.scores)
        unit = rng.random(min(generation.size, generation.room))
        ranks = (members * unit**self.pressure).astype(np.int64)
        return costs.argsort(kind="stable")[ranks]

    def _cross(
        self, name: str, generation: Generation, builder: BroodBuilder, rng: Generator
    ) -> None:
        if operations := self.operators[name].draw(rng, generation.genome, builder.genomes):
            builder.apply(operations, generation.steps[name])

    def _mutate(
        self,
        names: list[str],
        rows: Ints,
        generation: Generation,
        builder: BroodBuilder,
        rng: Generator,
    ) -> None:
        """Give each of `rows` the first of these mutations that makes a new genome of it."""
        kept = {}
        for name in names:
            if not len(rows):
                break
            trials = builder.genomes.take(rows, axis=0)
            if drawn := self.operators[name].draw(rng, generation.genome, trials):
                apply(drawn, trials, drawn.values)
                kept[name] = drawn.where(generation.is_new(trials)[drawn.sites[:, ROW]])
                places = kept[name].sites[:, ROW].copy()
                kept[name].sites[:, ROW] = rows[places]
                rows = np.delete(rows, places)
        for name in sorted(kept, key=self.steps.index):  # the order in which replay applies them
            builder.apply(kept[name], generation.steps[name])

    def _note(self, rates: Floats, brood: Brood) -> None:
        """Store the rates with the first child alone; a row for every birth would be slow."""
        for name, rate in zip(self.steps, rates, strict=True):
            values = np.full(len(brood.genomes), np.nan)
            values[0] = rate
            brood.annotations[f"{name} rate"] = values


def _in_lines(generation: Generation) -> bool:
    """Lines follow any restart. Where members are too few for them, a sprint adds more."""
    return generation.state.epoch_start > 0 and len(generation.ids) >= generation.size


def _costs(generation: Generation, scores: Floats) -> Floats:
    ahead = int(_INFEASIBLE_SHARE * len(generation.ids))
    return np.array(penalised_costs(scores, generation.ranking, ahead))
