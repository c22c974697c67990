"""The decisions of one generation: what every strategy shares, and where each is asked."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evodb.arrays import NO_INTS, Array, Flags, Floats, Ints
from evodb.errors import EvodbError
from evodb.events import FITNESS, Brood, Founding, Step
from evodb.genomes.base import Genome
from evodb.operators.base import Variation
from evodb.randomness import breeding_stream
from evodb.recording.brood import BroodBuilder
from evodb.state import Memory, State
from evodb.store.reader import Rules
from evodb.strategies.base import BuiltIn, Strategy
from evodb.strategies.generation import Children, Generation
from evodb.strategies.novelty import NOVELTY, Novelty
from evodb.strategies.seen import Seen
from evodb.strategies.survival import not_culled

REPAIR = "repair"  # the step that follows those of any strategy
_USUAL_POPULATION = 100
YOUTH = 100  # generations from each start, over which `early_pressure` fades away


@dataclass
class Breeding:
    """What stays the same from one generation to the next."""

    strategy: Strategy
    genome: Genome
    rules: Rules
    steps: Mapping[str, Step]
    seeds: Array
    repair: Variation | None
    seen: Seen | None  # under `distinct`

    def __post_init__(self) -> None:
        self.own_steps = {name: self.steps[name] for name in self.strategy.step_effects()}
        self.novelty = self.seen and Novelty(self.genome, self.seen, self.repair)
        own = not isinstance(self.strategy, BuiltIn)
        self._attributes = _attributes(self.strategy) if own else None

    def remember(self, brood: Brood) -> None:
        if self.seen:
            self.seen.add(brood.first_id, self.genome.fingerprints(brood.genomes))

    def require_unchanged_strategy(self) -> None:
        """What a user's strategy keeps in itself would be lost at a resume."""
        if self._attributes is None:
            return
        for name, (value, size) in _attributes(self.strategy).items():
            old_value, old_size = self._attributes.get(name, (None, -1))
            if value is not old_value or size != old_size:
                raise EvodbError(
                    f"the strategy changed self.{name}, which a resumed run would not remember; "
                    "return it from `observe`, and read it from `generation.memory`"
                )


def _attributes(strategy: Strategy) -> dict[str, tuple[object, int]]:
    """Each attribute's value, and its length if it is a container that can grow."""
    return {
        name: (value, len(value) if isinstance(value, list | dict | set) else 0)
        for name, value in vars(strategy).items()
    }


class Decisions:
    """For the generation after `state`. Only `breed` draws random numbers."""

    def __init__(self, breeding: Breeding, state: State) -> None:
        self.breeding, self.state, rules = breeding, state, breeding.rules
        self.evolution = evolution = rules.ranking.settings.evolution
        self.generation = Generation(
            breeding.genome, rules.ranking, state, breeding.own_steps, breeding.seen
        )
        number = self.generation.number
        # A fork under a new fitness first spends a generation on scoring what it inherited.
        self.catching_up = rules.rescore and 0 < rules.generation == number
        self.founding = not self.catching_up and (
            number == 0 or self._stalled() or breeding.strategy.restarts(self.generation)
        )
        self.returns: Ints = NO_INTS
        self.rescored: Ints = NO_INTS  # rows of the population
        if self.catching_up:
            self.rescored = np.arange(len(state.population))
        elif not self.founding:
            self.returns = breeding.strategy.returning(self.generation)
            if evolution.rescore:
                self.rescored = breeding.strategy.rescored(self.generation)

    def may_draw(self, draws: int) -> bool:
        """Whether founders may be drawn once more, after so many unviable draws. A small population
        that `auto` chose gets as many founders in all as one of the usual size."""
        evolution = self.evolution
        share = min(1, evolution.population / _USUAL_POPULATION)
        return draws * (share if "population" in evolution.chosen else 1) <= evolution.redraws

    def _stalled(self) -> bool:
        state, evolution = self.state, self.evolution
        if not evolution.restart_after:
            return False
        # While early pressure holds formulas back, a lack of progress means nothing.
        grown = state.epoch_start + YOUTH if evolution.early_pressure else state.epoch_start
        return state.generation - max(state.epoch_generation, grown) >= evolution.restart_after

    def fit_within(self, calls: int) -> bool:
        """Keep the generation to so many calls, or say that it cannot be done."""
        self.generation.room = calls - len(self.rescored)
        return self.catching_up or self.generation.room > 0

    def breed(self) -> BroodBuilder:
        breeding, state, genome = self.breeding, self.state, self.breeding.genome
        if self.catching_up:
            builder = BroodBuilder(genome, state, NO_INTS, 0)
            builder.finish()
            return builder
        seed = breeding.rules.ranking.settings.seed
        rng = breeding_stream(seed, self.generation.number, state.draws)
        if self.founding:
            builder = self._founders(rng)
        else:
            builder = breeding.strategy.propose(self.generation, rng)
            breeding.require_unchanged_strategy()
            if not (isinstance(builder, BroodBuilder) and builder.state is state):
                raise EvodbError("a strategy's propose must return generation.children(...)")
            if breeding.novelty and (changes := breeding.novelty.draw(rng, builder.brood.genomes)):
                builder.apply(changes, breeding.steps[NOVELTY])
        if breeding.repair and (repairs := breeding.repair.draw(rng, genome, builder.genomes)):
            builder.apply(repairs, breeding.steps[REPAIR])
        breeding.remember(builder.finish())
        return builder

    def _founders(self, rng: Generator) -> BroodBuilder:
        breeding = self.breeding
        seeds = breeding.seeds if self.state.next_id == 1 else breeding.seeds[:0]
        drawn = breeding.strategy.founders(self.generation, rng)[len(seeds) :]
        genomes = np.concatenate((seeds, drawn))[: self.generation.room]
        seeded = np.arange(len(genomes)) < len(seeds)
        if breeding.novelty:
            rows, renewed = breeding.novelty.renewed(rng, genomes)
            genomes[rows[~seeded[rows]]] = renewed[~seeded[rows]]
        origins = np.where(seeded, int(Founding.SEEDED), int(Founding.DRAWN))
        builder = BroodBuilder(breeding.genome, self.state, origins, len(genomes), genomes)
        builder.brood.annotations = breeding.strategy.founder_annotations(len(genomes))
        return builder

    def survivors(self, brood: Brood, scores: Floats) -> tuple[Flags, Memory]:
        """Who stays, given the latest scores of the population and then of its children; and
        what the strategy now remembers."""
        elders, strategy = len(self.state.population), self.breeding.strategy
        memory: Memory = {}
        if strategy.observes_everything and (self.founding or self.catching_up):
            memory = observed(strategy, self.generation, Children(self.generation, brood, scores))
        if self.catching_up:
            return np.ones(elders, bool), memory
        if self.founding:
            stay = not_culled(scores, self.breeding.rules.ranking)
            stay[:elders] = False
            if self.generation.number == 0:
                return stay & self._viable(scores[stay, FITNESS]), memory
            memory |= stored_form(strategy.kept_over_restart(self.state.memory))
        else:
            children = Children(self.generation, brood, scores)
            stay = np.array(strategy.survivors(self.generation, children))
            if stay.dtype != bool or stay.shape != (len(scores),):
                raise EvodbError(
                    "a strategy's survivors is a bool for each member, then each child"
                )
            if has_memory(strategy):
                memory = observed(strategy, self.generation, children)
            self.breeding.require_unchanged_strategy()
        if not np.count_nonzero(stay):  # the population outlives a brood that is culled whole
            stay[:elders] = True
        return stay, memory

    def _viable(self, fitness: Floats) -> bool:
        scored = fitness[~np.isnan(fitness)]
        may_redraw = self.may_draw(self.state.draws + 1)
        maximising = self.breeding.rules.ranking.signs[0] < 0
        if self.breeding.genome.zero_is_unviable and maximising and may_redraw:
            return bool(scored.any())
        return len(scored) > 0


def has_memory(strategy: Strategy) -> bool:
    return type(strategy).observe is not Strategy.observe


def observed(strategy: Strategy, generation: Generation, children: Children) -> Memory:
    return stored_form(strategy.observe(generation, children))


def stored_form(returned: Memory) -> Memory:
    """A strategy's memory, in the very form in which a checkpoint would give it back."""
    if not isinstance(returned, dict):
        raise EvodbError("a strategy's observe must return a dict of arrays")
    memory = {}
    for name, value in returned.items():
        array = memory[name] = np.array(value)
        if not (isinstance(name, str) and name.isidentifier() and array.dtype.kind in "biuf"):
            raise EvodbError(
                f"a strategy's memory holds numbers under plain names, unlike {name!r}"
            )
    return memory
