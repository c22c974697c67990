"""CMA-ES and the other phases of `hybrid`."""

import math

import numpy as np
import pytest

import evodb
from benchmarks.histories import history
from evodb.strategies.continuous.gaussian import Gaussian, rates
from evodb.strategies.continuous.quadratic import Quadratic, agreement
from tests.support.small_runs import sql

ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((5, 5)))[0]


def ellipsoid(x):
    return ((x - 1) @ ROTATION) ** 2 @ np.geomspace(1, 1e4, 5)


def rastrigin(x):
    return ((x - 1.3) ** 2 - 10 * np.cos(7 * (x - 1.3)) + 10).sum(axis=-1)


def evolve(score, genome=None, **settings):
    usual = {"direction": "minimize", "batch": True, "seed": 1}
    return evodb.evolve(score, genome or evodb.Reals(5, -5, 5), **usual | settings)


def test_an_update_is_that_of_the_tutorial():
    n, count, size = 4, 8, 0.05
    steps = np.random.default_rng(1).normal(0, 0.7, (count, n))
    gaussian, rate = Gaussian.around(np.full(n, 0.5), size, np.zeros(n)), rates(n, count)
    gaussian.update(0.5 + size * steps)

    mean_step = sum(rate.weights[k] * steps[k] for k in range(count // 2))
    path = math.sqrt(rate.path * (2 - rate.path) * rate.mass) * mean_step
    covariance = (1 - rate.rank_one - rate.rank_many * rate.weights.sum()) * np.eye(n)
    covariance += rate.rank_one * np.outer(path, path)
    for weight, step in zip(rate.weights, steps, strict=True):
        weight *= 1 if weight > 0 else n / (step @ step)
        covariance += rate.rank_many * weight * np.outer(step, step)
    size_path = math.sqrt(rate.size_path * (2 - rate.size_path) * rate.mass) * mean_step
    expected_length = math.sqrt(2) * math.gamma((n + 1) / 2) / math.gamma(n / 2)
    change = rate.size_path / rate.damping * (np.linalg.norm(size_path) / expected_length - 1)
    assert gaussian.mean == pytest.approx(0.5 + size * mean_step)
    assert gaussian.covariance == pytest.approx(covariance)
    assert gaussian.scales == pytest.approx(size * math.exp(change), rel=1e-3)


def test_the_model_orders_points_as_a_quadratic_loss_does():
    rng, gaussian = np.random.default_rng(0), Gaussian.around(np.full(5, 0.5), 0.1, np.zeros(5))
    known, fresh = gaussian.draw(rng, 60, False), gaussian.draw(rng, 40, False)
    model = Quadratic.fitted(gaussian, known, ellipsoid(2 * known))
    assert agreement(model(fresh), ellipsoid(2 * fresh)) > 0.9


def test_screening_saves_evaluations():
    def needed(screening):
        strategy = {"name": "cmaes", "screening": screening}
        run = evolve(ellipsoid, strategy=strategy, target_fitness=1e-8, evaluations=4000)
        assert run.reason == "target_fitness"
        return run.individuals

    assert needed(screening=True) < needed(screening=False) / 2


def test_a_smooth_loss_is_solved_by_descent():
    run = evolve(ellipsoid, evaluations=300, target_fitness=1e-8)
    assert run.reason == "target_fitness" and run.origin().operators == ["quasi_newton"]


def test_a_sum_of_terms_is_solved_along_the_axes():
    run = evolve(rastrigin, evodb.Reals(12, -5, 5), evaluations=4000, target_fitness=1e-6)
    assert run.reason == "target_fitness" and run.origin().operators == ["merge"]


def test_ties_along_an_axis_do_not_cut_its_search_short():
    def terraced(x):
        return np.floor(4 * (x * x - 10 * np.cos(2 * np.pi * x) + 10)).sum(axis=-1)

    strategy = {"name": "hybrid", "descent": False}
    run = evolve(terraced, evodb.Reals(10, -5, 5), strategy=strategy, evaluations=1500)
    tests = "select distinct generation from operations join individuals on id = individual_id"
    assert len(sql("evodb.sqlite", f"{tests} where operator = 'sum_test'")) == 1
    assert run.best.fitness == 0


def test_restarts_double_the_population():
    run = evolve(rastrigin, evodb.Reals(2, -5, 5), strategy="cmaes", evaluations=1500)
    births = evodb.open().sql("select count(*) as n from individuals group by generation")
    assert {6, 12, 24} <= {row["n"] for row in births}
    run.replay()


def test_whole_numbers_and_an_optimum_on_a_bound():
    genes = {name: evodb.Integer(0, 50) for name in "abc"} | {"x": evodb.Real(0, 1)}

    def loss(genes):
        return (genes["a"] - 7) ** 2 + (genes["b"] - genes["a"]) ** 2 - genes["c"] + genes["x"]

    run = evolve(loss, evodb.Mixed(genes), strategy="cmaes", batch=False, evaluations=600)
    assert run.best.genome == {"a": 7, "b": 7, "c": 50, "x": pytest.approx(0, abs=1e-3)}


@pytest.mark.parametrize("budget", [{}, {"evaluations": 2000}])
@pytest.mark.parametrize(
    "held",
    [
        lambda gap: {"equalities": [gap]},
        lambda gap: {"constraints": [gap - 1e-4, -gap - 1e-4]},
        lambda gap: {"violation": max(abs(gap) - 1e-4, 0)},
    ],
)
def test_an_equality_is_followed_to_its_optimum(held, budget):
    def score(x):
        return {"fitness": ((x - [4, 1, 2]) ** 2).sum(), **held(x.sum() - 4)}

    best = evolve(score, evodb.Reals(3, -10, 10), batch=False, **budget).best
    assert best.violation == 0 and best.fitness == pytest.approx(3, abs=1e-3)


def test_two_equalities_are_met_early_and_a_resume_goes_the_same_way():
    def score(x):
        return {"fitness": x.sum(), "equalities": [x @ x - 3, x[0] - x[1] - 1]}

    usual = {"batch": False, "evaluations": 150, "strategy": {"name": "hybrid", "projection": True}}
    assert evolve(score, db="whole.sqlite", **usual).best.violation == 0
    evolve(score, db="parts.sqlite", generations=2, **usual)
    for generations in (3, 4, 9, 999):
        evodb.resume(score, db="parts.sqlite", generations=generations, evaluations=150)
    assert history("parts.sqlite") == history("whole.sqlite")


def test_an_asynchronous_run_meets_an_equality_early_too():
    def score(x):
        return {"fitness": x.sum(), "equalities": [x @ x - 3]}

    assert evolve(score, batch=False, evaluations=100, asynchronous=True).best.violation == 0


def test_columns_are_read_as_rows_would_be():
    def columns(x):
        fitness = np.where(x[:, 0] > 4, np.nan, x[:, 1])
        return {"fitness": fitness, "constraints": x[:, :2], "equalities": x[:, 2], "far": x[:, 3]}

    def rows(x):
        return [{name: each[row] for name, each in columns(x).items()} for row in range(len(x))]

    def scores(function):
        run = evolve(function, strategy="genetic", population=40, generations=0)
        born = run.stream(list(range(1, 41)))
        return [(each.fitness, each.violation, each.measurements) for each in born]

    assert scores(columns) == scores(rows)


@pytest.mark.parametrize("outside", [lambda: None, lambda: 1 / 0])
def test_an_optimum_on_the_edge_of_a_region_that_fails(outside):
    def score(x):
        return x @ x if x[0] > 2 else outside()

    run = evolve(score, evodb.Reals(4, -5, 5), batch=False, evaluations=500, seed=0)
    assert run.best.fitness < 4.05


def test_small_broods_of_founders_are_drawn_until_one_has_a_score():
    def score(x):
        return x @ x if x[0] > 4 else None

    assert evolve(score, evodb.Reals(4, -100, 5), batch=False, evaluations=1000, seed=0).best_id


def test_stall_does_not_end_a_run_after_a_few_small_generations():
    def steps(x):
        return np.floor(abs(x - 1)).sum(axis=1)

    run = evolve(steps, evodb.Reals(10, -9, 9), stall=10, evaluations=5000, seed=7)
    assert run.best.fitness == 0
