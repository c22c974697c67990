"""CMA-ES with restarts. Its loop over phases also serves `hybrid`."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from evodb.arrays import NO_INTS, Array, Flags, Floats, Ints, is_among
from evodb.errors import require
from evodb.events import VIOLATION
from evodb.genomes.base import Genome
from evodb.randomness import learning_stream
from evodb.recording.brood import BroodBuilder
from evodb.settings import Settings, parse
from evodb.state import Memory
from evodb.strategies.base import BuiltIn, Ingredients
from evodb.strategies.continuous.gaussian import Gaussian, weighted_mean
from evodb.strategies.continuous.phase import Phase, Remembered, Sample
from evodb.strategies.continuous.sampling import CMAES, SCREENED, Sampling
from evodb.strategies.cube import UnitCube
from evodb.strategies.generation import Children, Generation

FIRST_SIZE = 0.2  # of the steps, as a share of each gene's range
_HUGE = 1e100
_LARGEST_BROOD, _MOST_LOCI = 5000, 2_000_000  # to which restarts may grow a generation


class Parameters(Struct):
    growth: Annotated[float, Meta(ge=1, le=10)] = 2.0  # of the population, at each restart
    screening: bool = False


@dataclass
class Tally(Remembered):
    """What is remembered over a restart."""

    phase: int = -1  # its place in `phases`, or -1 before the first of a start
    starts: int = 0
    samplings: int = 0  # that have ended
    descending: int = 0  # evaluations that went into descents
    best_loss: float = math.inf  # of a feasible child
    smooth: bool = False  # whether a descent has got anywhere


class Cmaes(BuiltIn):
    """The children replace the population, but for its best and any that are still to breed."""

    name = "cmaes"
    steps: tuple[str, ...] = (CMAES, SCREENED)
    nears_failures = True
    phases: ClassVar[tuple[type[Phase], ...]] = (Sampling,)
    parameter_type: ClassVar[type[Parameters]] = Parameters

    def __init__(self, ingredients: Ingredients) -> None:
        self.parameters = parse(ingredients.parameters, self.parameter_type, "evolution.strategy.")
        settings, genome = ingredients.settings, ingredients.genome
        needs = f"the strategy {self.name!r} needs"
        require(genome.kind in ("reals", "integers", "mixed"), f"{needs} reals, integers or mixed")
        require(len(settings.problem.directions) == 1, f"{needs} a single objective")
        self.settings, self.cube = settings, UnitCube(genome)
        self.free = (self.cube.low < self.cube.high).nonzero()[0]
        require(len(self.free), f"{needs} a gene that can vary")
        self._latest: tuple[Children, tuple[Tally, Phase | None]] | None = None
        self._proposing: tuple[Generation, tuple[Tally, Phase]] | None = None

    @classmethod
    def default_population(cls, settings: Settings, genome: Genome) -> int:
        return 4 + int(3 * math.log(genome.length))

    @property
    def step_size(self) -> int:
        return self.settings.evolution.population

    def restarts(self, generation: Generation) -> bool:
        # Under `rescore` only a member can be the best, so it starts afresh from that member.
        memory = generation.state.memory
        return "restart" in memory and not self.settings.evolution.rescore

    def founders(self, generation: Generation, rng: Generator) -> Array:
        return generation.genome.random(rng, self._count(generation, self._tally(generation)))

    def kept_over_restart(self, memory: Memory) -> Memory:
        tally = Tally.recalled(memory, "tally") if memory else Tally()
        tally.phase, tally.starts = -1, tally.starts + 1
        return tally.memory("tally")

    def propose(self, generation: Generation, rng: Generator) -> BroodBuilder:
        tally, phase = self._carried_over(generation) or self._recalled(generation)
        self._proposing = generation, (tally, phase)  # to spare `_learnt` recalling them again
        pending = self._points(generation.pending)
        proposal = phase.propose(self._count(generation, tally), rng, pending)
        points = np.zeros((len(proposal.points), generation.genome.length))
        points[:, self.free] = proposal.points
        parents = np.atleast_2d(proposal.parents)
        return generation.children(
            self.cube.genomes(points),
            parents=parents.repeat(len(points), axis=0) if len(parents) == 1 else parents,
            step=proposal.steps,
            annotations=proposal.annotations,
        )

    def rescored(self, generation: Generation) -> Ints:
        return np.array([generation.ranking.best(generation.scores)])

    def survivors(self, generation: Generation, children: Children) -> Flags:
        tally, phase = self._learnt(generation, children)
        ids = np.concatenate((generation.ids, children.ids))
        costs = np.concatenate((children.member_costs, children.costs))
        # The places go to the best, to those who are to breed, to the children, and to the rest.
        claims = np.full(len(ids), 2)
        claims[len(generation.ids) :] = 1
        order = ids.argsort(kind="stable")
        claims[order[ids.searchsorted(phase.parents() if phase else NO_INTS, sorter=order)]] = 0
        if self.settings.evolution.rescore:  # no stale score may pass for the best
            claims[self.rescored(generation)] = 0
        else:
            claims[costs.argmin()] = 0
        places = max(self._count(generation, tally), len(children.ids))
        stay: Flags = claims == 0
        stay[np.lexsort((costs, claims))[:places]] = True
        return stay

    def observe(self, generation: Generation, children: Children) -> Memory:
        tally, phase = self._learnt(generation, children)
        return tally.memory("tally") | (phase.memory("phase") if phase else {"restart": True})

    def _learnt(self, generation: Generation, children: Children) -> tuple[Tally, Phase | None]:
        """The state after these children; no phase means a restart. It is worked out once."""
        if self._latest and self._latest[0] is children:
            return self._latest[1]
        proposing, self._proposing = self._proposing, None
        is_at_hand = proposing and proposing[0] is generation
        tally, present = proposing[1] if proposing and is_at_hand else self._recalled(generation)
        scores = children.all_scores[len(generation.ids) :]
        sample = self._sample(generation, children.ids, children.genomes, scores)
        rng = learning_stream(generation.ranking.settings.seed, generation.number)
        if self.settings.evolution.asynchronous:
            present.gather(sample, self._count(generation, tally), rng)
        else:
            present.observe(sample, rng)
        self._note(tally, present, sample)
        tally.best_loss = sample.losses[sample.violations == 0].min(initial=tally.best_loss)
        phase: Phase | None = present
        if present.finished:
            phase = self._following(tally, generation, present, self._members(generation) + sample)
        tally.phase = self.phases.index(type(phase)) if phase else -1
        self._latest = children, (tally, phase)
        return tally, phase

    # `hybrid` changes the next three.

    def _first(self, tally: Tally, generation: Generation, members: Sample) -> Phase:
        """The phase with which a start begins."""
        ranked = members.ranked()
        seeded = self.settings.evolution.start and not tally.starts
        has_no_founders = self.settings.evolution.rescore and tally.samplings
        if seeded or has_no_founders or len(members) < 2:
            return self._sampling(tally, members, ranked[:1], FIRST_SIZE)
        parents = ranked[: len(members) // 2]
        # After a fork, the members may have come close together.
        size = min(FIRST_SIZE, members.points.std(axis=0).max() + 1e-6)
        return self._sampling(tally, members, parents, size)

    def _following(
        self, tally: Tally, generation: Generation, ended: Phase, members: Sample
    ) -> Phase | None:
        """The phase that goes on from these members, or None for a restart."""
        return None

    def _note(self, tally: Tally, phase: Phase, children: Sample) -> None:
        if isinstance(phase, Sampling) and phase.finished:
            tally.samplings += 1

    def _sampling(self, tally: Tally, members: Sample, parents: Sample, size: float) -> Sampling:
        gaussian = Gaussian.around(weighted_mean(parents.points), size, self._least_deviations())
        return Sampling.starting(
            gaussian, parents.ids, members, self.parameters.screening, tally.best_loss
        )

    def _least_deviations(self) -> Floats:
        """Enough that most children have one whole number changed, however many there are."""
        cube, count = self.cube, np.count_nonzero(self.cube.whole[self.free])
        steps = cube.points(cube.high) - cube.points(np.maximum(cube.high - 1, cube.low))
        share = 0.5 / math.sqrt(2 * math.log(2 + count))
        return np.asarray(np.where(cube.whole, share * steps, 0)[self.free])

    def _count(self, generation: Generation, tally: Tally) -> int:
        largest = max(generation.size, min(_LARGEST_BROOD, _MOST_LOCI // generation.genome.length))
        return min(
            int(generation.size * self.parameters.growth ** min(tally.samplings, 50)), largest
        )

    def _tally(self, generation: Generation) -> Tally:
        memory = generation.state.memory
        return Tally.recalled(memory, "tally") if memory else Tally()

    def _carried_over(self, generation: Generation) -> tuple[Tally, Phase] | None:
        """What the generation before has just learnt, which is quicker than recalling it."""
        latest, self._latest = self._latest, None
        if not latest or self.settings.evolution.asynchronous:
            return None
        children, (tally, phase) = latest
        follows = len(children.ids) and children.ids[-1] + 1 == generation.state.next_id
        return (tally, phase) if follows and phase and _has_parents(phase, generation) else None

    def _recalled(self, generation: Generation) -> tuple[Tally, Phase]:
        tally = self._tally(generation)
        if 0 <= tally.phase < len(self.phases):
            phase = self.phases[tally.phase].recalled(generation.state.memory, "phase")
            if _has_parents(phase, generation):
                return tally, phase
        return tally, self._first(tally, generation, self._members(generation))

    def _members(self, generation: Generation) -> Sample:
        return self._sample(generation, generation.ids, generation.genomes, generation.scores)

    def _sample(self, generation: Generation, ids: Ints, genomes: Array, scores: Floats) -> Sample:
        losses = _tamed(generation.ranking.losses(scores))
        return Sample(ids, self._points(genomes), losses, _tamed(scores[:, VIOLATION]))

    def _points(self, genomes: Array) -> Floats:
        return self.cube.points(genomes)[:, self.free]


def _has_parents(phase: Phase, generation: Generation) -> bool:
    """A fork to other parameters may expect members that its source did not keep."""
    return bool(is_among(phase.parents(), generation.state.population.ids).all())


def _tamed(values: Floats) -> Floats:
    """In the same order, but with none so large that arithmetic on it could overflow."""
    if not np.count_nonzero(huge := abs(values) > _HUGE):
        return values
    tamed = values.copy()
    tamed[huge] = np.sign(values[huge]) * _HUGE * (1 + np.log(abs(values[huge]) / _HUGE))
    return tamed
