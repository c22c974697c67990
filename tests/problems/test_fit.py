"""The defaults of `fit`: the formula that it reports is the one it scored, and no larger than
the data can support."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, QuantileRegressor

import evodb
from evodb.gep.notation import text
from evodb.gep.symbolic import latex
from evodb.problems.table.least_squares import regress


def test_few_noisy_rows_get_a_short_formula():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (12, 1))
    y, usual = 2 * x[:, 0] + 1 + rng.normal(0, 0.2, 12), {"population": 100, "seed": 1}
    bare = evodb.fit(x, y, generations=5, size_pressure=0, max_nodes=0, **usual)
    run = evodb.fit(x, y, generations=60, **usual)
    between = np.linspace(x.min(), x.max(), 200)
    assert run.best.formula.size <= 8 < bare.best.formula.size
    assert np.abs(run.predict(between) - (2 * between + 1)).max() < 0.5


def test_noise_does_not_buy_a_pole_between_the_rows():
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(-3, 3, 80))
    y = x + rng.normal(0, 0.3, 80)
    y[40] += 2

    def peak(**settings):
        pole = f"x0 + 1/(x0 + {float(1e-4 - x[40])})"  # beside that row, which it fits exactly
        run = evodb.fit(x, y, start=[pole], population=100, seed=1, **settings)
        return np.abs(run.predict(np.linspace(x[0], x[-1], 200_001))).max()

    assert peak(generations=40) < 6 < peak(generations=2, pole_penalty=0, pole_margin=0)


def test_a_pole_that_the_data_show_is_kept():
    rng = np.random.default_rng(2)
    x = rng.uniform(0.2, 3, 80) * rng.choice([-1, 1], 80)
    run = evodb.fit(x, 3 / x + rng.normal(0, 0.05, 80), generations=20, seed=1)
    assert run.predict([0.1, -0.1]) == pytest.approx([30, -30], rel=0.05)


def test_a_perfect_formula_is_shortened_before_the_run_stops():
    a, b = np.random.default_rng(0).uniform(1, 5, (2, 50))
    run = evodb.fit(np.column_stack((a, b)), 2 * a * b, seed=1)
    assert run.reason == "perfect"
    assert str(run.best.formula) in ("2*x0*x1", "2*x1*x0")
    assert run.generations == run.best.generation + 25


def test_the_error_of_nearly_collinear_terms_is_that_of_their_weights():
    rng = np.random.default_rng(0)
    for _ in range(200):
        x = rng.normal(size=(3, 50))
        blur = rng.normal(size=(6, 50)) * 10 ** rng.uniform(-6, -3, (6, 1))
        terms, y = np.vstack((x, rng.normal(size=(6, 3)) @ x + blur)), x[0] + rng.normal(size=50)
        columns = np.vstack((terms, y))
        prices = rng.uniform(0.01, 0.1, (1, 9))
        weights, errors = regress(
            np.cov(columns, bias=True)[None], columns.mean(1)[None], prices, 0 * prices, 0.0
        )
        residuals = weights[0, 0] + weights[0, 1:] @ terms - y
        assert errors[0] == pytest.approx(np.mean(residuals**2), rel=1e-4)


def test_a_classifiers_weights_are_those_of_balanced_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 2))
    y = (x @ [2, -1] + rng.logistic(size=700) > 2) * 1
    settings = {"start": ["x0 + x1"], "genes": 2, "population": 2, "generations": 0, "seed": 1}
    run = evodb.fit(x, y, classify=True, **settings)
    seeded = run.individual(1)
    shares = 0.5 / np.where(y, y.mean(), 1 - y.mean())
    mean = np.average(x, axis=0, weights=shares)
    spread = np.sqrt(np.average((x - mean) ** 2, axis=0, weights=shares))
    design = np.column_stack((np.ones(700), (x - mean) / spread))
    peer = LogisticRegression(alpha=1, fit_intercept=False, tol=1e-10).fit(design, y, shares)
    odds = seeded.phenotype(*x.T)
    assert odds == pytest.approx(peer.decision_function(design), abs=0.01)
    losses = np.logaddexp(0, np.where(y, -odds, odds))
    assert seeded.fitness == pytest.approx(np.average(losses, weights=shares))


def test_rows_can_be_held_out_as_arrays_and_do_not_steer():
    x = np.linspace(1, 5, 40)
    runs = [evodb.fit(x, x**1.3, test=(x, y), generations=5, seed=1) for y in (x, -x)]
    assert runs[0].best.listed == runs[1].best.listed
    assert runs[0].scores()["test"]["mse"] < runs[1].scores()["test"]["mse"]


def test_gene_duplication_copies_one_whole_gene_over_another():
    genome, operators = evodb.GEP(terminals=["a"], head=4, genes=3), {"gene_duplication": 1.0}
    settings = {"direction": "minimize", "population": 30, "generations": 1, "seed": 1}
    run = evodb.evolve(lambda formula: 1.0, genome, operators=operators, **settings)
    for child in run.population()[1:]:
        old, new = (
            np.reshape(each.listed, (3, 9)).tolist()
            for each in (run.individual(child.parents[0]), child)
        )
        changed = [k for k in range(3) if old[k] != new[k]]
        assert len(changed) == 1 and new[changed[0]] in old


def test_a_fork_under_another_metric_gets_that_metrics_threshold():
    x = np.linspace(1, 5, 40)
    first = evodb.fit(x, x > 4, classify=True, generations=2, seed=1)
    second = evodb.fork(at=2, fitness="balanced_accuracy", generations=4)
    assert [run.settings["problem"]["threshold"] for run in (first, second)] == [0, 0.5]


def test_a_sine_that_sweeps_past_many_rows_is_marked_like_a_pole():
    x = np.linspace(1, 500, 60)
    evodb.fit(x, np.sin(x), start=["sin(x0)", "sin(sqrt(x0))"], scaling=False, generations=0)
    rows = evodb.open().sql("select pole from evaluations where individual_id <= 2 order by 1 desc")
    assert [row["pole"] for row in rows] == [1, 0]


@pytest.mark.parametrize("fitness", ["mse", "squared_correlation"])
@pytest.mark.parametrize(
    ("unit", "target_unit"), [(1e130, 1e130), (1e-130, 1e-130), (1e130, 1e-130), (1e-130, 1e130)]
)
def test_a_law_is_found_in_extreme_units(unit, target_unit, fitness):
    x = np.random.default_rng(0).uniform(1, 5, (40, 2))
    settings = {"start": ["x0 + x1"], "population": 10, "generations": 1, "seed": 1}
    run = evodb.fit(x * unit, x @ [2, 1] * target_unit, fitness=fitness, **settings)
    assert run.predict([[7 * unit, 9 * unit]]) / target_unit == pytest.approx([23])


def decades(rng, count, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


@pytest.mark.parametrize("fitness", ["relative_mse", {"name": "mae", "relative": True}])
def test_a_relative_metric_fits_a_line_over_nine_decades(fitness):
    rng = np.random.default_rng(0)
    x = decades(rng, 200, 1, 1e9)
    run = evodb.fit(x, 3 * x * rng.normal(1, 0.01, 200), fitness=fitness, generations=8, seed=1)
    assert run.predict([1, 1e4, 1e9]) == pytest.approx([3, 3e4, 3e9], rel=0.02)
    assert run.replay(recompute=True).rescored


def weights_of(x, y, fitness, **settings):
    """Those of the formula w0 + w1*x0 + w2*x1."""
    shape = {"genes": 2, "head": 1, "constants": 0, "functions": ["*"], "size_pressure": 0}
    shape |= {"products": False, "snap": False}
    start = [["x0"] * 3 + ["x1"] * 3]
    run = evodb.fit(x, y, fitness=fitness, start=start, generations=0, **shape, **settings)
    return np.array(run.individual(1).weights)


def test_weights_are_the_best_under_the_metric():
    rng = np.random.default_rng(0)
    x = decades(rng, (700, 2), 1, 1e4)
    design = np.column_stack((np.ones(700), x))
    y = design @ [5, 2, 3] * np.exp(0.03 * rng.standard_t(2, 700))
    relative = np.linalg.lstsq(design / y[:, None], np.ones(700))[0]
    assert weights_of(x, y, "relative_mse") == pytest.approx(relative, rel=1e-9)
    plain = np.linalg.lstsq(design, y)[0]
    assert weights_of(x, y, "relative_mse", weights_by="squares") == pytest.approx(plain)
    median = QuantileRegressor(alpha=0).fit(x, y).predict(x)
    error, least, usual = (
        np.abs(it - y).mean() for it in (design @ weights_of(x, y, "mae"), median, design @ plain)
    )
    assert error < 1.002 * least < usual / 1.005


def test_no_term_exists_to_fit_the_last_row():
    x = np.linspace(100, 500, 60)
    y = x + np.random.default_rng(0).normal(0, 3, 60)
    y[-1] += 15
    usual = {"start": ["x0 + exp(x0*0.3)"], "generations": 12, "seed": 1, "size_pressure": 0.02}
    assert evodb.fit(x, y, **usual).predict([600])[0] == pytest.approx(600, rel=0.05)
    assert evodb.fit(x, y, pole_margin=0, **usual).predict([600])[0] > 1e4


def test_steep_growth_that_the_data_show_is_kept():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 100)
    run = evodb.fit(x, np.exp(x) + rng.normal(0, 20, 100), generations=20, seed=1)
    assert run.predict([14])[0] == pytest.approx(np.exp(14), rel=0.05)


def test_a_printed_formula_scores_as_it_says_and_a_pickle_holds_no_rows():
    year = np.repeat(np.arange(2000.0, 2025), 4)
    sales = 0.3 * (year - 2008) ** 2 + 50 + np.random.default_rng(0).normal(0, 0.5, 100)
    run = evodb.fit(year, sales, start=["x0 + square(x0)"], generations=10, seed=1)
    for each in (run.individual(1), *run.front):
        printed = eval(each.formula.text(4), vars(np) | {"x0": year})
        assert np.mean((printed - sales) ** 2) <= 1.003 * each.fitness
    first = run.individual(1)
    stored = pickle.dumps(first)
    assert sales[:2].tobytes() not in stored
    assert pickle.loads(stored).formula.text(4) == first.formula.text(4)
    assert text(first.formula.expression, 4) != first.formula.text(4) != first.formula.text()
    assert first.formula.latex(4) == latex(first.formula.expression, first.formula.least_digits)
