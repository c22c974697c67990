"""Runs in which a free worker gets a new candidate at once."""

import logging
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import evodb
from evodb.engine import idleness
from tests.strategies.test_contract import Climber
from tests.support.small_runs import sql
from tests.support.timed import Killed, use_timed
from tests.support.waiting import PATIENCE_SECONDS

BOX = evodb.Reals(4, -3, 3)
SEARCHES = {
    "auto": {},
    "generational": {"strategy": "genetic", "population": 12},
    "steady": {"survivors": "steady_state", "population": 12},
    "restarting": {"strategy": "genetic", "population": 6, "restart_after": 2, "restart_gain": 0.9},
    "differential": {"strategy": "differential", "population": 10},
    "hybrid": {"strategy": "hybrid"},
    "surrogate": {"strategy": "surrogate"},
    "adaptive": {"strategy": "adaptive"},
    "own": {"strategy": Climber, "population": 10},
    "cached": {"strategy": "genetic", "population": 10, "deterministic": True},
}


def bowl(x):
    return ((x - 1) ** 2).sum()


def evolve(score=bowl, genome=BOX, **settings):
    usual = {"direction": "minimize", "asynchronous": True, "workers": 8, "seed": 1}
    return evodb.evolve(score, genome, **usual | settings)


def calls(db="evodb.sqlite", run=1):
    query = "select individual_id from evaluations where status <> 'cached' and run_id = ?"
    return Counter(id for (id,) in sql(db, query, run))


@pytest.mark.parametrize("search", SEARCHES)
def test_workers_stay_busy_and_a_kill_loses_nothing(search, monkeypatch):
    settings = SEARCHES[search] | {"evaluations": 240, "name": "it"}
    use_timed(monkeypatch, life=37)
    for _ in range(2):
        with pytest.raises(Killed):
            evolve(**settings)
        evodb.open().run().replay()
    made = use_timed(monkeypatch)
    run = evolve(**settings)
    assert calls().total() == len(calls()) == 240
    assert made[0].busy > 0.9 * 8 * (made[0].now - 3)  # the last may take 3 s
    assert run.best.fitness == sql("evodb.sqlite", "select min(fitness) from individuals")[0][0]
    assert run.best.fitness < (3 if search == "restarting" else 1)
    assert not run.replay(recompute=True, score=bowl, strategy=settings.get("strategy")).rounded
    assert sum(each.applied for each in run.operators()) and run.lineage() and run.blame()


def test_the_order_of_completion_is_on_record(db, monkeypatch):
    use_timed(monkeypatch)
    run = evolve(strategy="genetic", population=10, generations=6, db=db)
    late = "select count(*) from arrivals a join individuals i on i.id = a.individual_id"
    assert sql(db, f"{late} where a.generation > i.generation")[0][0] > 10
    assert (run.generations, sql(db, late)[0][0]) == (6, run.individuals)
    run.replay()
    sql(db, "update arrivals set generation = 5 where individual_id = 1")
    with pytest.raises(evodb.DamageError):
        run.replay()


@pytest.mark.parametrize(
    "rule", [{"target_fitness": 0.5}, {"stop_when": lambda p: p.generation == 3}]
)
def test_those_under_way_at_the_end_are_waited_for(rule, monkeypatch):
    use_timed(monkeypatch)
    run = evolve(population=10, **rule)
    assert run.reason in rule and len(calls()) == run.individuals
    run.replay()


def test_a_generator_does_not_depend_on_when_the_score_comes(monkeypatch):
    def noisy(x, rng):
        return bowl(x) + rng.normal()

    use_timed(monkeypatch, life=30)
    with pytest.raises(Killed):
        evolve(noisy, population=6, generations=9)
    use_timed(monkeypatch)
    run = evodb.resume(noisy)
    assert run.replay(recompute=True, score=noisy).rescored == run.individuals


def test_retries_are_counted_over_generations(monkeypatch):
    use_timed(monkeypatch)
    run = evolve(lambda x: 1 / int(x[0] < 2) + bowl(x), population=4, generations=30, retries=2)
    assert set(calls().values()) == {1, 3}
    run.replay()
    assert sum(each.applied for each in run.operators())


def test_an_outage_pauses_once_the_others_have_finished(monkeypatch):
    def score(x, id):
        return bowl(x) / int(id < 40)

    use_timed(monkeypatch)
    with np.errstate(divide="raise"), pytest.raises(evodb.RunStopped, match="paused"):
        evolve(score, strategy="genetic", population=5, generations=50)
    assert len(calls()) == sql("evodb.sqlite", "select count(*) from individuals")[0][0] < 70


@pytest.mark.parametrize("changes", [{}, {"asynchronous": False}, {"score": lambda x: bowl(x) + 1}])
def test_a_fork_scores_those_who_were_pending(changes, monkeypatch):
    use_timed(monkeypatch)
    evolve(population=8, generations=8)
    fork = evodb.fork(**{"score": bowl, "at": 3, "generations": 7} | changes)
    assert len(calls(run=2)) == fork.individuals
    fork.replay()


def test_formulas_keep_their_dormant_mutations_while_pending(monkeypatch):
    use_timed(monkeypatch)
    x = np.linspace(1, 2, 9)
    genome = evodb.GEP(terminals=["x"], genes=2, head=5)
    run = evolve(lambda f: np.abs(f(x) - x**3 - x).mean(), genome, population=12, generations=25)
    run.replay()
    assert Counter(each.fate for each in run.mutations()) == Counter(run.mutation_fates())
    assert all(each.fitness_after is not None for each in run.wakings(3)[1])


def test_several_objectives(monkeypatch):
    use_timed(monkeypatch)
    run = evolve(lambda x: (bowl(x), bowl(-x)), direction=["minimize"] * 2, evaluations=60)
    assert len(run.front) > 5
    run.replay()


def test_in_a_real_pool_a_slow_call_holds_nobody_up():
    def score(x, id):
        while id == 1 and not Path("go").exists():
            time.sleep(0.01)
        if id == 30:
            Path("go").touch()
        return bowl(x)

    run = evolve(score, population=4, workers=2, evaluations=40, timeout=PATIENCE_SECONDS)
    assert not run.failures and run.individual(1).scored_in > 3
    run.replay()


@pytest.mark.parametrize("search", ["auto", "differential", "generational", "adaptive"])
def test_each_score_that_is_told_brings_a_new_candidate(search):
    budget, small = 16, {} if search == "auto" else {"population": 5}
    evolve(None, **SEARCHES[search] | small | {"workers": None, "evaluations": budget})
    count, rng = len(waiting := evodb.ask()), np.random.default_rng(0)
    assert budget - count >= 5  # so many are new
    for told in range(1, budget + 1):
        one = waiting[rng.integers(len(waiting))]
        run = evodb.tell({one.id: bowl(one.phenotype)})
        waiting = evodb.ask()
        assert len(waiting) == min(count, budget - told)
    assert run.status == "finished"
    run.replay()


@pytest.mark.parametrize(
    "settings", [{"rescore": True}, {"strategy": "islands"}, {"elite_interval": 2}]
)
def test_what_needs_whole_generations_is_refused(settings):
    with pytest.raises(evodb.EvodbError, match="asynchronous"):
        evolve(**settings)


def test_a_synchronous_run_says_once_that_its_workers_are_idle(monkeypatch, caplog):
    monkeypatch.setattr(idleness, "_PATIENCE_SECONDS", 0)

    def score(x, id):
        time.sleep(0.05 if id % 4 == 0 else 0)
        return bowl(x)

    with caplog.at_level(logging.WARNING, "evodb"):
        evolve(
            score,
            asynchronous=False,
            workers=4,
            population=4,
            generations=3,
            strategy="genetic",
            elites=0,
        )
    assert caplog.text.count("`asynchronous`") == 1


def test_a_sum_of_terms_is_solved_along_the_axes(monkeypatch):
    def rugged(x):
        return ((x[1:] - 1.3) ** 2 - np.cos(9 * (x[1:] - 1.3)) + 1).sum() + x[0] + 3

    use_timed(monkeypatch)
    run = evolve(rugged, evaluations=500)
    assert run.best.fitness < 1e-8
    for merge in (each for each in run.ancestors() if each.operators() == ["merge"]):
        inherited = np.array([run.individual(id).genome for id in merge.parents])
        assert np.isclose(inherited, merge.genome, rtol=1e-14).any(axis=0).all()


def test_a_curved_valley_is_followed_to_its_end_without_waiting(monkeypatch):
    def valley(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    executors = use_timed(monkeypatch)
    runs = [
        evolve(valley, BOX, evaluations=600, target_fitness=1e-13, seed=seed) for seed in (1, 2, 3)
    ]
    assert np.median([run.best.fitness for run in runs]) < 1e-12
    assert all(each.busy / each.now > 0.9 * 8 for each in executors)
    assert sql("evodb.sqlite", "select 1 from operations where operator = 'newton'")
