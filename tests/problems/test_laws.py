"""`fit` on measurements: noise, products, polish, rules on formulas, and standard errors."""

import re
import signal

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import evodb
from evodb.gep.expression import Call, nodes
from evodb.gep.notation import text
from evodb.gep.simple_numbers import SIMPLE
from evodb.problems.table.least_squares import regress
from evodb.problems.table.noise import is_multiplicative
from evodb.problems.table.snapping import Snapping, snap
from evodb.tables.dataset import from_arrays
from tests.support.cases import thorough
from tests.support.small_runs import sql

ROWS = 200
QUICK = {"generations": 25, "seed": 1}
CUBE = evodb.Primitive("cube", 1, lambda x: x**3)


def decades(*ranges, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([np.exp(rng.uniform(*np.log(each), ROWS)) for each in ranges])


def noise(size, seed=1):
    return np.random.default_rng(seed).normal(0, size, ROWS)


LAWS = {
    "gravitation": (
        [(1e22, 1e30), (1e22, 1e30), (1e8, 1e12)],
        lambda m, n, r: 6.7e-11 * m * n / r**2,
    ),
    "a real exponent": ([(0.01, 1000)], lambda mass: 3.4 * mass**0.71),
    "an exponential": ([(280, 400)], lambda t: 1e13 * np.exp(-9021 / t)),
    "saturation": ([(1e-6, 1e-3)], lambda s: 2e-7 * s / (5e-5 + s)),
}


@pytest.mark.parametrize("name", LAWS)
def test_a_noisy_law_comes_back_short(name):
    ranges, law = LAWS[name]
    x, fresh = decades(*ranges), decades(*ranges, seed=2)
    run = evodb.fit(x, law(*x.T) * (1 + noise(0.02)), **QUICK)
    assert np.quantile(abs(run.predict(fresh) / law(*fresh.T) - 1), 0.95) < 0.02
    assert run.best.formula.size <= 10


def test_the_planets_give_keplers_law_as_a_textbook_has_it(cli, request):
    planets = request.config.rootpath / "examples/kepler/planets.csv"
    printed = cli("fit", planets, "--target", "period", "--seed", 1, "--generations", 100)
    assert "  period = axis**1.5\n  noise: taken as multiplicative" in printed


def test_a_law_is_the_same_in_other_units_and_from_another_origin():
    hours = np.linspace(0, 5, ROWS)
    y = 2 + 7 * np.exp(-hours / 1.3) + noise(0.02)
    for unit, origin in ((3.6e12, 0), (1e-9, 0), (1, 90)):
        run = evodb.fit(hours * unit + origin, y * 1e-20, **QUICK)
        assert run.predict([6 * unit + origin])[0] * 1e20 == pytest.approx(2.069, abs=0.02)
        assert run.best.formula.size <= 12


def test_the_kind_of_noise_is_told_from_the_table_and_can_be_chosen():
    x = decades((0.01, 100), (1, 10))
    truth = x[:, 0] ** 0.8 * x[:, 1]
    assert is_multiplicative(from_arrays(x, truth * (1 + noise(0.05))))
    for other in (truth + noise(0.05), noise(1), np.append(0, truth[1:])):
        assert not is_multiplicative(from_arrays(x, other))
    choices = ({}, {"noise": "additive"}, {"target_fitness": 0.0}, {"fitness": "mae"})
    runs = [evodb.fit(x, truth * (1 + noise(0.05)), generations=0, **each) for each in choices]
    assert [it.settings["problem"]["fitness"] for it in runs] == ["log_mse", "mse", "mse", "mae"]
    fork = evodb.fork(run=runs[0].id, at=0, noise="additive", generations=2)
    assert fork.settings["problem"]["fitness"] == "mse"


@pytest.mark.parametrize("fitness", ["log_mse", "mse", "mae", "relative_mse"])
@pytest.mark.parametrize("is_weighted", [thorough(False), True])
def test_every_score_is_that_of_the_formula_within_its_limits(fitness, is_weighted):
    rng = np.random.default_rng(0)
    x = decades((0.1, 10), (1, 30), (1, 5)) * rng.choice([-1, 1], (ROWS, 1)) ** [1, 0, 0]
    y = -x[:, 0] * x[:, 1] ** 1.3 / (2 + np.sin(x[:, 2])) * (1 + noise(0.02))
    weights = rng.uniform(0.1, 2, ROWS) if is_weighted else np.ones(ROWS)
    given = {"sample_weight": weights} if is_weighted else {}
    run = evodb.fit(
        x, y, fitness=fitness, max_nodes=16, population=60, generations=12, seed=1, **given
    )
    products = 0
    for each in (*run.population(0), *run.population(), run.best):
        found = each.phenotype(*x.T)
        errors = {
            "log_mse": lambda found: abs(np.log(found / y + 0j)) ** 2,
            "mse": lambda found: (found - y) ** 2,
            "mae": lambda found: abs(found - y),
            "relative_mse": lambda found: (found / y - 1) ** 2,
        }[fitness](found)
        assert each.fitness == pytest.approx(np.average(errors, weights=weights), rel=1e-5)
        assert each.violation or each.formula.size <= 16
        products += each.weights[-1]
    assert products
    assert run.scores()["train"][fitness] == pytest.approx(run.best.fitness)
    assert run.replay(recompute=True).rescored


def test_snapping_gives_least_squares_with_some_weights_held():
    rng = np.random.default_rng(0)
    for _ in range(50):
        terms = rng.normal(3, 1, (4, 300)) + rng.normal(size=300)
        y = np.array([1, 0.5, -2, 1.234]) @ terms + rng.normal(0, 0.02, 300)
        columns, prices = np.vstack((terms, y)), np.full((1, 4), 1e-9)
        moments = np.cov(columns, bias=True)[None], columns.mean(1)[None]
        weights, errors = regress(*moments, prices, prices, 1.0)
        whole, rule = np.zeros((1, 4), bool), Snapping(False, 0.02, 300)
        snap(*moments, whole, np.array([3.0]), rule, weights, errors)
        assert weights[0, :4].tolist() == [0, 1, 0.5, -2]
        rest = y - weights[0, 1:4] @ terms[:3]
        assert weights[0, 4] == pytest.approx(rest @ terms[3] / (terms[3] @ terms[3]))
        assert errors[0] == pytest.approx(np.mean((rest - weights[0, 4] * terms[3]) ** 2))


def test_a_weight_that_the_data_leave_vague_is_not_called_simple():
    x = decades((1, 5))
    run = evodb.fit(x, 4 * x[:, 0] + 30.3 + noise(4), products=False, **QUICK)
    assert not set(run.best.weights) - {0} & set(SIMPLE)


@pytest.mark.parametrize(
    ("start", "law", "polished"),
    [
        ("sin(square(sqrt(x0))*x1/x1)", "sin(x0)", "sin(x0)"),
        ("sin(0.7*x0 + 0.07*x0)", "sin(0.77*x0)", "sin(0.77*x0)"),
        ("sin(1.98*x0 + 0.01*x1)", "sin(2*x0)", "sin(2*x0)"),
    ],
)
def test_polish_is_a_recorded_operation_that_keeps_the_ancestry_of_what_stays(start, law, polished):
    x = decades((1, 3), (1, 3))
    y = eval(law, vars(np) | {"x0": x[:, 0], "x1": x[:, 1]}) + noise(1e-3)
    only = {"operators": {}, "tune_constants": False, "population": 3, "genes": 1}
    run = evodb.fit(x, y, start=[start], noise="additive", generations=6, seed=1, **only)
    assert text(run.best.formula.expression, 3) == polished
    assert run.best.formula.size <= 4
    assert run.lineage()[-1].operators == ["polish"]
    writers = {each.value: each.writer for each in run.blame() if each.effective}
    assert writers["sin"] == writers["x0"] == "seeded"
    run.replay(recompute=True)


def nests(expression, names):
    calls = [it for it in nodes(expression) if isinstance(it, Call) and it.primitive.name in names]
    return any(inner in calls for it in calls for part in it.arguments for inner in nodes(part))


def test_functions_are_nested_only_where_allowed():
    x = np.linspace(0, 9, ROWS)
    settings = {"start": ["sin(3*cos(x0))"], "generations": 3, "seed": 1}
    usual = evodb.fit(x, np.sin(3 * np.cos(x)), **settings)
    assert not any(nests(it.phenotype.expression, ("sin", "cos")) for it in usual.population())
    assert evodb.fit(x, np.sin(3 * np.cos(x)), never_nested=[], **settings).best.fitness < 1e-20


MOTION = pd.DataFrame(decades((1, 5), (1, 5), (1, 5)), columns=["length", "time", "Far"])
UNITS = {"length": "m", "time": "s", "far": "km", "y": "m/s"}


@pytest.mark.parametrize(
    ("gene", "usual", "with_plain_constants"),
    [
        ("length/time", True, True),
        ("length*time", True, False),
        ("sqrt(length + time)", False, False),
        ("sqrt(length + 1.1*time)", True, False),
        ("sqrt(square(length) + square(Far))/time", False, False),
        ("sqrt(square(length) + 1.1*square(Far))/time", True, True),
        ("length/time*exp(time)", False, False),
        ("length/time*exp(0.3*time)", True, False),
    ],
)
def test_a_gene_counts_only_if_its_dimensions_agree(gene, usual, with_plain_constants):
    frame = MOTION.assign(y=eval(gene, vars(np) | dict(MOTION.items())))
    for plain, counts in ((False, usual), (True, with_plain_constants)):
        only = {"genes": 1, "population": 2, "generations": 0, "dimensionless_constants": plain}
        run = evodb.fit(frame, "y", units=UNITS, start=[gene], **only)
        assert run.individual(1).genes_that_count == [counts]


def test_weights_in_a_column_are_no_input_and_outlive_the_file(cli, tmp_path):
    x, trust = np.linspace(1, 3, 40), np.resize([1e-9, 1, 0, 2], 40)
    frame = pd.DataFrame({"x": x, "Trust": trust, "y": 6 * x + 25 * (trust < 1)})
    frame.loc[3, "y"] = None
    frame.to_csv("t.csv", index=False)
    options = ("--target", "y", "--sample-weight", "trust", "--noise", "additive", "--test", 0.2)
    cli("fit", "t.csv", *options, "--generations", 2, "--seed", 1)
    (tmp_path / "t.csv").unlink()
    run = evodb.resume(generations=5)
    assert run.predict([2.0])[0] == pytest.approx(12)
    assert run.scores()["test"]["mse"] < 1e-5
    assert run.replay(recompute=True).rescored


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sample_weight": [1, 2]}, "there are 200 rows, but their weights"),
        ({"sample_weight": -np.ones(ROWS)}, "that of row 1 is -1"),
        ({"sample_weight": np.zeros(ROWS)}, "every row's weight is zero"),
        ({"sample_weight": "time", "fitness": evodb.Metric(max, "minimize")}, "no row weights"),
        ({"sample_weight": "length"}, "is the target"),
        ({"noise": "multiplicative", "fitness": "mse"}, "give only one of the two"),
        ({"never_nested": [["sine"]]}, "nearest is 'sin'"),
        ({"units": {"tim": "s"}}, "nearest is 'time'"),
        ({"units": {"time": "blinks"}}, "is not one such as"),
        ({"units": {"time": "s**9**9**9"}}, "is not one such as"),
        ({"dimensionless_constants": True}, "units is missing"),
        ({"constant_range": (-np.inf, np.inf)}, "both finite"),
        ({"primitives": CUBE}, "are lists"),
        ({"functions": ["+", CUBE], "never_nested": [["cueb"]]}, "nearest is 'cube'"),
    ],
)
def test_bad_settings_get_one_line(settings, message):
    with pytest.raises(evodb.EvodbError, match=message):
        evodb.fit(MOTION, "length", generations=0, **settings)


def test_standard_errors_are_those_of_curve_fit():
    x = np.linspace(0, 5, ROWS)
    y = 13.7 * np.exp(-0.61 * x) + noise(0.1)
    run = evodb.fit(x, y, start=["exp(-0.6*x0)"], genes=1, products=False, **QUICK)
    values, covariance = curve_fit(lambda x, a, b: a * np.exp(b * x), x, y, (13, -0.6))
    assert [each.value for each in run.constants()] == pytest.approx(values, rel=1e-3)
    errors = [each.standard_error for each in run.constants()]
    assert errors == pytest.approx(np.sqrt(covariance.diagonal()), rel=0.02)


def test_the_linear_baseline_is_what_leaving_out_each_row_gives():
    x = decades((1, 5), (1, 5))
    y = x[:, 0] * x[:, 1] + noise(0.3)
    run, design = evodb.fit(x, y, noise="additive", **QUICK), np.column_stack((np.ones(ROWS), x))
    others = [np.arange(ROWS) != row for row in range(ROWS)]
    guesses = [design[~it] @ np.linalg.lstsq(design[it], y[it])[0] for it in others]
    estimates = run.estimates()
    assert estimates["linear regression"]["mse"] == pytest.approx(
        np.mean((np.ravel(guesses) - y) ** 2)
    )
    assert run.best.fitness < estimates["formula"]["mse"] == pytest.approx(0.09, rel=0.25)


def test_the_front_is_short_and_shows_held_out_errors(cli):
    x = decades((1, 5), (1, 5), (1, 5))
    y = np.sin(x[:, 0]) * x[:, 1] + x[:, 2] ** 2 / x[:, 0] + np.log(x[:, 1] + x[:, 2]) + noise(0.05)
    run = evodb.fit(x, y, test=0.25, noise="additive", **QUICK)
    rows = run.front_rows()
    assert 4 < len(rows) <= 12 and run.best_id in [each.id for each in rows]
    assert (np.diff([each.nodes for each in rows]) > 0).all()
    assert [each.held_out for each in rows] == [run.scores(it.id)["test"]["mse"] for it in rows]
    assert re.search(r"nodes +fitness +test +formula", cli("front"))
    assert sql("evodb.sqlite", "select 1 from operations where operator = 'scale_constants'")


def test_origin_tells_apart_formulas_that_have_the_same_symbols():
    x = decades((1, 5), (1, 5), (1, 5))
    only = {"operators": {"mutation": 0.1}, "polish": False, "genes": 1, "head": 2, "constants": 0}
    only |= {"functions": ["*", "/", "+"], "scaling": True, "products": False}
    run = evodb.fit(x, x[:, 0] + x[:, 1] * x[:, 2], **only, **QUICK)
    for origin in run.origins(run.member_ids()):
        assert origin.birth.fitness == pytest.approx(origin.individual.fitness, abs=1e-20)


def test_three_noisy_rows_are_neither_passed_through_nor_trusted(cli):
    pd.DataFrame({"x": [1, 2, 3], "y": [2.1, 3.9, 6.2]}).to_csv("t.csv", index=False)
    printed = cli("fit", "t.csv", "--target", "y", "--seed", 1, "--generations", 30)
    assert "y = 2*x\n" in printed
    evodb.fit([1, 2, 3], [2.1, 3.9, 6.2], max_nodes=0, generations=30, seed=1)
    assert "expected on new rows: too few rows to tell" in cli("resume", "--generations", 31)
    assert "reached its goal" not in printed and "linear regression" not in printed


def test_an_outlier_gets_no_pole_and_is_named(cli):
    rng = np.random.default_rng(2)
    x = rng.uniform(1, 10, 80)
    y = 2.3 * x + 5 + rng.normal(0, 0.2, 80)
    y[7] = 200
    pd.DataFrame({"x": x, "y": y}).to_csv("t.csv", index=False)
    printed = cli("fit", "t.csv", "--target", "y", "--seed", 1, "--generations", 100)
    assert "One row, where y is 200, has" in printed
    between = np.linspace(1.1, 9.9, 100_001)
    assert abs(evodb.open().run().predict(between) - 2.3 * between - 5).max() < 10


@pytest.mark.parametrize("seed", range(4))
def test_a_real_exponent_keeps_its_coefficient_and_an_honest_error(seed):
    x = np.random.default_rng(seed).uniform(1, 100, ROWS)
    run = evodb.fit(x, 3 * x**1.87 * np.exp(noise(0.1, seed + 9)), **QUICK)
    assert re.fullmatch(r"[\d.]+\*x0\*\*[\d.]+", str(run.best.formula))
    _, exponent = run.constants()
    assert abs(exponent.value - 1.87) < 3 * exponent.standard_error


def test_a_decay_is_found_on_timestamps():
    seconds = np.linspace(0, 3e5, ROWS)
    run = evodb.fit(1.7e9 + seconds, 100 * np.exp(-seconds / 8e4) + noise(0.3), **QUICK)
    assert run.predict([1.7e9 - 8e4])[0] == pytest.approx(100 * np.e, rel=0.02)


def test_categories_that_differ_only_in_case_stay_apart():
    frame = MOTION.assign(gene=np.resize(["AA", "Aa", "aa"], ROWS))
    target = frame["time"] + 5 * (frame["gene"] == "aa")
    assert evodb.fit(frame, target, **QUICK).predict(frame) == pytest.approx(target)


def test_a_dimension_that_the_inputs_cannot_make_is_refused():
    units = {"length": "K", "time": "s", "Far": "m"}
    with pytest.raises(evodb.EvodbError, match="no product of the inputs has the dimension"):
        evodb.fit(MOTION, "length", units=units, dimensionless_constants=True)


@pytest.mark.parametrize(
    ("zero", "error"),
    [thorough(0, 0.01), thorough(273.15, 0), (273.15, 0.01), thorough(1e4, 0.01), (-5000, 0)],
)
def test_a_law_is_found_wherever_a_columns_zero_lies(zero, error):
    kelvin, amount = decades((270, 670), (0.1, 5)).T
    rate = 1e9 * amount * np.exp(-6000 / kelvin)
    x = np.column_stack((kelvin - zero, amount))
    run = evodb.fit(x, rate * (1 + noise(error)), generations=25, seed=1)
    far = np.array([[900.0, 2.0]])
    assert run.predict(far - [zero, 0]) == pytest.approx(2e9 * np.exp(-6000 / 900), rel=0.03)
    assert run.best.formula.size <= 11


@pytest.mark.parametrize("strategy", ["genetic", "islands"])
def test_a_winner_of_the_last_generation_is_polished_and_so_is_a_founder(strategy):
    x = decades((1, 3), (1, 3))
    y = np.sin(2 * x[:, 0]) + noise(1e-3)
    only = {"noise": "additive", "genes": 1, "generations": 1, "seed": 1, "strategy": strategy}
    only |= {"tune_constants": False, "population": 20}
    run = evodb.fit(x, y, start=["sin(1.98*x0 + 0.01*x1)"], operators={}, **only)
    assert text(run.best.formula.expression, 3) == "sin(2*x0)"
    run.replay(recompute=True)

    # A child is bred and polished at one birth, so no later generation is needed.
    only |= {"population": 200, "generations": 6, "genes": 4}
    run = evodb.fit(x, np.exp(1.37 * x[:, 0] / x[:, 1]) + x[:, 1] + noise(1e-3), **only)
    by_child = "select group_concat(operator) from operations group by individual_id"
    births = [set(names.split(",")) for (names,) in sql(run.location, by_child)]
    assert any("polish" in names and names - {"polish", "fit_factors"} for names in births)


def test_a_decay_over_timestamps_holds_outside_the_data():
    seconds, amount = np.linspace(0, 600, ROWS), decades((1, 3))[:, 0]
    y = np.exp(-seconds / 200) / amount * (1 + noise(0.01))
    run = evodb.fit(np.column_stack((1.7e9 + seconds, amount)), y, generations=30, seed=1)
    far = np.array([[1.7e9 + 1200, 1], [1.7e9 - 400, 1]])
    assert run.predict(far) == pytest.approx(np.exp([-6, 2]), rel=0.2)


def test_ctrl_c_does_not_wait_for_a_brood_that_polish_is_scoring():
    calls = []

    def error(predicted, target):
        calls.append(1)
        if len(calls) == 300:  # in the first generation that is bred
            signal.raise_signal(signal.SIGINT)
        return float(np.abs(predicted - target).mean())

    x = decades((1, 3), (1, 3))
    with pytest.raises(KeyboardInterrupt):
        evodb.fit(x, x.sum(axis=1) + noise(0.1), fitness=evodb.Metric(error, "minimize"), seed=1)
    assert len(calls) == 300


def test_a_product_that_is_weighted_by_squares_is_still_scored_by_its_metric():
    x = decades((1, 1000))
    y = 3 * x[:, 0] ** 1.7 * np.exp(noise(0.1))
    only = {"genes": 1, "population": 2, "generations": 0, "start": ["x0"], "seed": 1}
    run = evodb.fit(x, y, fitness="log_mse", weights_by="squares", **only)
    errors = np.log(run.predict(x, individual=1) / y)
    assert "x0**1." in str(run.individual(1).formula)
    assert run.individual(1).fitness == pytest.approx(np.mean(errors**2))


def test_a_formula_without_weights_must_have_the_targets_dimension_too():
    frame = MOTION.assign(y=MOTION.length * MOTION.time)
    only = {"genes": 1, "population": 2, "generations": 0, "scaling": False}
    start = ["length*time", "length/time"]
    run = evodb.fit(frame, "y", units=UNITS, dimensionless_constants=True, start=start, **only)
    assert str(run.best.formula) == "length/time"


@pytest.mark.parametrize("change", [{"head": 20}, {"genes": 3}, {"features": ["time", "length"]}])
def test_start_from_keeps_the_genes_of_a_product_apart(change):
    frame = MOTION.assign(y=MOTION.length / (MOTION.time + 2.7) ** 1.3)
    usual = {"features": ["length", "time"], "genes": 2, "population": 2, "generations": 0}
    genome = evodb.fit(frame, "y", start=["length"], **usual).individual(1).genome
    second_gene = len(genome) // 2
    genome[second_gene : second_gene + 3] = ["+", "time", "?"]
    genome[-3:] = [2.7] * 3
    source = evodb.fit(frame, "y", start=[genome], **usual)
    assert source.best.fitness < 1e-20
    seeded = evodb.fit(frame, "y", start_from=source, **usual | change).individual(1)
    assert seeded.fitness < 1e-20


@pytest.mark.parametrize("change", [{"genes": 1}, {"features": ["length"]}])
def test_start_from_leaves_out_genes_that_have_no_weight(change):
    frame = MOTION.assign(y=3 * np.sin(MOTION.length) + 1)
    usual = {"features": ["length", "time"], "genes": 2, "population": 2, "generations": 0}
    source = evodb.fit(frame, "y", start=["sin(length) + time"], **usual)
    assert evodb.fit(frame, "y", start_from=source, **usual | change).individual(1).fitness < 1e-20
