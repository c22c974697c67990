"""Earlier evaluations in a new run, and forks with other genes or with given solutions."""

import numpy as np
import pytest

import evodb
from evodb import Choice, Integer, Mixed, Real, Reals
from tests.support.small_runs import everyone, sql


def bowl(x):
    return {"fitness": ((x - 2) ** 2).sum(), "constraints": [x[0] - 4], "sum": x.sum(), "by": "me"}


def evolve(score=bowl, genome=None, **settings):
    usual = {"direction": "minimize", "evaluations": 40, "seed": 1}
    return evodb.evolve(score, genome or Reals(2, -1, 1), **usual | settings)


def statuses(run):
    query = "select status, count(*) from evaluations where run_id = ? group by 1"
    return dict(sql(run.db, query, run.id))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"strategy": "genetic", "population": 10},
        {"strategy": "hybrid"},
        {"strategy": "differential", "population": 60},
        {"strategy": "islands", "population": 16},
        {"strategy": "adaptive", "deterministic": True},
        {"asynchronous": True, "workers": 2},
    ],
)
def test_another_runs_evaluations_are_imported_and_not_scored_again(settings):
    first = evolve(db="first.sqlite")
    run = evolve(genome=Reals(2, -3, 3), reuse=first, evaluations=50, **settings)
    assert (statuses(run)["imported"], statuses(run)["ok"]) == (40, 50)
    old, new = first.individual(7), run.individual(7)
    assert (new.origin, new.annotations["source_id"]) == ("imported", 7)
    for name in ("fitness", "listed", "measurements", "constraints"):
        assert getattr(new, name) == getattr(old, name)
    assert run.best.fitness <= first.best.fitness
    assert run.replay(recompute=True, score=bowl).rescored == run.individuals - 40


def test_a_repair_leaves_the_imported_as_they_were_scored():
    first = evolve()
    run = evolve(reuse=first.name, repair=np.round, population=50, generations=0, evaluations=None)
    assert [each.listed for each in everyone(run)[:40]] == [each.listed for each in everyone(first)]
    assert run.individual(45).listed == run.individual(45).genome.round().tolist()


def test_a_fork_into_wider_bounds_keeps_every_evaluation(db):
    first = evolve(db=db)
    fork = evodb.fork(bowl, at=first.generations, genome=Reals(2, -1, 3), db=db)
    assert [each.origin for each in everyone(fork)].count("imported") == 40
    assert (fork.individuals, fork.forked_from) == (80, first.name) and fork.best.fitness < 0.1
    fork.replay()


def test_a_fork_into_narrower_bounds_keeps_those_that_fit(caplog):
    first = evolve()
    fork = evodb.fork(bowl, at=3, genome=Reals(2, -1, 0.5))
    fitting = [it for it in everyone(first) if it.generation <= 3 and max(it.listed) <= 0.5]
    imported = [it for it in everyone(fork) if it.origin == "imported"]
    assert [it.annotations["source_id"] for it in imported] == [it.id for it in fitting]
    assert max(fork.best.listed) <= 0.5 and "are left out" in caplog.text


GENES = {"x": Real(0, 1), "kind": Choice(["a", "b"])}


def loss(genes):
    return genes["x"] + (genes.get("kind", "a") == "b") + abs(genes.get("depth", 3) - 5)


@pytest.mark.parametrize(
    ("genes", "assume", "holds"),
    [
        (GENES | {"kind": Choice(["c", "b"])}, None, lambda old: old["kind"] == "b"),
        (GENES | {"depth": Integer(1, 9)}, {"depth": 3}, lambda old: True),
        (GENES | {"depth": Integer(1, 9)}, None, lambda old: False),
        (
            GENES | {"depth": Integer(1, 9, when={"kind": "b"})},
            None,
            lambda old: old["kind"] == "a",
        ),
        ({"x": Real(0, 1)}, {"kind": "a"}, lambda old: old["kind"] == "a"),
        ({"x": Real(0, 1)}, None, lambda old: False),
    ],
)
def test_a_fork_with_other_genes_keeps_the_scores_that_still_hold(genes, assume, holds):
    first = evolve(loss, Mixed(GENES), evaluations=20)
    fork = evodb.fork(loss, at=first.generations, genome=Mixed(genes), assume=assume)
    imported = [each for each in everyone(fork) if each.origin == "imported"]
    assert len(imported) == sum(holds(each.genome) for each in everyone(first))
    assert all(each.fitness == loss(each.genome) for each in everyone(fork))
    assert imported or fork.individual(1).origin == "seeded"


def test_under_other_code_no_score_holds():
    first = evolve()
    fork = evodb.fork(lambda x: x.sum(), at=first.generations, genome=Reals(2, -2, 2))
    assert statuses(fork) == {"ok": 40} and fork.individual(1).origin == "seeded"


def test_a_new_run_must_be_told_what_a_new_gene_was():
    first = evolve()
    with pytest.raises(evodb.EvodbError, match="has x2; give the value"):
        evolve(genome=Reals(3, -1, 1), reuse=first)
    assert len(evodb.open().runs()) == 1


@pytest.mark.parametrize("strategy", ["auto", "genetic", "cmaes", "islands", "differential"])
def test_a_fork_takes_in_a_design_without_a_restart(strategy):
    usual = {"strategy": strategy, "population": 16, "generations": 3, "evaluations": None}
    first = evolve(genome=Reals(2, -5, 5), start=[[0, 0]], **usual)
    fork = evodb.fork(bowl, at=3, start=[[0, 0], [2, 2]])
    assert (fork.best.origin, fork.best.fitness, fork.best.generation) == ("seeded", 0, 4)
    assert fork.individuals == first.individuals + 1
    assert set(first.member_ids()) < set(fork.member_ids())
    longer = evodb.resume(bowl, generations=7)
    assert [each.origin for each in everyone(longer)].count("seeded") == 2
    longer.replay()
    evodb.fork(bowl, at=6, population=12, generations=8).replay()


def test_start_from_takes_a_whole_front():
    def both(x):
        return x[0], 1 - x[0] + x[1] ** 2

    two = {"direction": ["minimize"] * 2, "strategy": "genetic", "population": 10}
    first = evolve(both, **two)
    second = evolve(both, start_from=first, **two)
    seeded = {tuple(each.listed) for each in everyone(second) if each.origin == "seeded"}
    assert seeded == {tuple(each.listed) for each in first.front} and len(seeded) > 3


def test_scores_of_another_function_are_reused_only_if_the_user_vouches_for_them():
    first = evolve(evaluations=10)
    with pytest.raises(evodb.EvodbError, match=r"other code or data \(.*function bowl"):
        evolve(lambda x: x.sum(), reuse=first)
    assert (
        statuses(evolve(lambda x: x.sum(), reuse=first, assume={}, evaluations=1))["imported"] == 10
    )


def test_an_export_can_be_reused_with_its_violations():
    def score(x):
        return {"fitness": x.sum(), "constraints": {"low": 0.5 - x[0]}, "note": "=1+1"}

    first = evolve(score)
    first.export("csv", "first.csv")
    run = evolve(score, reuse="first.csv", evaluations=1, start=[[1, 1]])
    assert (run.best.listed, run.best.violation) == (first.best.listed, 0)
    assert (run.best.origin, run.best.measurements["note"]) == ("imported", "=1+1")
    run.report()
