"""A fork owns the history that it inherits, and goes on under other rules."""

import os
from itertools import product

import pytest

import evodb
from benchmarks.histories import history
from tests.support.small_runs import edit, everything, evolve, fit, ones, sql, write_experiment
from tests.support.sqlite_files import DB


def zeros(bits):
    return -100.0 - bits.sum()


def test_a_fork_that_changes_nothing_repeats_its_source(db):
    evolve(db, generations=9, elite_interval=2, elites=2)
    for at in (0, 4, 9):
        fork = evodb.fork(ones, at=at, db=db, run=1)
        fork.replay()
        ours, theirs = history(db, fork.id), history(db, 1)
        assert len(ours.pop("operations")) == len(theirs.pop("operations"))  # in new steps
        assert ours == theirs


CHANGES_OF_MEMBERS = [
    {"population": 4},
    {"survivors": "steady_state", "population": 6},
    {"elite_interval": 2, "elites": 3},
]


@pytest.mark.parametrize(
    ("db", "change"),
    [
        ("sqlite", {"seed": 2}),
        ("sqlite", {"operators": {"mutation": 0.3}}),
        ("sqlite", {"selection": "roulette"}),
        ("sqlite", {"population": 25}),
        ("sqlite", {"rescore": True, "elites": 0}),
        # Each database has its own SQL for who was a member, which these put to the test.
        *product(["sqlite", "postgres"], CHANGES_OF_MEMBERS),
    ],
    indirect=["db"],
    ids=str,
)
def test_a_fork_shares_the_past_and_not_the_future(db, change):
    evolve(db, generations=8)
    before = history(db)
    fork = evodb.fork(ones, at=3, db=db, **change)
    ours, theirs = history(db)["individuals"], before["individuals"]
    assert ours[:37] == theirs[:37] and ours[37:] != theirs[37:]
    assert len(fork.population()) == change.get("population", 10)
    assert history(db, 1) == before
    evodb.resume(ones, db=db, generations=10).replay(recompute=True, score=ones)


def test_under_a_new_fitness_no_old_score_is_used(db):
    evolve(db, deterministic=True, elite_interval=2, elites=2)
    fork = evodb.fork(zeros, at=3, db=db, generations=8)
    assert fork.best.fitness == zeros(fork.best.genome)
    for generation in range(4, 9):
        assert all(each.fitness == zeros(each.genome) for each in fork.population(generation))
    assert all(each.fitness > 0 for each in fork.population(3))
    fork.replay(recompute=True, score=zeros)
    # This generation was scored by the first function, so it is scored again too.
    again = evodb.fork(zeros, at=2, db=db, generations=5)
    assert again.best.fitness < 0
    again.replay()


def test_a_fork_may_have_more_objectives_or_fewer():
    evolve(DB)
    both = {"direction": ["maximize", "minimize"], "survivors": "plus"}
    fork = evodb.fork(lambda bits: (bits.sum(), bits[:9].sum()), at=3, db=DB, **both)
    assert len(fork.front[0].fitness) == 2
    fork.replay()
    evodb.fork(ones, at=5, db=DB, direction="minimize", generations=8).replay()


def test_a_fork_of_a_formula_under_another_metric_or_table(cli, table):
    fit(DB, table)
    cli("fork", "--at", 6, "--set", "problem.fitness=mae", "--db", DB)
    table.write_text(table.read_text() + "1,1,1,1,50\n")
    fork = cli("fork", "--at", 9, "--set", f"problem.data={table}", "--db", DB, "--json")
    assert fork["best"]["fitness"] == pytest.approx(fork["scores"]["train"]["mae"])
    for run in (2, 3):
        cli("resume", "--generations", 15, "--run", run, "--db", DB)
        assert cli("replay", "--recompute", "--run", run, "--db", DB, "--json")["rescored"]


def test_ancestry_reaches_the_founders_when_the_source_is_gone(db, cli):
    write_experiment()
    cli("run", "it.toml", "--db", db, "--name", "source")
    edit("model.py", "WEIGHT = 1", "WEIGHT = 2")
    options = ["--generations", 12, "--name", "branch", "--db", db, "--json"]
    best = cli("fork", "it.toml", "--at", 4, *options)["best"]["id"]
    cli("db", "delete", "--run", "source", "--db", db)
    query = f"""with recursive line(id) as (select cast({best} as bigint) union
        select parent_id from parents, line where run_id = 2 and child_id = line.id)
        select min(generation) from line join individuals using (id) where run_id = 2"""
    assert sql(db, query) == [(0,)]
    assert sql(db, "select forked_from, forked_at from runs") == [("source", 4)]
    cli("db", "copy", "copy.sqlite", "--db", db)
    with evodb.open("copy.sqlite") as store:
        assert store.run().ancestors("best")[0].generation == 0
    cli("replay", "it.toml", "--recompute", "--db", "copy.sqlite")


def test_a_callback_sees_no_best_while_a_new_fitness_has_given_no_score():
    evolve(None)
    seen = []
    evodb.fork(lambda _: None, at=5, callback=lambda now: seen.append(now.best_phenotype))
    assert seen == [None]


def test_a_refused_fork_leaves_nothing(db):
    evolve(db, name="source")
    before = everything(db)
    for change, reason in [
        ({"at": 6}, "generations 0 to 5"),
        ({"name": "source"}, "already has"),
        ({"genome": evodb.GEP(terminals=["a"])}, "shape of a chromosome"),
        ({"selection": "rulette"}, "roulette"),
    ]:
        with pytest.raises(evodb.EvodbError, match=reason):
            evodb.fork(ones, db=db, **{"at": 2} | change)
    assert everything(db) == before
    sql(db, "delete from attempts where individual_id = 12")
    with pytest.raises(evodb.DamageError):
        evodb.fork(ones, db=db, at=3)
    assert sql(db, "select name from run_records") == [("source",)]


def test_a_fork_that_stops_while_it_rescores_goes_on(monkeypatch):
    def preempted(bits):
        os.environ["CALLS"] += "."
        if len(os.environ["CALLS"]) == 4:
            raise KeyboardInterrupt
        return zeros(bits)

    monkeypatch.setenv("CALLS", "")
    evolve(DB)
    with pytest.raises(KeyboardInterrupt):
        evodb.fork(preempted, at=3, db=DB)
    with evodb.open(DB) as store:
        store.run().replay()
    evodb.resume(preempted, db=DB).replay()
    assert len(os.environ["CALLS"]) == 1 + 10 + 10
    evodb.fork(zeros, at=3, db=DB, run=1)
    assert history(DB, 2) == history(DB, 3)
