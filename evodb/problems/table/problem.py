"""A table, with a metric, as the problem."""

from functools import cached_property
from pathlib import Path
from typing import Any, cast

from evodb.evaluation.executors import Executor
from evodb.gep.chromosome import GEP
from evodb.operators.base import Variation
from evodb.operators.ranking import Ranking
from evodb.problems.base import Problem
from evodb.problems.table import factors, magnitudes, polish, shapes, tuning
from evodb.problems.table.data import TrainingData, table_digest
from evodb.problems.table.executor import TableExecutor
from evodb.problems.table.metrics import OwnMetric, TableMetric
from evodb.problems.table.scoring import TableScorer
from evodb.problems.table.units import Units
from evodb.problems.table.variation import TableVariation
from evodb.settings import Settings
from evodb.tables.dataset import Dataset

# Importing these modules is what lists their operators in OPERATORS.
__all__ = ["TableProblem", "factors", "magnitudes", "polish", "shapes", "tuning"]


class TableProblem(Problem):
    genome: GEP
    caps_calls = False

    def __init__(
        self, settings: Settings, genome: GEP, data: TrainingData, metric: TableMetric
    ) -> None:
        super().__init__(settings, genome)
        self.data, self.metric, self.units = data, metric, None
        self.polishes = settings.problem.polish
        if (problem := settings.problem).units:
            self.units = Units(problem.units, data.train.columns, problem.dimensionless_constants)

    @cached_property
    def table_scorer(self) -> TableScorer:
        return TableScorer(self.data.train, self.genome, self.metric, self.ranking(), self.units)

    @property
    def width(self) -> int:
        return self.table_scorer.width

    def ranking(self) -> Ranking:
        ideal, tolerance = self.metric.perfection(self.data.train.target)
        return Ranking(self.settings, ideal, tolerance)

    def datasets(self) -> dict[str, Dataset]:
        train, test = self.data.train, self.data.test
        return {"train": train, "test": test} if test else {"train": train}

    def code(self) -> list[Any]:
        own = [self.metric.metric.function] if isinstance(self.metric, OwnMetric) else []
        return own + super().code()

    def _data(self) -> dict[str, Any]:
        return {"table": table_digest(self.data.train)}

    def bind(self, operator: Variation) -> None:
        cast(TableVariation, operator).bind(self.table_scorer)

    def executor(self, attempts_folder: Path) -> Executor:
        return self._cached(TableExecutor(self.table_scorer))
