"""The contract that every executor keeps, and the tools that their own tests share."""

import os
import signal
import sys
import threading
import time
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from evodb.evaluation.executors import make_executor
from evodb.events import FITNESS, Status, Task
from evodb.genomes.vectors import Reals
from evodb.problems.function import FunctionProblem
from evodb.randomness import scoring_stream

GENOME = Reals(2, 0, 10_000)
everywhere = pytest.mark.parametrize("workers", [1, 2])


def task_of(count):
    """Individual i has the genome [i, i]."""
    ids = np.arange(1, count + 1)
    return Task(3, ids, np.column_stack([ids, ids]).astype(float))


def executor_of(function, workers=1, timeout=None, batch=False, dask=None):
    problem = FunctionProblem(function, GENOME, 1, batch, seed=5)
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


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@everywhere
@pytest.mark.parametrize("count", [0, 1, 3000])
def test_every_individual_is_scored_once(workers, count):
    assert not failures(scored(lambda x: x[0], count, workers=workers))


@everywhere
@pytest.mark.parametrize("batch", [False, True])
def test_bad_rows_fail_alone(workers, batch):
    def score(x):
        first = x[..., 0].copy()
        x[:] = 0  # must not be seen when a batch is tried again
        if (first == 5).any():
            raise ValueError("nul \0, lone \ud800, long " + "x" * 100_000)
        if (first == 60).any():
            sys.exit(2)
        return np.where(first == 61, np.nan, first)

    found = scored(score, 100, workers=workers, batch=batch)
    assert failures(found) == {5: Status.ERROR, 60: Status.ERROR, 61: Status.INVALID}
    message = found[5][2]
    assert "in score" in message and "ValueError: nul" in message and "scorer.py" not in message
    assert b"\0" not in message.encode() and len(message) < 5000
    assert "SystemExit: 2" in found[60][2]


def test_a_batch_is_one_call_and_few_more_than_its_rows_when_all_fail():
    sizes = []
    scored(lambda x: sizes.append(len(x)) or x[:, 0], 512, batch=True)
    assert sizes == [512]
    found = scored(lambda x: sizes.append(len(x)) or 1 / 0, 512, batch=True)
    assert set(failures(found).values()) == {Status.ERROR}
    assert len(sizes) < 600


@everywhere
def test_rng_depends_on_the_individual_alone(workers):
    single = scored(lambda x, rng: rng.random(), 20, workers=workers)
    batch = scored(lambda x, rng: [each.random() for each in rng], 20, workers=workers, batch=True)
    assert single == batch
    assert single[9][1] == scoring_stream(5, 3, 9).random()


def test_a_function_may_reuse_what_it_returns():
    buffer = np.zeros(1)
    returned = {"fitness": buffer}
    assert not failures(scored(lambda x: buffer.fill(x[0]) or buffer, 10))
    assert not failures(scored(lambda x: buffer.fill(x[0]) or returned, 10))


@pytest.mark.parametrize("timeout", [None, 60])
def test_results_arrive_while_a_later_call_is_stuck(timeout, tmp_path):
    def score(x):
        if x[0] == 4:
            eventually((tmp_path / "3").exists)
            time.sleep(0.05)
        return x[0]

    seconds = {}

    def report(results):
        assert not results.statuses.any()
        seconds.update(zip(results.ids, results.seconds, strict=True))
        (tmp_path / str(results.ids[-1])).touch()

    with executor_of(score, timeout=timeout) as executor:
        executor.score(task_of(5), report)
    assert seconds[4] >= 0.05


@everywhere
@pytest.mark.parametrize("pause", [0, 0.3])
def test_what_report_raises_is_passed_on(workers, pause):
    def report(results):
        raise OSError("disk full")

    with executor_of(lambda x: time.sleep(pause * (x[0] == 4)) or x[0], workers) as executor:
        with pytest.raises(OSError, match="disk full"):
            executor.score(task_of(5), report)
        assert not failures(outcomes(executor, task_of(3)))


@pytest.mark.parametrize("timeout", [None, 60])
def test_an_interrupt_reports_what_has_finished(timeout):
    driver = os.getpid()

    def score(x):
        if x[0] == 4:
            os.kill(driver, signal.SIGINT)
            threading.Event().wait(60)
        return x[0]

    reported = set()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with executor_of(score, timeout=timeout) as executor, pytest.raises(KeyboardInterrupt):
            executor.score(task_of(6), lambda results: reported.update(results.ids))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert reported == {1, 2, 3}
