"""The seam behind which every search sits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evodb.arrays import NO_INTS, Array, Flags, Floats, Ints
from evodb.events import Effect
from evodb.genomes.base import Genome
from evodb.operators.base import Variation
from evodb.recording.brood import BroodBuilder
from evodb.settings import Settings, Tree
from evodb.state import Memory
from evodb.strategies.generation import Children, Generation

STRATEGIES: dict[str, type[BuiltIn]] = {}

_DEAR = 20_000  # evaluations


def dear_budget(settings: Settings) -> int | None:
    """The budget of evaluations, if it is small enough that each is worth some thought."""
    budget = settings.stop.evaluations
    return budget if budget and budget <= _DEAR else None


class Strategy:
    """Decides who is born and who stays. Subclass it, name its `steps`, and write `propose`.

    A run must resume as if it had never stopped. So draw only from `rng`, and keep nothing in the
    object that changes: what a strategy learns, it returns from `observe`.
    """

    steps: Sequence[str] = ()  # the ways in which it makes a child, as `origin` will name them

    def propose(self, generation: Generation, rng: Generator) -> BroodBuilder:
        """Make the generation's children, with `generation.children(...)`."""
        raise NotImplementedError

    def survivors(self, generation: Generation, children: Children) -> Flags:
        """Whether each member, and then each child, stays. By default the best do."""
        costs = np.concatenate((children.member_costs, children.costs))
        stay = np.zeros(len(costs), bool)
        stay[costs.argsort(kind="stable")[: generation.size]] = True
        return stay

    def observe(self, generation: Generation, children: Children) -> Memory:
        """What the next generation gets as its `memory`: a dict of arrays of numbers."""
        return generation.memory

    # Few strategies need to change what follows.

    # Whether it may crowd the edge of a region where the fitness fails. If so, scattered failures
    # are no sign of an outage, however many they are.
    nears_failures: ClassVar[bool] = False

    # Whether `observe` is shown every generation: founders too and, at a fork, those of any
    # strategy and fitness. Its memory is then never emptied for it.
    observes_everything: ClassVar[bool] = False

    def founders(self, generation: Generation, rng: Generator) -> Array:
        """The genomes that start a run, or a restart."""
        return generation.genome.random(rng, generation.size)

    def members_wanted(self, generation: Generation) -> int:
        """How many of the best stay, of a start that has imported individuals."""
        return generation.size

    def founder_annotations(self, count: int) -> dict[str, Floats]:
        """Numbers to store for each of so many founders."""
        return {}

    def restarts(self, generation: Generation) -> bool:
        """Whether new founders are to replace the population now."""
        return False

    def kept_over_restart(self, memory: Memory) -> Memory:
        return {}

    def step_effects(self) -> Mapping[str, tuple[Effect, bool]]:
        """For each step, its effect, and whether the values that it writes are mutations."""
        return dict.fromkeys(self.steps, (Effect.SET, True))

    def rescored(self, generation: Generation) -> Ints:
        """Under `rescore`, the rows of the members that are scored again."""
        return np.arange(len(generation.ids))

    def returning(self, generation: Generation) -> Ints:
        """The ids of those that come back from the archive of the best ever."""
        return NO_INTS

    @property
    def step_size(self) -> int | None:
        """The number of children, if a generation is a small step in which most members stay."""
        return None


@dataclass(frozen=True)
class Ingredients:
    """What a built-in strategy is made from."""

    settings: Settings
    genome: Genome
    parameters: Tree  # its own, from `strategy = { name = ..., ... }`
    operators: Mapping[str, Variation]


class BuiltIn(Strategy):
    """A strategy that settings can name. Its constructor refuses a problem that it cannot solve."""

    name: ClassVar[str]
    uses_operators: ClassVar[bool] = False  # and selection, elites and the like
    default_settings: ClassVar[Mapping[str, object]] = {}  # by dotted key, where they are unusual

    def __init_subclass__(cls) -> None:
        STRATEGIES[cls.name] = cls

    def __init__(self, ingredients: Ingredients) -> None:
        raise NotImplementedError

    @classmethod
    def default_population(cls, settings: Settings, genome: Genome) -> int:
        """Nothing else in a strategy may read the stop rules, since a resume can change them."""
        return settings.evolution.population
