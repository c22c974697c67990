"""Masks and imaginary parts keep their meaning wherever numbers come in."""

from decimal import Decimal
from math import nan

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import evodb
from evodb.evaluation.returns import interpret, interpret_batch
from evodb.events import Status
from evodb.floats import as_floats
from evodb.sklearn import GEPClassifier, GEPRegressor
from evodb.tables.dataset import from_arrays
from evodb.tables.prepare import load

pytestmark = pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")

PAIR = np.ma.masked_equal([1, -999], -999)
X = np.arange(1.0, 22)
GAPS = np.arange(21) % 10 == 0
MASKED_Y = np.ma.array(np.where(GAPS, -999, 3 * X), mask=GAPS)
QUICK = {"generations": 1, "population": 30, "seed": 1, "start": ["x0"]}


def exported(model):
    exec(model.python(), module := {})
    return module


@pytest.mark.parametrize(
    "values",
    [
        PAIR,
        [PAIR],
        [[(PAIR,)]],
        list(PAIR),
        PAIR.astype(complex),
        [Decimal(1), None],
        np.array([1, np.ma.masked], object),
        pd.Series([1, pd.NA], dtype=object),
        pd.DataFrame({"a": [1.0], "b": pd.array([None], "Int64")}),
    ],
)
def test_a_missing_cell_is_nan(values):
    assert_array_equal(as_floats(values, "the values").ravel(), [1, nan])


@pytest.mark.parametrize(
    "values",
    [1j, [1, 2j], np.array([np.complex64(2j)], object), "a", [[1], []], np.datetime64("2024")],
)
def test_only_real_numbers_are_taken(values):
    with pytest.raises(evodb.EvodbError, match="the values must be real numbers"):
        as_floats(values, "the values")


def test_training_arrays_lose_rows_without_a_target_and_fill_inputs():
    inputs = np.ma.masked_equal([1, -9, 3, 7, 50], -9)
    data = from_arrays(inputs, np.ma.masked_equal([1, 2, 3, 4, -9], -9))
    assert (data.inputs.ravel().tolist(), data.target.tolist()) == ([1, 3, 3, 7], [1, 2, 3, 4])
    assert data.notes[0] == "left out 1 row with no target (row 5)"


@pytest.mark.parametrize("labels", [[0, 1], ["well", "ill"], [False, True]])
def test_a_masked_label_is_no_class(labels):
    target = np.ma.array([labels[0], *labels, labels[1]], mask=[0, 0, 0, 1])
    for given in (target, list(target), target.tolist()):
        data = from_arrays([1, 2, 3, 4], given, classify=True)
        assert (repr(data.columns.labels), data.target.tolist()) == (repr(labels), [0, 0, 1])


def test_complex_columns_of_a_frame():
    frame = pd.DataFrame({"real": [1 + 0j, 2, 3], "wave": [1j, 1 + 2j, -1e-9 - 3j], "y": [1, 2, 3]})
    assert load(frame, "y", ignore=["wave"]).inputs.tolist() == [[1], [2], [3]]
    for target in ("y", "wave"):
        with pytest.raises(evodb.EvodbError, match="'1j' in column 'wave' is not a real number"):
            load(frame, target)


def test_held_out_arrays_predictions_and_exports():
    held_out = (np.ma.array([2, -999, 4], mask=[0, 1, 0]), np.ma.array([6, 33, 0], mask=[0, 0, 1]))
    run = evodb.fit(X, MASKED_Y, test=held_out, **QUICK)
    assert run.scores()["test"]["mse"] == pytest.approx(0)
    module, frame = exported(run.model()), pd.DataFrame({"x0": pd.array([1, None], "Int64")})
    for rows in (PAIR[:, None], list(PAIR[:, None]), [[1], [None]], [[1], [nan]], frame):
        assert run.predict(rows) == pytest.approx([3, 33])
        assert_array_equal(module["predict"](rows), run.predict(rows))
    for formula in (run.best.formula, module["formula"]):
        assert formula(PAIR) == pytest.approx([3, nan], nan_ok=True)
    for call in (run.predict, run.best.formula, module["predict"], module["formula"]):
        with pytest.raises(ValueError, match="real numbers"):
            call(np.array([[1j]]))


def test_estimators():
    settings = {"start": ["x0"], "size_pressure": 0}
    options = {"generations": 1, "population": 30, "random_state": 1, "settings": settings}
    regressor = GEPRegressor(**options).fit(X[:, None], MASKED_Y)
    assert regressor.predict(PAIR[:, None]) == pytest.approx([3, 33])
    assert regressor.score(X[:, None], MASKED_Y) == pytest.approx(1)
    labels = np.ma.array(np.where(GAPS, 9, X > 11), mask=GAPS)
    classifier = GEPClassifier(**options).fit(X[:, None], labels)
    assert classifier.classes_.tolist() == [0, 1]
    known = classifier.score(X[~GAPS, None], labels.compressed())
    assert classifier.score(X[:, None], labels) == known > 0.9
    margins = classifier.decision_function
    assert_array_equal(margins(PAIR[:, None]), margins([[1], [11]]))


@pytest.mark.parametrize(
    ("returned", "objectives"),
    [
        (PAIR, 1),
        (list(PAIR), 1),
        ([np.ma.array([1, 2]), PAIR], 2),
        ([(1, 2), tuple(PAIR)], 2),
        ([(1, 2), np.ma.masked], 2),
        ([{"fitness": (1, 2)}, {"fitness": np.ma.masked}], 2),
        ([{"fitness": 1}, {"fitness": 1, "constraints": PAIR - 5}], 1),
        ({"fitness": PAIR}, 1),
        ({"fitness": [1, 1], "violation": PAIR}, 1),
    ],
)
def test_a_masked_score_is_no_score(returned, objectives):
    results = interpret_batch(np.array([7, 8]), returned, objectives)
    assert results.statuses.tolist() == [Status.OK, Status.INVALID]


def test_a_score_with_an_imaginary_part_is_an_error():
    results = interpret(np.array([7, 8]), np.array([1, 1 + 2j]), 1)
    assert results.statuses.tolist() == [Status.OK, Status.ERROR]


@pytest.mark.parametrize("root", [np.ma.sqrt, np.emath.sqrt])
def test_a_primitive_is_undefined_where_it_is_masked_or_complex(root):
    functions = ["+", evodb.Primitive("root", 1, root)]
    settings = QUICK | {"start": ["root(x0)", "x0"], "scaling": False, "redraws": 0}
    first = evodb.fit(X - 5, X, functions=functions, **settings).individual(1)
    assert first.status == "invalid"
    assert_array_equal(first.phenotype([4, -4]), [2, nan])


def test_a_metric_of_ones_own():
    def masked_if_poor(predictions, target):
        return np.ma.masked_greater(np.abs(predictions - target).mean(), 1e-6)

    settings = QUICK | {"start": ["x0 + x0", "x0"], "scaling": False, "redraws": 0}
    run = evodb.fit(X, X, fitness=evodb.Metric(masked_if_poor, "minimize"), **settings)
    assert [run.individual(id).status for id in (1, 2)] == ["invalid", "ok"]
    with pytest.raises(evodb.EvodbError, match="real numbers"):
        evodb.fit(X, X, fitness=evodb.Metric(lambda *_: np.complex128(1j), "minimize"), **QUICK)
