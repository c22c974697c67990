"""The adaptive strategy: its rates, its phases and its penalty, on the genomes that it is for."""

from collections import Counter

import numpy as np
import pytest

import evodb
from benchmarks.histories import history
from benchmarks.workloads import ones, tour_length
from tests.support.small_runs import sql
from tests.support.tracker import Tracker

DB = "evodb.sqlite"
FOUNDERS = "select count(*) from individuals where parent_id is null"
ANGLES = np.random.default_rng(0).permutation(30) * 2 * np.pi / 30
RING = tour_length(abs(np.exp(1j * ANGLES)[:, None] - np.exp(1j * ANGLES)))
MIXED = evodb.Mixed(
    {
        "kind": evodb.Choice(["a", "b"]),
        "size": evodb.Integer(1, 999, when={"kind": "a"}),
        "order": evodb.Permutation(4),
    }
)
PROBLEMS = {
    "bits": (ones, evodb.Bits(16)),
    "permutation": (lambda orders: orders @ np.arange(8), evodb.Permutation(8)),
    "mixed": (lambda rows: [row.get("size", 5) + row["order"][0] for row in rows], MIXED),
}


def evolve(score, genome, **settings):
    usual = {"direction": "minimize", "batch": True, "distinct": True, "seed": 1}
    return evodb.evolve(score, genome, strategy="adaptive", **usual | settings)


def rates(db):
    rows = sql(db, "select name, avg(value) from annotations group by name")
    return {name.removesuffix(" rate"): value for name, value in rows}


@pytest.mark.parametrize("kind", PROBLEMS)
def test_resume_and_fork_go_on_exactly_through_both_phases(kind):
    score, genome = PROBLEMS[kind]
    run = evolve(score, genome, population=7, generations=70, db="unbroken.sqlite")
    run.replay()
    ((founders,),) = sql("unbroken.sqlite", FOUNDERS)
    assert founders > 7  # the second phase begins with new ones
    evolve(score, genome, population=7, generations=13)
    evodb.resume(score, generations=70)
    assert history(DB) == history("unbroken.sqlite")
    evodb.fork(score, at=9).replay()
    assert history(DB)["individuals"] == history(DB, 1)["individuals"]


@pytest.mark.parametrize("kind", ["bits", "permutation"])
def test_its_parents_are_those_of_the_literal_tracker(kind):
    run = evolve(*PROBLEMS[kind], population=8, generations=25)
    with evodb.open(DB) as store:
        tracker = Tracker(store.sql, run.id)
    assert [each.id for each in run.ancestors()] == sorted(tracker.ancestry(run.best.id))
    assert any(len(parents) > 1 for parents in tracker.parents.values())


def test_the_rates_follow_the_problem():
    evolve(RING, evodb.Permutation(30), population=40, generations=40, db="ring.sqlite")
    gains = np.random.default_rng(0).random((30, 30))
    evolve(
        lambda orders: gains[np.arange(30), orders].sum(axis=1),
        evodb.Permutation(30),
        population=40,
        generations=40,
        db="places.sqlite",
    )
    ring, places = rates("ring.sqlite"), rates("places.sqlite")
    assert sum(ring.values()) == pytest.approx(1)
    assert ring["inversion"] / ring["swap"] > 1 > places["inversion"] / places["swap"]


def test_it_finds_the_shortest_tour_with_no_repeat_and_seldom_needs_novelty():
    run = evolve(RING, evodb.Permutation(30), evaluations=6000)
    assert run.best.fitness == pytest.approx(60 * np.sin(np.pi / 30))
    assert sql(DB, "select count(distinct genome) from births") == [(6000,)]
    applied = {each.operator: each.applied for each in run.operators()}
    assert applied["novelty"] < 120


def test_lines_double_at_each_stall_and_a_child_replaces_only_its_parent():
    run = evolve(lambda bits: 0 * ones(bits), evodb.Bits(20), population=8, generations=260)
    founders = Counter(sql(DB, "select generation from individuals where parent_id is null"))
    assert [count for _, count in sorted(founders.items())] == [8, 8, 16, 32]
    before, after = run.population(100), run.population(101)
    lines = [each.parents[0] if each.generation == 101 else each.id for each in after]
    assert sorted(lines) == sorted(each.id for each in before)


def test_a_noisy_fitness_is_never_restarted():
    settings = {"population": 8, "generations": 60, "rescore": True}
    evolve(lambda bits: 0 * ones(bits), evodb.Bits(20), **settings)
    assert sql(DB, FOUNDERS) == [(8,)]


def test_it_fills_a_strongly_correlated_knapsack_from_outside():
    weights = np.random.default_rng(0).integers(1, 1000, 60)
    capacity = np.sort(weights)[:12].sum()  # only the twelve lightest reach the optimum

    def packed(taken):
        violation = np.maximum(taken @ weights - capacity, 0)
        return {"fitness": taken @ (weights + 100), "violation": violation}

    run = evolve(packed, evodb.Bits(60), direction="maximize", evaluations=6000)
    assert (run.best.fitness, run.best.violation) == (capacity + 1200, 0)
    assert any(each.violation for each in run.population(40))


@pytest.mark.parametrize(
    "genome", [evodb.Bits(1), evodb.Permutation(1), evodb.Permutation(2), evodb.Integers(1, 3, 3)]
)
def test_it_bears_the_smallest_genomes_and_an_only_child(genome):
    run = evolve(ones, genome, population=2, evaluations=21, distinct=False)
    assert run.individuals == 21
    run.replay()


@pytest.mark.parametrize(("budget", "population"), [(50, 10), (3000, 30), (None, 100)])
def test_the_population_suits_the_budget(budget, population):
    run = evolve(ones, evodb.Bits(30), evaluations=budget, generations=0)
    assert len(run.population()) == population


def test_it_refuses_several_objectives():
    with pytest.raises(evodb.EvodbError, match="needs a single objective"):
        evolve(ones, evodb.Bits(5), direction=["minimize", "maximize"])
