"""An experiment: complete, checked settings, with the objects that they name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evodb.arrays import Array
from evodb.config.dotted import overridden
from evodb.config.request import Request
from evodb.errors import EvodbError
from evodb.events import Step
from evodb.genomes.base import Genome
from evodb.operators.base import Variation
from evodb.problems.base import Problem
from evodb.problems.table.data import TrainingData
from evodb.randomness import breeding_stream
from evodb.settings import Settings, Tree, plain
from evodb.strategies.base import Strategy
from evodb.strategies.decisions import REPAIR
from evodb.strategies.novelty import NOVELTY, novelty_effect


@dataclass
class Experiment:
    request: Request
    settings: Settings
    genome: Genome
    data: TrainingData | None
    problem: Problem
    strategy: Strategy
    repair: Variation | None
    search_code: dict[str, Any]  # the user's own operators, repair and strategy
    stop_when: Callable[..., Any] | None
    callback: Callable[..., Any] | None

    def __post_init__(self) -> None:
        folder = self.request.base("problem.command")
        self.fingerprint = self.problem.fingerprint(self.search_code, folder)

    @cached_property
    def tree(self) -> Tree:
        """The settings as a run stores them. Where to send code is not among them."""
        return overridden(plain(self.settings), {"evaluation.dask": None})

    def seeds(self, without: Iterable[Any] = ()) -> Array:
        """The genomes of the solutions in `evolution.start`."""
        settings, genome, seeds = self.settings, self.genome, []
        left_out = set(map(repr, without))
        for number, given in enumerate(settings.evolution.start, 1):
            if repr(given) in left_out:
                continue
            rng = breeding_stream(settings.seed, 0, -number % 2**32)
            try:
                seeds.append(genome.parse_seed(given, rng, settings.problem.scaling))
            except EvodbError as error:
                raise EvodbError(f"starting solution {number} does not fit: {error}") from None
        return np.array(seeds, genome.dtype).reshape(-1, genome.length)

    def steps(self, first_number: int) -> dict[str, Step]:
        """The named steps by which a child can be made, in the order in which they act."""
        effects = dict(self.strategy.step_effects())
        if self.settings.evolution.distinct:
            effects[NOVELTY] = novelty_effect(self.genome), True
        if self.repair:
            effects[REPAIR] = self.repair.effect, self.repair.mutates
        return {
            name: Step(number, name, effect, mutates)
            for number, (name, (effect, mutates)) in enumerate(effects.items(), first_number)
        }
