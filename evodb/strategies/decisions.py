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
from evodb.recording.pending import PendingBroods
from evodb.state import Memory, State
from evodb.store.reader import Rules
from evodb.strategies.base import BuiltIn, Strategy
from evodb.strategies.founders import Imported, founded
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
    seeds: Array  # for the first generation of a run, or of a fork
    imported: Imported | None
    repair: Variation | None
    seen: Seen | None  # under `distinct`
    pending: PendingBroods

    def __post_init__(self) -> None:
        self.own_steps = {name: self.steps[name] for name in self.strategy.step_effects()}
        self.novelty = self.seen and Novelty(self.genome, self.seen, self.repair)
        own = not isinstance(self.strategy, BuiltIn)
        self._attributes = _attributes(self.strategy) if own else None

    def remember(self, brood: Brood, state: State) -> None:
        if self.seen:
            self.seen.add(brood.first_id, self.genome.fingerprints(brood.genomes))
        if self.rules.is_asynchronous:
            self.pending.add(brood, state)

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
    """For the generation after `state`. Only `breed` draws random numbers.

    A `barren` generation has no births, and only waits for those who are pending.
    """

    def __init__(self, breeding: Breeding, state: State, barren: bool = False) -> None:
        self.breeding, self.state, rules = breeding, state, breeding.rules
        self.evolution = evolution = rules.ranking.settings.evolution
        self.generation = Generation(
            breeding.genome, rules.ranking, state, breeding.own_steps, breeding.seen
        )
        number, self.barren = self.generation.number, barren
        self.is_interlude = is_interlude(breeding, state)
        breeds = not (self.is_interlude or barren)
        self.founding = breeds and (
            number == 0 or self._stalled() or breeding.strategy.restarts(self.generation)
        )
        self.fewest_founders = 0  # that are to be scored
        self.returns: Ints = NO_INTS
        self.rescored: Ints = NO_INTS  # rows of the population
        if self.is_interlude and rules.rescore:
            self.rescored = np.arange(len(state.population))
        elif breeds and not self.founding:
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
        room = calls - len(self.rescored) - len(self.state.pending)
        self.generation.room = min(self.generation.room, room)
        return self.is_interlude or room > 0

    def breed(self) -> BroodBuilder:
        breeding, state, genome = self.breeding, self.state, self.breeding.genome
        seed = breeding.rules.ranking.settings.seed
        rng = breeding_stream(seed, self.generation.number, state.draws)
        if self.is_interlude or self.barren:
            seeds = breeding.seeds if self.is_interlude else breeding.seeds[:0]
            builder = founded(genome, state, None, seeds, seeds[:0])
            builder.brood.annotations = breeding.strategy.founder_annotations(len(seeds))
        elif self.founding:
            builder = self._founders(rng)
        else:
            builder = breeding.strategy.propose(self.generation, rng)
            breeding.require_unchanged_strategy()
            if not (isinstance(builder, BroodBuilder) and builder.state is state):
                raise EvodbError("a strategy's propose must return generation.children(...)")
            if breeding.novelty and (changes := breeding.novelty.draw(rng, builder.brood.genomes)):
                builder.apply(changes, breeding.steps[NOVELTY])
        known = len(self.imported.genomes) if self.imported else 0  # their scores must stay true
        repair = breeding.repair if known < builder.size else None
        if repair and (repairs := repair.draw(rng, genome, builder.genomes[known:])):
            builder.apply(repairs.shifted(known), breeding.steps[REPAIR])
        breeding.remember(builder.finish(), state)
        return builder

    @property
    def imported(self) -> Imported | None:
        """Those of its brood that need no scoring."""
        return self.breeding.imported if self.state.next_id == 1 else None

    def _founders(self, rng: Generator) -> BroodBuilder:
        breeding, room, imported = self.breeding, self.generation.room, self.imported
        seeds = breeding.seeds[: room if self.state.next_id == 1 else 0]
        given = np.concatenate((imported.genomes, seeds)) if imported else seeds
        drawn = breeding.strategy.founders(self.generation, rng)[len(given) :]
        if (lacking := self.fewest_founders - len(seeds) - len(drawn)) > 0:
            drawn = np.concatenate((drawn, breeding.genome.random(rng, lacking)))
        drawn = drawn[: room - len(seeds)].copy()
        if breeding.novelty:
            rows, renewed = breeding.novelty.renewed(rng, np.concatenate((given, drawn)))
            is_drawn = rows >= len(given)
            drawn[rows[is_drawn] - len(given)] = renewed[is_drawn]
        builder = founded(breeding.genome, self.state, imported, seeds, drawn)
        builder.brood.annotations |= breeding.strategy.founder_annotations(builder.size)
        return builder

    def survivors(self, brood: Brood, scored: Ints, scores: Floats) -> tuple[Flags, Memory]:
        """Who stays, given the latest `scores` of the population and then of the arrivals; and
        what the strategy now remembers. The ids in `scored` are those of the round."""
        if self.is_interlude:
            return np.ones(len(scores), bool), self._memory_after_interlude(brood, scores)
        if self.founding:
            stay, memory = self._after_founding(brood, scored, scores)
        elif self.breeding.rules.is_asynchronous:
            stay, memory = self._after_arrivals(scored, scores)
        else:
            stay, memory = self._by_strategy(Children(self.generation, brood, scores))
        if not np.count_nonzero(stay):  # the population outlives a brood that is culled whole
            stay[: len(self.state.population)] = True
        return stay, memory

    def _memory_after_interlude(self, brood: Brood, scores: Floats) -> Memory:
        strategy, rules = self.breeding.strategy, self.breeding.rules
        if strategy.observes_everything and not len(self.state.pending):
            return observed(strategy, self.generation, Children(self.generation, brood, scores))
        has_new_best = rules.ranking.best(scores) >= len(self.state.population)
        return {} if rules.rescore or has_new_best else self.state.memory

    def _after_founding(self, brood: Brood, arrivals: Ints, scores: Floats) -> tuple[Flags, Memory]:
        strategy, ranking = self.breeding.strategy, self.breeding.rules.ranking
        memory: Memory = {}
        if strategy.observes_everything:
            memory = observed(strategy, self.generation, Children(self.generation, brood, scores))
        stay = not_culled(scores, ranking)
        stay[: len(self.state.population) + arrivals.searchsorted(brood.first_id)] = False
        if self.generation.number > 0:
            return stay, memory | stored_form(strategy.kept_over_restart(self.state.memory))
        if brood.parent_ids[0] == Founding.IMPORTED:
            ranked = ranking.costs(scores).argsort(kind="stable")
            stay[ranked[stay[ranked]][strategy.members_wanted(self.generation) :]] = False
        return stay & self.are_viable(scores), memory

    def _after_arrivals(self, arrivals: Ints, scores: Floats) -> tuple[Flags, Memory]:
        """The strategy judges its own children. A founder that comes late just joins, and one
        that was born before the last restart does not."""
        state, pending, members = self.state, self.breeding.pending, len(self.state.population)
        born = pending.generations(arrivals)
        is_current = born >= state.epoch_start
        is_child = is_current & (born >= self.breeding.rules.generation)
        is_child &= ~np.isin(arrivals, pending.founders_among(arrivals))
        stay = np.append(np.ones(members, bool), is_current)
        stay[members:] &= not_culled(scores[members:], self.breeding.rules.ranking)
        if not is_child.any():
            return stay, state.memory
        shown, ids = np.append(np.ones(members, bool), is_child), arrivals[is_child]
        children = Children(self.generation, pending.gathered(ids), scores[shown], ids)
        stay[shown], memory = self._by_strategy(children)
        return stay, memory

    def _by_strategy(self, children: Children) -> tuple[Flags, Memory]:
        strategy = self.breeding.strategy
        stay = np.array(strategy.survivors(self.generation, children))
        if stay.dtype != bool or stay.shape != (len(children.all_scores),):
            raise EvodbError("a strategy's survivors is a bool for each member, then each child")
        memory = observed(strategy, self.generation, children) if has_memory(strategy) else {}
        self.breeding.require_unchanged_strategy()
        return stay, memory

    def are_viable(self, scores: Floats) -> bool:
        """Whether founders with these scores can start a run."""
        ranking = self.breeding.rules.ranking
        fitness = scores[not_culled(scores, ranking), FITNESS]
        scored = fitness[~np.isnan(fitness)]
        may_redraw = self.may_draw(self.state.draws + 1)
        if self.breeding.genome.zero_is_unviable and ranking.signs[0] < 0 and may_redraw:
            return bool(scored.any())
        return len(scored) > 0


def is_interlude(breeding: Breeding, state: State) -> bool:
    """Whether the next generation is the first of a fork that has something to score before it can
    breed: its population under a new fitness, new seeds, or those whom its source left pending."""
    rules = breeding.rules
    if not 0 < rules.generation == state.generation + 1:
        return False
    has_pending = len(state.pending) > 0 and not rules.is_asynchronous
    return rules.rescore or has_pending or len(breeding.seeds) > 0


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
