"""The contract that every executor keeps."""

import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

from evodb.events import Status
from evodb.randomness import scoring_stream
from tests.support.executors import executor_of, failures, outcomes, scored, task_of
from tests.support.waiting import eventually

everywhere = pytest.mark.parametrize("workers", [1, 2])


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
    returned, nested = {"fitness": buffer}, {"fitness": [buffer.reshape(())]}
    assert not failures(scored(lambda x: buffer.fill(x[0]) or buffer, 10))
    assert not failures(scored(lambda x: buffer.fill(x[0]) or returned, 10))
    assert not failures(scored(lambda x: buffer.fill(x[0]) or nested, 10))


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
