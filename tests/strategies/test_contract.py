"""What every strategy owes the record: each built-in one, and one of the user's own."""

import multiprocessing
import os
import signal
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import evodb
from benchmarks.histories import history
from evodb.store import writer
from evodb.strategies.catalogue import STRATEGIES
from tests.audit.test_audit import check_blame, check_generation, check_kinship, check_origin
from tests.support.cases import thorough
from tests.support.small_runs import sql
from tests.support.tracker import Tracker

GENOME = evodb.Reals(4, -3, 3)
CENTRES = np.ones(4)  # of the bowl, or of one for each objective
RESTARTS = {"restart_after": 3, "restart_gain": 0.9}


class Climber(evodb.Strategy):
    """Two kinds of step, and a step size that it learns."""

    steps = ("nudge", "meet")

    def propose(self, generation, rng):
        size = generation.memory.get("size", 1.0)
        rows = generation.costs.argsort(kind="stable")[rng.integers(0, 3, (generation.size, 2))]
        meeting = rng.random(generation.size) < 0.3
        rows[~meeting, 1] = rows[~meeting, 0]
        centres = generation.genomes[rows].mean(axis=1)
        return generation.children(
            rng.normal(centres, size).clip(*generation.genome.bounds),
            parents=generation.ids[rows],
            step=np.where(meeting, "meet", "nudge"),
            annotations={"size": size},
        )

    def observe(self, generation, children):
        gained = children.costs.min() < children.member_costs.min()
        return {"size": children.annotations["size"][0] * (1.1 if gained else 0.6)}


NAMES = [*STRATEGIES, "own"]

# The store treats all strategies alike, so Postgres gets the one with memory and annotations.
in_each_store = pytest.mark.parametrize(
    ("strategy", "db"), [*((name, "sqlite") for name in NAMES), ("own", "postgres")], indirect=True
)


@pytest.fixture(params=NAMES)
def strategy(request, monkeypatch):
    """The keywords that choose it."""
    if request.param == "nsga3":
        monkeypatch.setitem(globals(), "CENTRES", 1 + 0.1 * np.eye(3, 4, k=1))
    return {"strategy": Climber if request.param == "own" else request.param}


def bowl(x):
    return ((x - CENTRES) ** 2).sum(axis=-1)


def directions(direction):
    return direction if CENTRES.ndim == 1 else [direction] * len(CENTRES)


def evolve(strategy, score=bowl, db=None, **settings):
    usual = {"population": 12, "generations": 16, "seed": 1, "db": db}
    usual["direction"] = directions("minimize")
    return evodb.evolve(score, GENOME, **strategy, **usual | settings)


@cache
def unbroken(strategy, **settings):
    """The history of a run that nothing disturbed. Several tests compare theirs with it."""
    with TemporaryDirectory() as folder:
        db = Path(folder, "unbroken.sqlite")
        evolve({"strategy": strategy}, db=db, **settings)
        return history(db)


def test_it_improves_in_either_direction_and_replays(strategy):
    for direction, sign in (("minimize", 1), ("maximize", -1)):

        def score(x, sign=sign):
            return sign * bowl(x)

        run = evolve(strategy, score, direction=directions(direction), generations=40)
        assert sign * run.best_fitness < 0.1 < sign * run.history()[0]["best_fitness"]
        assert run.replay(recompute=True, score=score, **strategy).rescored == run.individuals


@pytest.mark.parametrize("settings", [thorough({}), RESTARTS], ids=["plain", "restarts"])
@in_each_store
def test_a_resumed_run_is_the_unbroken_one(strategy, db, settings):
    evolve(strategy, db=db, generations=0, **settings)
    for generations in (1, 7, 16):
        run = evodb.resume(bowl, db=db, generations=generations, **strategy)
    run.replay()
    assert history(db) == unbroken(**strategy, **settings)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@in_each_store
def test_a_killed_run_resumes_without_scoring_anybody_again(strategy, db, monkeypatch):
    def logged(x):
        with Path("calls").open("a") as calls:
            calls.write(".")
        if Path("calls").stat().st_size in (5, 101):  # among the founders, and later
            os.kill(os.getpid(), signal.SIGKILL)
        return bowl(x)

    def scored():
        return sql(db, "select count(*) from evaluations")[0][0]

    monkeypatch.setattr(writer, "_INTERVAL", 0.001)  # so that the kills find a generation open
    expected = unbroken(**strategy)  # this also loads the kernels, for the drivers to inherit
    for _ in range(2):
        driver = multiprocessing.get_context("fork").Process(
            target=lambda: evolve(strategy, logged, db, name="it")
        )
        driver.start()
        driver.join()
        assert driver.exitcode == -signal.SIGKILL
    evodb.open(db).run().replay()
    calls, kept = Path("calls").stat().st_size, scored()
    evolve(strategy, logged, db, name="it")
    assert Path("calls").stat().st_size - calls == scored() - kept
    assert history(db) == expected


@in_each_store
def test_a_fork_with_no_change_goes_on_as_its_source_did(strategy, db):
    query = "select id, generation, genome, fitness from individuals where run_id = ? order by id"
    expected = sql(db, query, evolve(strategy, db=db).id)
    for at in (9, 4):  # the second is a fork of the first
        fork = evodb.fork(bowl, db=db, at=at, **strategy)
        assert sql(db, query, fork.id) == expected
        fork.replay()


def test_a_fork_may_change_the_strategy_the_population_and_the_fitness(strategy):
    evolve({"strategy": "differential" if CENTRES.ndim == 1 else "genetic"}, generations=3)
    source = evodb.fork(bowl, at=3, strategy="genetic", elites=2, generations=6)
    fewest = 16 if strategy["strategy"] == "islands" else 5  # two elites and two children on each
    for population in (fewest, 30):
        changed = {"population": population, "generations": 12, **strategy}
        fork = evodb.fork(lambda x: bowl(x) + 1, run=source.id, at=6, **changed)
        members = fork.population()
        if strategy["strategy"] == "surrogate":  # it keeps its elders, for its model to learn from
            members = [each for each in members if each.generation == 12]
        assert len(members) == population and fork.best_fitness >= 1
        fork.replay()


@in_each_store
def test_ask_and_tell_gives_the_same_history(strategy, db):
    evolve(strategy, None, db, generations=4)
    sizes = iter([None, 8])  # generation 1 is told in parts, and every one out of order
    while waiting := evodb.ask(db=db, **strategy):
        some = waiting[::-1][: next(sizes, None)]
        evodb.tell({each.id: bowl(each.phenotype) for each in some}, db=db, **strategy)
    assert history(db) == unbroken(**strategy, generations=4)


def test_a_pool_of_workers_gives_the_same_history(strategy):
    evolve(strategy, workers=2)
    assert history("evodb.sqlite") == unbroken(**strategy)


def test_it_bears_failures_constraints_noise_repair_and_seeds(strategy):
    def score(x, rng):
        if rng.random() < 0.1:
            raise RuntimeError
        return {"fitness": bowl(x) + rng.normal(0, 0.01), "constraints": [x[1]]}

    code = {"repair": lambda x: np.append(0, x[1:])}
    run = evolve(strategy, score, rescore=True, start=[[0, -3, 0, 0]], generations=30, **code)
    assert (run.best.violation, run.best.genome[0]) == (0, 0) and run.best_fitness < 3
    run.replay(recompute=True, score=score, **code, **strategy)


@in_each_store
def test_its_answers_are_those_of_the_literal_tracker(strategy, db):
    run = evolve(strategy, db=db)
    with evodb.open(db) as store:
        tracker = Tracker(store.sql, run.id)
    best = run.best.id
    assert [[step.id, *step.copies] for step in run.lineage()] == tracker.lineage(best)
    assert [each.id for each in run.ancestors()] == sorted(tracker.ancestry(best))
    assert run.origin().operators == tracker.mattered(tracker.origin(best)[0]) != []
    assert [each.writer for each in run.blame()] == [each.writer for each in tracker.symbols[best]]
    for child, parents in tracker.parents.items():
        born = tracker.born[child]
        assert bool(parents) == (born > 0)
        assert set(parents) <= set(tracker.populations[born - 1])


def test_its_answers_are_the_trackers_across_restarts(strategy):
    run = evolve(strategy, **RESTARTS)
    with evodb.open() as store:
        tracker = Tracker(store.sql, run.id)
    assert run.restarts() == tracker.restarts()
    assert run.restarts() or strategy["strategy"] in ("surrogate", "nsga3")
    for id in (run.best.id, run.individuals, run.individuals // 2):
        check_origin(run.origin(id), tracker, id)
        check_kinship(run, tracker, id, 1)
        check_blame(run, tracker, id)
    check_generation(run, tracker, run.generations)
    rows = [(row["id"], row["fitness"], row["x3"]) for row in run.trials()]
    assert rows == [(id, tracker.fitness(id), tracker.listed(id)[3]) for id in tracker.born]
    assert sum(run.importance().values()) == pytest.approx(1)
    assert run.convergence.startswith("It ")
