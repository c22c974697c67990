"""A user's Python function as the fitness."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from evodb.events import Task
from evodb.genomes.base import Genome
from evodb.randomness import scoring_stream


class FunctionFitness:
    """Calls `function` on each phenotype, or with `batch` on all of them at once."""

    def __init__(
        self, function: Callable[..., Any], genome: Genome, objectives: int, batch: bool, seed: int
    ) -> None:
        self.function = function
        self.genome = genome
        self.objectives = objectives
        self.batch = batch
        self.seed = seed
        self._wants_rng = _wants_rng(function)

    def calls(self, task: Task) -> tuple[Callable[[Any], Any], Iterable[Any]]:
        """A function of one argument, and its argument for each individual or for the batch."""
        phenotypes = self.genome.decode(task.genomes)
        if not self._wants_rng:
            return self.function, [phenotypes] if self.batch else phenotypes
        streams = (scoring_stream(self.seed, task.generation, each) for each in task.ids.tolist())
        if self.batch:
            return self._call_with_rng, [(phenotypes, list(streams))]
        return self._call_with_rng, zip(phenotypes, streams, strict=True)

    def _call_with_rng(self, arguments: tuple[Any, Any]) -> Any:
        phenotype, rng = arguments
        return self.function(phenotype, rng=rng)


def _wants_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False
