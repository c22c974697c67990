"""Scores formulas on a table, in this process."""

from evodb.evaluation.executors import Executor, Report
from evodb.evaluation.interrupts import current_watch
from evodb.events import Results, Task
from evodb.problems.table.scoring import TableScorer


class TableExecutor(Executor):
    """Scores a whole task at once, in this process."""

    def __init__(self, scorer: TableScorer) -> None:
        self.scorer = scorer

    def score(self, task: Task, report: Report, leave: int = 0) -> None:
        with current_watch().guard():  # a metric or primitive may be the user's
            scores = self.scorer.score_brood(task.genomes)
        report(Results.of(task.ids, scores))

    def close(self) -> None:
        self.scorer.close()
