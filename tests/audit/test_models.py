"""From a table to predictions, inside evodb and outside it."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evodb
from tests.support.small_runs import fit

QUICK = ["--seed", 1, "--population", 100, "--generations", 15]


def predicted(cli, path):
    return [row["prediction"] for row in csv.DictReader(io.StringIO(cli("predict", path)))]


def exported(cli, columns):
    """What the exported module predicts, in a process that cannot import evodb."""
    Path("model.py").write_text(cli("formula", "--format", "python"))
    script = """if True:
        import json, sys
        sys.modules["evodb"] = None
        import model
        print(json.dumps(model.predict(json.load(sys.stdin)).tolist()))"""
    command, given = [sys.executable, "-c", script], json.dumps(np.transpose(columns).tolist())
    return json.loads(subprocess.check_output(command, input=given, text=True))


def test_a_classifier_answers_in_the_tables_own_labels(cli):
    dose, age = np.random.default_rng(0).uniform(0, 10, (2, 300))
    outcome = np.where(dose * age > 55, "ill", "well, mostly")
    frame = pd.DataFrame({"dose": dose, "outcome": outcome, "age": age})
    frame[:200].to_csv("train.csv", index=False)
    frame[200:][["age", "dose"]].to_csv("new.csv", index=False)
    cli("fit", "train.csv", "--target", "outcome", "--classify", *QUICK)
    labels = np.array(predicted(cli, "new.csv"))
    for label in ("ill", "well, mostly"):
        assert (labels[outcome[200:] == label] == label).mean() > 0.8
    assert exported(cli, [dose[200:], age[200:]]) == labels.tolist()
    assert evodb.open().run().predict(frame[200:]).tolist() == labels.tolist()


@pytest.mark.parametrize("protected", ["false", "true"])
def test_the_export_agrees_with_predict_at_zero_divisors_and_negative_roots(cli, protected):
    names = ["lambda", "flow rate (m³/s)"]
    first, second = np.random.default_rng(0).uniform(1, 5, (2, 60))
    target = np.pi * np.sqrt(first) / second + np.log(second) / 3
    pd.DataFrame({names[0]: first, names[1]: second, "y": target}).to_csv("train.csv", index=False)
    start = f"sqrt(lambda)/`{names[1]}` + log(`{names[1]}`)"
    settings = [f"evolution.start=['{start}']", f"genome.protected={protected}"]
    settings += ["genome.functions=['+', '*', '/', 'sqrt', 'log']", "problem.scaling=true"]
    options = [word for setting in settings for word in ("--set", setting)]
    cli("fit", "train.csv", "--target", "y", *QUICK, *options)
    edges = np.reshape(np.meshgrid([-2, 0, 0.1, 3], [-1, 0, 7]), (2, -1))
    pd.DataFrame(edges.T, columns=names).to_csv("new.csv", index=False)
    values = np.array([float(cell or "nan") for cell in predicted(cli, "new.csv")])
    assert np.isfinite(values).all() == (protected == "true")
    np.testing.assert_array_equal(exported(cli, edges), values)


def test_the_reported_formula_has_the_reported_score(table):
    run = evodb.fit(table, "y", fitness="mse", population=100, generations=15, seed=1)
    *inputs, target = np.loadtxt(table, delimiter=",", skiprows=1).T
    for each in (run.best, *run.front):
        assert np.mean((each.formula(*inputs) - target) ** 2) == pytest.approx(each.fitness)
    errors = [each.fitness for each in run.front]
    assert errors == sorted(set(errors), reverse=True)


def test_held_out_rows_never_steer_the_search(table):
    settings = {"population": 50, "generations": 5, "seed": 1}
    frame = pd.read_csv(table)
    plain = evodb.fit(frame, "y", **settings)
    watched = evodb.fit(frame, "y", test=frame.assign(y=-frame["y"]), **settings)
    assert watched.best.genome == plain.best.genome
    assert watched.scores()["test"]["r2"] < 0 < watched.scores()["train"]["r2"]


def test_constants_are_tuned_by_a_recorded_operation():
    x = np.linspace(0, 3, 50)
    run = evodb.fit(
        x,
        2 + 5 * np.exp(-1.234567 * x),
        start=["exp(-0.8*x0)"] * 10,
        functions=["*", "exp"],
        genes=1,
        constants=2,
        scaling=True,
        operators={"tune_constants": 1.0},
        polish=False,
        population=10,
        generations=5,
        seed=1,
    )
    assert run.best.formula(10) == pytest.approx(2 + 5 * np.exp(-12.34567))
    assert run.lineage()[-1].operators == ["tune_constants"]
    run.replay()


@pytest.mark.parametrize(
    "labels",
    [
        ["self", "as_floats", "spare", "y"],
        list(np.arange(10, 14)),
        [0.5, 1.5, 2.5, 3.5],
        [" a ", "b\nc", "spare", "y"],
        pd.MultiIndex.from_product([["in", "out"], ["a", "b"]]),
    ],
)
def test_any_column_labels(labels):
    a, b, spare = np.random.default_rng(0).uniform(1, 5, (3, 30))
    frame = pd.DataFrame(np.column_stack((a, b, spare, a + 2 * b)), columns=labels)
    run = evodb.fit(frame, labels[3], ignore=[labels[2]], population=50, generations=3, seed=1)
    formula = run.best.formula
    assert formula(**dict(zip(formula.names, (1, 2), strict=True))) == pytest.approx(5)
    exec(formula.python(), module := {})
    for predict in (run.predict, module["predict"]):
        assert predict(frame.iloc[:, ::-1]) == pytest.approx(a + 2 * b)


def test_a_held_out_frame_is_matched_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (30, 2)), columns=["a", "b"])
    y = frame["a"] * 2
    run = evodb.fit(frame, y, test=(frame[["b", "a"]], y), start=["a"], generations=0, seed=1)
    assert run.scores()["test"]["r2"] == pytest.approx(1)


def test_a_survivor_of_a_fork_is_judged_by_the_forks_metric(table):
    fit(None, table, fitness="mse")
    fork = evodb.fork(at=12, generations=13, fitness="mae")
    rows = [row for row in fork.front_rows() if row.id != fork.best_id]
    assert rows
    for row in rows:
        assert fork.scores(row.id)["train"]["mae"] == pytest.approx(row.fitness)
        assert row.held_out == pytest.approx(row.fitness, rel=0.5)


def test_one_that_left_before_a_fork_is_judged_on_its_own_table(table):
    source = fit(None, table)
    frame = pd.read_csv(table)
    frame.assign(y=1000 * frame["y"]).to_csv("grams.csv", index=False)
    fork = evodb.fork(at=12, generations=13, data="grams.csv")
    gone = next(
        it for it in source.population(0) if it.fitness and it.id not in source.member_ids()
    )
    assert fork.scores(gone.id) == source.scores(gone.id)


def test_beside_probabilities_the_prediction_is_the_likeliest_class(cli):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=1000)
    outcome = np.where(rng.random(1000) < 1 / (1 + np.exp(3 - 1.5 * dose)), "ill", "well")
    pd.DataFrame({"dose": dose, "outcome": outcome}).to_csv("t.csv", index=False)
    cli("fit", "t.csv", "--target", "outcome", "--classify", "--seed", 1, "--generations", 1)
    found = cli("predict", "t.csv", "--probabilities", "--json")
    likeliest = np.where(np.greater(found["p(ill)"], found["p(well)"]), "ill", "well").tolist()
    assert found["prediction"] == likeliest
    assert predicted(cli, "t.csv").count("ill") > likeliest.count("ill") > 0
