"""`evodb.record`, with plain loops for optimisers."""

import logging
import math
import os
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import evodb
from evodb.outside import Change, Parentage
from tests.support.small_runs import sql

BOX = evodb.Reals(2, -5, 5)
POINTS = np.random.default_rng(0).uniform(-6, 6, (250, 2))  # some are out of bounds


class Counting:
    """Its count is no part of its fingerprint."""

    def __init__(self, function=lambda x: float(np.dot(x, x))):
        self.function = function

    def __call__(self, x):
        os.environ["CALLS"] = str(int(os.environ["CALLS"]) + 1)
        return self.function(x)


@pytest.fixture(autouse=True)
def _count(monkeypatch):
    monkeypatch.setenv("CALLS", "0")


def calls():
    return int(os.environ["CALLS"])


def record(score=None, genome=BOX, **settings):
    usual = {"direction": "minimize", "name": "mine"}
    return evodb.record(score or Counting(), genome, **usual | settings)


def test_single_calls_make_an_ordinary_run(db):
    with record(db=db) as objective:
        answers = list(map(objective, POINTS))
    run = objective.run
    assert answers == [x @ x for x in POINTS]
    assert (run.status, run.strategy, run.generations) == ("finished", "recorded", 2)
    assert run.best.genome.tolist() == POINTS[np.argmin(answers)].tolist()
    assert run.lineage() and run.blame() and run.founders() and not run.operators()
    assert run.replay(recompute=True, score=Counting()).rescored == 250
    run.report()


def test_a_script_that_died_is_answered_from_the_record(db, caplog):
    with pytest.raises(MemoryError), record(db=db) as objective:
        list(map(objective, POINTS[:130]))
        raise MemoryError
    assert evodb.open(db).run().best.fitness == min(x @ x for x in POINTS[:130])
    with record(db=db) as objective:
        assert list(map(objective, POINTS)) == [x @ x for x in POINTS]
    assert calls() == 250 and [row["births"] for row in objective.run.history()] == [100, 100, 50]
    assert not caplog.text
    objective.run.replay()


def test_a_script_that_asks_for_something_else_is_told_so_once(caplog):
    with record() as objective:
        objective.map(POINTS[:10])
    with caplog.at_level(logging.WARNING, "evodb"), record() as objective:
        answers = list(map(objective, POINTS[[0, 1, 20, 21, 7]]))
    assert answers == [x @ x for x in POINTS[[0, 1, 20, 21, 7]]] and calls() == 12
    assert caplog.text.count("after 2 answers from the record") == 1
    objective.run.replay()


def test_a_point_that_is_asked_twice_gets_its_answers_in_order():
    noisy = Counting(lambda x: float(calls()))
    for _ in range(2):
        with record(noisy) as objective:
            assert [objective([1, 1]) for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize(
    "answer",
    [
        (2.5,),
        [7],
        3,
        np.float32(0.1),
        np.array([1.5]),
        -math.inf,
        math.nan,
        None,
        {"fitness": 1.0, "constraints": {"heat": np.float64(2)}, "log": "ok", "seen": (1, 2)},
    ],
)
@pytest.mark.parametrize("workers", [1, 2])
def test_the_caller_gets_what_the_function_returned(answer, workers):
    for _ in range(2):
        with record(lambda x: answer, workers=workers) as objective:
            assert repr(objective([0, 0])) == repr(answer)
    assert objective.run.individuals == 1


def test_the_function_gets_the_callers_own_object():
    with record(lambda x: float(x.count(1)), evodb.Bits(3), workers=2) as objective:
        assert objective.map([[1, 0, 1], [0, 0, 1]]) == [2, 1]


def test_an_exception_that_the_script_survived_is_raised_again_from_the_record(caplog):
    fragile = Counting(lambda x: 1 / x[0])
    for _ in range(2):
        with record(fragile, retries=1) as objective:
            with pytest.raises(ZeroDivisionError):
                objective([0, 0])
            assert objective([2, 0]) == 0.5
    assert calls() == 3 and "something else" not in caplog.text
    objective.run.replay()


@pytest.mark.parametrize("together", [False, True])
def test_an_exception_that_ended_the_script_is_tried_again(together, caplog):
    def script():
        with record(Counting(lambda x: x[0] / (calls() != 2))) as objective:
            points = [[1, 0], [2, 0], [3, 0]]
            return objective.map(points) if together else list(map(objective, points))

    with pytest.raises(ZeroDivisionError):
        script()
    assert script() == script() == [1, 2, 3]
    assert calls() == 4 and "something else" not in caplog.text


def test_in_the_pool_a_time_out_is_the_worst_score_and_an_exception_has_its_traceback():
    def score(x):
        time.sleep(x[0])
        return 1 / x[1]

    with record(score, direction="maximize", timeout=0.3) as objective:
        assert objective.map([[0, 2], [9, 1]]) == [0.5, -math.inf]
        with pytest.raises(evodb.EvaluationError, match="ZeroDivisionError"):
            objective([0, 0])
    with record(score, direction="maximize") as objective:
        assert objective([9, 1]) == -math.inf


@pytest.mark.parametrize("asked_again", [POINTS[:6], POINTS[10:13]])
def test_a_batch_that_was_cut_short(asked_again):
    def score(x):
        if calls() == 4 and not os.environ.get("MENDED"):
            raise KeyboardInterrupt
        return float(x @ x)

    with pytest.raises(KeyboardInterrupt), record(Counting(score)) as objective:
        objective.map(POINTS[:6])
    for asked in (asked_again, POINTS[:6]):
        with record(Counting(score)) as objective:
            assert objective.map(asked) == [x @ x for x in asked]
        objective.run.replay()
    assert calls() == 1 + len({*map(tuple, asked_again), *map(tuple, POINTS[:6])})


def test_a_function_for_batches_with_two_objectives():
    both = {"direction": {"near": "minimize", "far": "maximize"}, "batch": True}
    with record(lambda x: x, **both) as objective:
        assert np.array_equal(objective.map(POINTS[:50]), POINTS[:50])
        objective.map(POINTS[50:99])
    dominated = [any((y[0] < x[0]) and (y[1] > x[1]) for y in POINTS[:99]) for x in POINTS[:99]]
    assert len(objective.run.front) == dominated.count(False)


def test_parents_and_operators_that_the_caller_reports(db):
    def script():
        with record(db=db) as objective:
            a, b = objective.calls([[4, 4], [3, 1]])
            objective.map([[5, 5], [5, 4]])  # so that they are members no more
            crossed = [Change("cross", [4, 1], mutates=False), Change("nudge", [2, 1])]
            again = [Change("nudge", [4, 3]), Change("cross", [3, 3], mutates=False)]
            c, _ = objective.calls(
                [[2, 1], [3, 3]], [Parentage([a, b], crossed), Parentage([a, b], again)]
            )
            objective.calls([[0, 1]], [Parentage([c], [Change("nudge", [1, 1])])])
        return objective.run

    script()
    run = script()
    assert calls() == 7 and run.replay().operations == 6
    assert [(each.id, each.operators) for each in run.lineage()] == [
        (1, []),
        (5, ["cross", "nudge"]),
        (7, ["nudge", "other"]),
    ]
    assert run.individual(5).parents == [1, 2] and run.origin(6).operators == ["nudge", "cross"]
    applied = {each.operator: each.applied for each in run.operators()}
    assert applied == {"cross": 2, "nudge": 3, "other": 1}


@pytest.mark.parametrize("batch", [False, True])
def test_of_several_exceptions_the_caller_gets_the_first(batch):
    def score(x):
        raise KeyError(np.ravel(x)[0])

    with record(score, batch=batch, retries=1) as objective, pytest.raises(KeyError) as caught:
        objective.map(POINTS[:3])
    assert caught.value.args == (POINTS[0, 0],)


def test_an_optimiser_that_outlives_ctrl_c_does_not_outlive_sigterm():
    def optimise(number):
        with record() as objective, suppress(KeyboardInterrupt):
            objective(POINTS[0])
            signal.raise_signal(number)
        return objective.run

    assert optimise(signal.SIGINT).status == "finished"
    with pytest.raises(SystemExit, match="143"):
        optimise(signal.SIGTERM)
    assert evodb.open().run().status == "interrupted"


def test_threads_may_call_it():
    with record() as objective, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(objective, POINTS)) == [x @ x for x in POINTS]
    objective.run.replay()


def test_a_fork_goes_on_with_a_search_of_our_own():
    with record() as objective:
        objective.map(POINTS[:30].clip(-5, 5))
    with pytest.raises(evodb.EvodbError, match="run that script again"):
        evodb.resume(Counting())
    fork = evodb.fork(Counting(), at=0, evaluations=120)
    assert fork.best.fitness < 1e-6 and calls() == 120
    fork.replay()


def test_refusals():
    with record() as objective:
        objective([1, 1])
        with pytest.raises(evodb.EvodbError, match="it has 3 values"):
            objective([1, 2, 3])
        with pytest.raises(evodb.EvodbError, match="to the optimiser"):
            pickle.dumps(objective)
    with pytest.raises(evodb.EvodbError, match="after its `with` block"):
        objective([1, 1])
    with pytest.raises(evodb.EvodbError, match="other code"), record(lambda x: 0.0):
        pass
    with pytest.raises(evodb.EvodbError, match="'generations'"), record(generations=5):
        pass
    assert sql("evodb.sqlite", "select individuals from runs") == [(1,)]


def test_a_function_that_calls_its_own_objective_is_told_so():
    class Again:
        def __call__(self, x):
            return self.objective(-x) if x[0] < 0 else x[0]

    function = Again()
    with record(function) as function.objective:
        with pytest.raises(evodb.EvodbError, match="cannot call its own objective"):
            function.objective(np.array([-1.0, 0]))
        assert function.objective(np.array([2.0, 0])) == 2
    run = evodb.open().run()
    assert (run.individuals, run.failures, run.best.fitness) == (2, 1, 2)
    run.replay()
