"""Any number of classes, and their probabilities."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import evodb

IRIS = load_iris()
SPECIES = IRIS.target_names[IRIS.target]


def test_three_classes_from_the_command_line(cli, monkeypatch):
    monkeypatch.setattr("evodb.report.page._MOST_PAGES", 5)  # they are most of a report's cost
    frame = pd.DataFrame(IRIS.data, columns=list("abcd")).assign(species=SPECIES)
    frame.to_csv("t.csv", index=False)
    options = ("--target", "species", "--classify", "--test", 0.2, "--seed", 1)
    assert "    versicolor: " in cli("fit", "t.csv", *options, "--generations", 20)
    found = pd.read_csv(io.StringIO(cli("predict", "t.csv", "--probabilities", "--run", 1)))
    assert list(found) == ["prediction", "p(setosa)", "p(versicolor)", "p(virginica)"]
    assert (found["prediction"] == SPECIES).mean() > 0.94
    assert np.array_equal(
        IRIS.target_names[found.iloc[:, 1:].values.argmax(axis=1)], found["prediction"]
    )
    exported = {}
    exec(cli("formula", "--format", "python", "--run", 1), exported)
    assert np.array_equal(exported["predict"](IRIS.data), found["prediction"])
    for command in ("front", "lineage", "origin", "blame", "mutations", "show", "report"):
        assert cli(command)
    assert "argmax" in cli("formula", "--format", "latex")
    assert "argmax" in cli("formula", "--format", "sympy")
    cli("resume", "--generations", 22)
    assert cli("replay", "--recompute", "--json")["ok"]


def test_the_weights_are_those_of_multinomial_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 2))
    y = (x @ [[1, -1, 0.2], [0.5, 0.7, -1]] + rng.gumbel(size=(900, 3)) + [1, 0, 0]).argmax(axis=1)
    only = {"start": ["x0 + x1"], "genes": 2, "population": 2, "generations": 0, "size_pressure": 0}
    run = evodb.fit(x, y, classify=True, **only)
    peer = LogisticRegression(alpha=1, class_weight="balanced").fit(x, y).predict_proba(x)
    odds = np.exp(run.model(1).class_scores(x))
    chances = odds / odds.sum(axis=1, keepdims=True)
    assert chances == pytest.approx(peer, abs=0.02)
    losses = [-np.log(chances[y == each, each]).mean() for each in range(3)]
    assert run.individual(1).fitness == pytest.approx(np.mean(losses))


@pytest.mark.parametrize("fitness", ["balanced_log_loss", "balanced_mse"])
def test_probabilities_keep_the_rate_of_a_rare_class(fitness):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 1))
    truth = 1 / (1 + np.exp(5 - 1.5 * x[:, 0]))
    y = rng.random(4000) < truth
    run = evodb.fit(x, y, classify=True, fitness=fitness, population=30, generations=2, seed=1)
    chances = run.predict_proba(x)[:, 1]
    assert chances.mean() == pytest.approx(y.mean(), rel=1e-3)
    assert np.abs(chances - truth).mean() < 0.006
    assert run.predict(x)[y].mean() > 0.6


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        (np.arange(150), {}, "has 150 classes"),
        (SPECIES, {"fitness": "ppv_npv"}, "for 3 classes the fitness is one of"),
        (SPECIES, {"scaling": False}, "3 classes need problem.scaling"),
        (SPECIES, {"noise": "additive"}, "for a target of numbers"),
    ],
)
def test_what_does_not_suit_classes_is_refused(target, settings, message):
    with pytest.raises(evodb.EvodbError, match=message):
        evodb.fit(IRIS.data, target, classify=True, generations=0, **settings)


def test_a_regression_has_no_probabilities():
    with pytest.raises(evodb.EvodbError, match="for a run that classifies"):
        evodb.fit(IRIS.data, IRIS.target, generations=0).predict_proba(IRIS.data)


def test_what_is_expected_of_many_classes_is_near_the_truth():
    x = np.random.default_rng(0).uniform(0, 8, (3300, 2))
    y = x[:, 0].astype(int)
    run = evodb.fit(x[:300], y[:300], classify=True, generations=15, population=60, seed=1)
    expected = {name: each["balanced_accuracy"] for name, each in run.estimates().items()}
    assert expected["formula"] == pytest.approx((run.predict(x[300:]) == y[300:]).mean(), abs=0.1)
    assert expected["logistic regression"] > 0.85


def test_a_class_of_one_row_stays_in_training():
    labels = np.append("odd", SPECIES[1:])
    run = evodb.fit(IRIS.data, labels, classify=True, test=0.25, generations=0)
    assert run.scores()["test"]["balanced_accuracy"] > 0.5
