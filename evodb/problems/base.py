"""What every problem provides."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from evodb.arrays import Floats
from evodb.errors import EvodbError
from evodb.evaluation.cache import Cached
from evodb.evaluation.executors import Executor
from evodb.evaluation.placement import make_executor
from evodb.evaluation.scorer import Fitness
from evodb.events import FITNESS, Results, Task
from evodb.genomes.base import Genome
from evodb.operators.base import Variation
from evodb.operators.ranking import Ranking
from evodb.settings import Settings
from evodb.tables.dataset import Dataset
from evodb.usercode.fingerprint import Fingerprint


class Problem:
    """Where scores come from: a table, a function, a command, or the outside."""

    scores_in_processes = False  # whether `workers` counts processes that each score individuals
    uses_folders = False  # whether its attempts may leave files
    caps_calls = True  # whether `evaluations` is a cap on calls, not a count of individuals
    polishes = False  # whether a brood is scored and tuned before it is born, as by `fit`

    def __init__(self, settings: Settings, genome: Genome) -> None:
        self.settings, self.genome = settings, genome
        self.objectives = len(settings.problem.directions)

    @property
    def width(self) -> int:
        """The number of columns of its score matrices."""
        return FITNESS + self.objectives

    @property
    def caches_calls(self) -> bool:
        return self.scores_in_processes and self.settings.problem.deterministic

    def ranking(self) -> Ranking:
        """Who is better than whom, and the perfect score if there is one."""
        return Ranking(self.settings)

    def datasets(self) -> dict[str, Dataset]:
        """The rows to store with the run, as "train" and perhaps "test"."""
        return {}

    def code(self) -> list[Any]:
        """The user's Python on which the scores depend."""
        return [primitive.function for primitive in self.genome.own_primitives]

    def fingerprint(self, search_code: dict[str, Any], folder: Path) -> Fingerprint:
        """Of all that the scores depend on, and of the user's code that steers the search."""
        depends_on = self.settings.problem.depends_on
        return Fingerprint(
            fitness=self.code(),
            search=search_code,
            depends_on=depends_on,
            folder=folder,
            **self._data(),
        )

    def _data(self) -> dict[str, Any]:
        """What a `Fingerprint` needs besides code and `depends_on`."""
        return {}

    def executor(self, attempts_folder: Path) -> Executor | None:
        """What scores individuals; None if the run waits to be told."""
        raise NotImplementedError

    def bind(self, operator: Variation) -> None:
        """Give an operator the table that it looks at."""
        raise EvodbError(f"{operator.name} is for a table")

    def _cached(self, executor: Executor) -> Executor:
        evolution = self.settings.evolution
        size = max(evolution.population, evolution.children or 0)
        return Cached(executor, self.genome, self.width, size)

    def _on_workers(self, fitness: Fitness, dask: Any) -> Executor:
        evaluation = self.settings.evaluation
        executor = make_executor(fitness, evaluation.workers, evaluation.timeout, dask)
        return self._cached(executor) if self.caches_calls else executor

    @contextmanager
    def scorer(self) -> Iterator[Callable[[Task], Floats]]:
        """A function from a task to its scores, for scoring that is not recorded."""
        with TemporaryDirectory() as folder:
            executor = self.executor(Path(folder))
            if executor is None:
                raise EvodbError("this run's scores came through `tell`, and cannot be recomputed")

            def score(task: Task) -> Floats:
                scores = np.empty((len(task), self.width))

                def report(results: Results) -> None:
                    scores[task.ids.searchsorted(results.ids)] = results.scores

                if len(task):
                    executor.score(task, report)
                return scores

            with closing(executor):
                yield score
