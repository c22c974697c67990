"""Scoring a task on an executor, with no run around it."""

from contextlib import closing

import numpy as np

from evodb.evaluation.function import FunctionFitness
from evodb.evaluation.placement import make_executor
from evodb.events import FITNESS, Status, Task
from evodb.genomes.vectors import Reals

GENOME = Reals(2, 0, 10_000)


def task_of(count):
    """Individual i has the genome [i, i]."""
    ids = np.arange(1, count + 1)
    return Task(3, ids, np.column_stack([ids, ids]).astype(float))


def executor_of(function, workers=1, timeout=None, batch=False, dask=None):
    problem = FunctionFitness(function, GENOME, 1, batch, seed=5)
    return closing(make_executor(problem, workers, timeout, dask))


def outcomes(executor, task):
    """The status, fitness and message of each id, which must be reported exactly once."""
    reports = []
    executor.score(task, reports.append)
    assert sorted(each for results in reports for each in results.ids) == task.ids.tolist()
    return {
        each: (Status(status), score[FITNESS], results.messages.get(each))
        for results in reports
        for each, status, score in zip(results.ids, results.statuses, results.scores, strict=True)
    }


def scored(function, count, **options):
    with executor_of(function, **options) as executor:
        return outcomes(executor, task_of(count))


def failures(found):
    assert all(score == each for each, (status, score, _) in found.items() if status == Status.OK)
    return {each: status for each, (status, _, _) in found.items() if status != Status.OK}
