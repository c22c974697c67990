"""Survivors, stop rules, scores that are not numbers, and what must not change a history."""

from itertools import pairwise

import numpy as np
import pytest

import evodb
from benchmarks.histories import history
from tests.support.cases import thorough

DIGITS = evodb.Integers(8, 0, 9)
SURVIVORS = ["generational", "steady_state", "plus"]


def evolve(score=np.sum, genome=DIGITS, **settings):
    usual = {"direction": "maximize", "population": 12, "generations": 12, "seed": 1}
    usual |= {"operators": {"one_point": 0.5, "mutation": 0.3}, "selection": "tournament"}
    return evodb.evolve(
        score, genome, **{"survivors": "generational", "elites": 1} | usual | settings
    )


def populations(run):
    """Each generation's fitness by id."""
    return [
        {each.id: each.fitness for each in run.population(generation)}
        for generation in range(run.generations + 1)
    ]


def sql(query):
    with evodb.open() as store:
        return [tuple(row.values()) for row in store.sql(query)]


def born(generation):
    return dict(sql(f"select id, fitness from individuals where generation = {generation}"))


def noisy(genome, rng):
    return genome.sum() + rng.normal(0, 3)


@pytest.mark.parametrize("elites", [0, 1, 4])
def test_children_replace_all_but_the_elites(elites):
    for before, after in pairwise(populations(evolve(elites=elites))):
        assert len(after) == 12
        kept = [before[id] for id in after if id in before]
        assert sorted(kept) == sorted(before.values())[12 - elites :]


@pytest.mark.parametrize("children", [1, 2, 5])
def test_in_steady_state_children_replace_the_least_fit(children):
    run = evolve(survivors="steady_state", children=children, direction="minimize")
    for before, after in pairwise(populations(run)):
        assert len(after.keys() - before.keys()) == children
        kept = [before[id] for id in after if id in before]
        assert sorted(kept) == sorted(before.values())[:-children]
    run.replay()


def test_plus_keeps_the_best_of_parents_and_children():
    run = evolve(survivors="plus", children=20)
    for generation, (before, after) in enumerate(pairwise(populations(run)), 1):
        assert sorted(after.values()) == sorted((before | born(generation)).values())[20:]


def test_idle_workers_are_pointed_out(caplog):
    run = evolve(survivors="steady_state", children=2, workers=3, generations=2)
    assert run.individuals == 12 + 2 * 2
    assert "idle" in caplog.text


def test_elites_return_from_the_archive_every_few_generations():
    run = evolve(elites=2, elite_interval=4, operators={"mutation": 1.0})
    seen = {}
    for generation, members in enumerate(populations(run)):
        old = sorted(seen[id] for id in members if id in seen)
        assert len(members) == 12
        assert old == (sorted(seen.values())[-2:] if generation % 4 == 0 else [])
        seen |= members
    assert run.best.fitness == max(seen.values())


@pytest.mark.parametrize("survivors", SURVIVORS)
@pytest.mark.parametrize(
    ("culling", "score"),
    [
        ({"cull_past": 33}, np.sum),
        ({"cull_past": -33, "direction": "minimize"}, lambda genome: -genome.sum()),
        ({"cull_illegal": True}, lambda genome: genome.sum() if genome.sum() >= 33 else None),
        ({"cull_illegal": True}, lambda genome: {"fitness": 1, "violation": 33 - genome.sum()}),
    ],
)
def test_the_culled_are_removed_and_never_breed(culling, score, survivors):
    evolve(score, survivors=survivors, selection={"name": "tournament", "size": 1}, **culling)
    culled = {id for id, genome in sql("select id, genome from individuals") if sum(genome) < 33}
    assert len(culled) > 3
    assert not culled & {id for (id,) in sql("select individual_id from population")}
    assert not culled & {id for (id,) in sql("select parent_id from parents")}


@pytest.mark.parametrize("survivors", SURVIVORS)
def test_survivors_are_rescored_in_each_generation(survivors):
    run = evolve(noisy, rescore=True, elites=2, survivors=survivors)
    scores = sql("select generation, individual_id, fitness from evaluations")
    assert set(sql("select generation, individual_id from population")) <= {
        row[:2] for row in scores
    }
    assert len({row[2] for row in scores}) == len(scores)
    assert run.best.fitness >= max(populations(run)[-1].values())
    assert (run.generations, run.best.id, run.best.fitness) in scores


def test_without_rescoring_each_individual_is_scored_once():
    run = evolve(noisy, elites=2)
    assert sql("select count(*) from evaluations") == [(run.individuals,)]


@pytest.mark.parametrize(
    ("rule", "value", "met"),
    [
        ("generations", 0, lambda rows: len(rows) == 1),
        ("generations", 3, lambda rows: len(rows) == 4),
        ("evaluations", 50, lambda rows: rows[-1]["evaluations"] >= 50),
        ("target_fitness", 66, lambda rows: rows[-1]["best_fitness"] >= 66),
        ("diversity", 0.2, lambda rows: rows[-1]["diversity"] < 0.2),
        (
            "stall",
            4,
            lambda rows: len(rows) > 4 and rows[-1]["best_fitness"] - rows[-5]["best_fitness"] <= 2,
        ),
        (
            "stop_when",
            lambda progress: progress.mean_fitness > 55,
            lambda rows: rows[-1]["mean_fitness"] > 55,
        ),
    ],
)
def test_a_run_stops_as_soon_as_a_rule_is_met_and_says_which(rule, value, met):
    operators = {"one_point": 0.5, "mutation": 0.05}
    run = evolve(**{"generations": 1000, "epsilon": 2, "operators": operators, rule: value})
    rows = run.history()
    assert (run.status, run.reason) == ("finished", rule)
    assert [met(rows[: count + 1]) for count in range(len(rows))].index(True) == len(rows) - 1


@pytest.mark.parametrize("rule", ["max_seconds", "cpu_seconds"])
def test_a_time_limit_given_alone_is_the_only_limit(rule):
    run = evolve(generations=None, **{rule: 0.2})
    assert run.reason == rule
    assert run.settings["stop"]["generations"] is None


def test_a_target_is_met_from_above_when_minimising_and_only_by_the_feasible():
    def score(genome):
        return {"fitness": genome[1:].sum(), "violation": genome[0] != 5}

    run = evolve(score, direction="minimize", target_fitness=9, generations=500, start=[[0] * 8])
    assert run.reason == "target_fitness"
    assert run.best.fitness <= 9 and run.best.genome[0] == 5


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
@pytest.mark.parametrize("survivors", SURVIVORS)
def test_what_is_not_a_finite_number_is_never_best_or_elite(survivors, direction):
    def score(genome):
        return [None, np.nan, np.inf, -np.inf, *[genome.sum()] * 6][genome[0]]

    run = evolve(score, survivors=survivors, direction=direction, elites=2)
    (extreme,) = sql(f"select {direction[:3]}(fitness) from individuals")[0]
    assert run.best.fitness == extreme
    assert all(
        np.isfinite([row["best_fitness"], row["mean_fitness"]]).all() for row in run.history()
    )
    assert set(sql("select status, fitness is null from evaluations")) == {
        ("ok", 0),
        ("invalid", 1),
    }
    if survivors == "generational":
        for before, after in pairwise(populations(run)):
            assert all(before[id] is not None for id in after if id in before)


@pytest.mark.parametrize(
    ("genome", "dud"), [(DIGITS, None), (evodb.GEP(terminals=["a"], head=3), 0)]
)
def test_an_unviable_start_is_drawn_again_and_the_record_shows_it(genome, dud):
    scores = iter([dud] * 24)
    run = evolve(lambda _: next(scores, 1), genome, redraws=2, generations=1)
    assert list(born(0).values()) == [dud] * 24 + [1] * 12
    assert list(populations(run)[0]) == list(range(25, 37))
    run.replay()


def test_redraws_are_bounded():
    with pytest.raises(evodb.RunStopped, match="viable"):
        evolve(lambda _: None, redraws=2)
    assert len(born(0)) == 36


def test_a_stalled_run_restarts_and_keeps_its_best():
    scores = iter([5])
    run = evolve(lambda _: next(scores, 1), restart_after=4, generations=7)
    assert sql("select distinct generation from individuals where origin = 'drawn'") == [(0,), (5,)]
    assert run.best.id == 1


def test_only_a_deterministic_function_is_served_from_the_cache():
    calls = []

    def score(genome):
        calls.append(tuple(genome))
        return {"fitness": genome.sum(), "first": genome[0]}

    plain = evolve(score, evodb.Bits(4), name="plain")
    assert len(calls) == plain.individuals
    calls.clear()
    cached = evolve(score, evodb.Bits(4), name="cached", deterministic=True)
    assert len(calls) == len(set(calls)) <= 16
    assert history(None, "plain") == history(None, "cached")
    assert sql("select count(*) from evaluations where status = 'cached'") == [
        (cached.individuals - len(calls),)
    ]
    assert all(each.measurements == {"first": each.genome[0]} for each in cached.population())


def test_the_cache_knows_a_formula_by_what_codes():
    formulas = []

    def score(formula):
        formulas.append(formula.expression)
        return formula(2.0)

    genome = evodb.GEP(["+", "-"], ["a"], head=3, genes=1, constants=2)
    run = evolve(score, genome, deterministic=True, generations=30)
    everyone = list(run.stream(list(range(1, run.individuals + 1))))
    assert len(formulas) == len({each.phenotype.expression for each in everyone}) < len(everyone)
    assert all(each.fitness == each.phenotype(2.0) for each in everyone)


@pytest.mark.parametrize(
    ("score", "settings"),
    [
        (noisy, {"rescore": True, "elites": 3}),
        thorough(lambda genome, rng: int(genome[0] > 4) + rng.integers(2), {"survivors": "plus"}),
    ],
    ids=["noise", "ties"],
)
def test_workers_and_batches_make_no_difference_to_a_history(score, settings):
    def batch(genomes, rng):
        return list(map(score, genomes, rng, strict=False))

    evolve(score, name="serial", **settings)
    evolve(score, name="other seed", seed=2, **settings)
    serial = history(None, "serial")
    assert history(None, "other seed") != serial
    for function, workers in [(score, 3), (batch, 1), (batch, 2)]:
        evolve(function, workers=workers, batch=function is batch, **settings)
        assert history(None) == serial


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("genome", [DIGITS, evodb.Bits(8), evodb.Reals(8, 1, 2)])
def test_code_that_writes_into_its_arguments_cannot_change_the_record(genome, batch):
    def scribble(values):
        total = values.sum(axis=-1)
        values[...] = 0
        return total

    def meddle(progress):
        for array in (progress.phenotypes, progress.fitness, progress.ids, progress.best_phenotype):
            array[:] = 0

    evolve(lambda values: values.sum(axis=-1), genome, batch=batch, name="tidy")
    evolve(scribble, genome, batch=batch, callback=meddle)
    assert history(None) == history(None, "tidy")


def dominates(one, other):
    return (one <= other).all() and (one < other).any()


@pytest.mark.parametrize("count", [2, 3])
def test_fronts_equal_a_brute_force_check(count):
    directions, signs = ["minimize", "maximize", "minimize"][:count], np.array([1, -1, 1])[:count]

    def score(genome):
        fitness = [genome[:3].sum(), genome[1:4].sum(), (genome[2] - 5) ** 2][:count]
        return {"fitness": None if genome[6] == 0 else fitness, "constraints": [genome[7] - 6]}

    run = evodb.evolve(score, DIGITS, direction=directions, population=20, generations=10, seed=1)
    for generation in range(11):
        members = run.population(generation)
        points = {
            each.id: signs * each.fitness for each in members if each.fitness and not each.violation
        }
        expected = {
            id
            for id, point in points.items()
            if not any(dominates(other, point) for other in points.values())
        }
        assert {each.id for each in run.front_at(generation)} == expected
    assert sql("select min(fitness) from individuals where violation = 0") == [
        (run.best.fitness[0],)
    ]


def test_a_crowded_front_keeps_its_ends_and_its_hypervolume_is_exact():
    run = evodb.evolve(
        lambda genome: (genome[0], genome[0]),
        evodb.Integers(1, 0, 100),
        direction=["minimize", "maximize"],
        start=[[0], [100]],
        population=6,
        generations=20,
        seed=1,
    )
    places = [each.fitness[0] for each in run.front]
    assert (places[0], places[-1]) == (0, 100)
    area = sum(low * (high - low) for low, high in pairwise([*places, 101]))
    assert run.hypervolume([101, 0]) == pytest.approx(area)


@pytest.mark.parametrize("survivors", SURVIVORS)
def test_the_feasible_always_outrank_the_infeasible(survivors):
    def score(genome):
        return {"fitness": genome.sum(), "constraints": [genome[:4].sum() - 6, genome[7] - 2, -50]}

    run = evolve(score, survivors=survivors, generations=60)
    for row in run.history()[::5]:
        members = run.population(row["generation"])
        best = min((each.violation, -each.fitness) for each in members)
        assert (run.individual(row["best_id"]).violation, -row["best_fitness"]) == best
        for each in members:
            assert each.violation == sum(max(0, it) for it in score(each.genome)["constraints"])
    assert sql("select max(fitness) from individuals where violation = 0") == [(run.best.fitness,)]


def test_measurements_are_stored_and_can_be_queried():
    run = evolve(lambda genome: {"fitness": genome.sum(), "peak": genome.max()})
    assert run.best.measurements == {"peak": run.best.genome.max()}
    assert sql("select name, count(*) from measurements group by 1") == [("peak", run.individuals)]


def test_a_run_does_not_restart_on_its_way_to_feasibility():
    def score(bits):
        return {"fitness": bits.sum(), "violation": max(bits.sum() - 3, 0)}

    settings = {"population": 30, "generations": 150, "restart_after": 3, "seed": 1}
    best = evodb.evolve(score, evodb.Bits(60), direction="maximize", **settings).best
    assert (best.fitness, best.violation) == (3, 0)
