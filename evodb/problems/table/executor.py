"""Scores formulas on a table, in this process."""

from collections.abc import Callable

from evodb.events import Results, Task
from evodb.problems.table.scoring import TableScorer


class TableExecutor:
    """Scores a whole task at once, in this process."""

    def __init__(self, problem: TableScorer) -> None:
        self.problem = problem

    def score(self, task: Task, report: Callable[[Results], None]) -> None:
        report(Results.of(task.ids, self.problem.score(task.genomes)))

    def close(self) -> None:
        self.problem.close()
