"""What a fitness function may return."""

from decimal import Decimal
from math import inf, nan

import numpy as np
import pytest

from evodb.evaluation.returns import interpret, interpret_batch
from evodb.events import FITNESS, VIOLATION, Status

IDS = np.array([7, 8])


@pytest.mark.parametrize(
    "value",
    [1, 1.0, True, np.float32(1), (1.0,), [1], np.ones(1), np.array(1), Decimal(1), {"fitness": 1}],
)
def test_ways_to_return_one_number(value):
    for other in (value, 1.0):
        results = interpret(IDS, [value, other], 1)
        assert results.statuses.tolist() == [Status.OK] * 2
        assert results.scores.tolist() == [[0] * FITNESS + [1]] * 2


@pytest.mark.parametrize("objectives", [1, 2])
@pytest.mark.parametrize("value", [None, nan, inf, -inf, {"fitness": None}])
def test_no_finite_score_is_invalid(value, objectives):
    results = interpret(IDS, [value, [3] * objectives], objectives)
    assert results.statuses.tolist() == [Status.INVALID, Status.OK]
    assert np.isnan(results.scores[0, FITNESS:]).all()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("1.5", "a number as the fitness, got '1.5'"),
        (1j, "a number"),
        ([1, 2], "a number"),
        (np.ones((2, 2)), "shape (2, 2)"),
        ({"score": 1}, 'the key "fitness"'),
        ({"fitness": 1, "constraints": {"heat": "x"}}, "a dict of numbers"),
        ({"fitness": 1, "constraints": ["x"]}, '"constraints"'),
        ({"fitness": 1, "constraints": [1], "violation": 1}, "either"),
    ],
)
def test_a_misfit_is_an_error_of_its_own_row(value, expected):
    results = interpret(IDS, [value, 2.0], 1)
    assert results.statuses.tolist() == [Status.ERROR, Status.OK]
    assert expected in results.messages[7]
    assert np.isnan(results.scores[0, FITNESS])


def test_one_number_does_not_fill_two_objectives():
    results = interpret(IDS, [1.0, 2.0], 2)
    assert results.statuses.tolist() == [Status.ERROR] * 2
    assert "2 numbers" in results.messages[8]


def test_constraints_and_measurements_singly_and_in_a_batch():
    rows = [
        {"fitness": [1, 2], "constraints": [0.5, -3, 2], "mass": 4},
        {"fitness": [3, 4], "constraints": [0, -1, -1], "mass": nan},
    ]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    for results in (interpret(IDS, rows, 2), interpret_batch(IDS, columns, 2)):
        assert results.scores[:, VIOLATION].tolist() == [2.5, 0]
        assert results.scores[:, FITNESS:].tolist() == [[1, 2], [3, 4]]
        assert results.measurements == [(7, "mass", 4.0)]


def test_an_unknown_constraint_is_not_feasible():
    returned = [{"fitness": 1, "constraints": [nan]}, {"fitness": 1, "violation": -1}]
    results = interpret(IDS, returned, 1)
    assert results.statuses.tolist() == [Status.INVALID, Status.OK]
    assert results.scores[1, VIOLATION] == 0


@pytest.mark.parametrize("returned", [1.0, None, "ab", np.ones(3), {"fitness": [1]}])
def test_a_batch_needs_a_score_for_each_row(returned):
    results = interpret_batch(IDS, returned, 1)
    assert results.statuses.tolist() == [Status.ERROR] * 2
    assert "for each row of a batch of 2" in results.messages[7]
