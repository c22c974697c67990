"""A Python function as the problem."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from evodb.evaluation.executors import Executor
from evodb.evaluation.function import FunctionFitness, extras_wanted
from evodb.genomes.base import Genome
from evodb.problems.base import Problem
from evodb.settings import Settings


class FunctionProblem(Problem):
    scores_in_processes = True
    fitness_type = FunctionFitness

    def __init__(
        self, settings: Settings, genome: Genome, function: Callable[..., Any], dask: Any
    ) -> None:
        super().__init__(settings, genome)
        self.function, self.dask = function, dask
        self.uses_folders = "folder" in extras_wanted(function)

    def code(self) -> list[Any]:
        return [self.function, *super().code()]

    def executor(self, attempts_folder: Path) -> Executor:
        self.fitness = self.fitness_type(
            self.function,
            self.genome,
            self.objectives,
            batch=self.settings.problem.batch,
            seed=self.settings.seed,
            names=self.settings.problem.objectives,
            attempts_folder=attempts_folder,
        )
        return self._on_workers(self.fitness, self.dask)
