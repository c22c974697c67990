"""An outside program as the problem."""

from pathlib import Path
from typing import Any

from evodb.evaluation.command import CommandFitness
from evodb.evaluation.executors import Executor
from evodb.genomes.base import Genome
from evodb.problems.base import Problem
from evodb.settings import Settings


class CommandProblem(Problem):
    """`folder` is what the command's paths are relative to."""

    scores_in_processes = uses_folders = True

    def __init__(
        self, settings: Settings, genome: Genome, command: list[str], folder: Path, dask: Any
    ) -> None:
        super().__init__(settings, genome)
        self.command, self.folder, self.dask = command, folder, dask

    def _data(self) -> dict[str, Any]:
        return {"command": self.command}

    def executor(self, attempts_folder: Path) -> Executor:
        fitness = CommandFitness(
            self.command,
            self.folder,
            attempts_folder,
            self.genome,
            self.objectives,
            self.settings.seed,
            self.settings.problem.objectives,
        )
        return self._on_workers(fitness, self.dask)
