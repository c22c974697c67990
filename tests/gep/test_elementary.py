"""The vectorised elementary functions, against mpmath and NumPy."""

import math

import mpmath
import numba
import numpy as np
import pytest

from evodb.gep import elementary

ULP_BOUNDS = {"sin": 1.6, "cos": 1.6, "exp": 1.1, "log": 1.3, "tanh": 1.7}
SPECIAL = [0.0, 5e-324, 1e-310, 1e-200, 745.1, 745.2, 1e5, 1e300, 1.7e308, math.inf, math.nan]


@pytest.fixture(scope="module", params=ULP_BOUNDS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def fill(name):
    function = getattr(elementary, f"{name}_into")
    return numba.njit(lambda out, values, count: function(out, values, count))


def apply(fill, values):
    out = np.empty(len(values))
    fill(out, np.array(values, dtype=float), len(values))
    return out


def arguments(name):
    random = np.random.default_rng(0)
    turns = np.concatenate([np.arange(1, 200), np.rint(2 ** random.uniform(8, 50, 400))])
    with mpmath.workprec(200):
        near_zeros = [float(mpmath.pi / 2 * turn) for turn in turns]
    values = np.concatenate(
        [
            random.uniform(0, 2, 1500),
            random.uniform(0, 750, 500),
            2 ** random.uniform(-1074, 1023, 500),
            2 ** random.uniform(-30, 50, 500),
            1 + random.normal(size=200) * 1e-9,
            near_zeros,
            [709.782712893384, 2.0**45, 0.55, math.sqrt(0.5), math.sqrt(2)],
        ]
    )
    if name == "log":
        return values
    values = np.concatenate([values, -values])
    return values[(values > -800) & (values <= 709.782712893384)] if name == "exp" else values


def test_error_is_within_the_bound(name, fill):
    values = arguments(name)
    with mpmath.workprec(120):
        for value, result in zip(values, apply(fill, values), strict=True):
            exact = getattr(mpmath, name)(value)
            assert abs(exact - result) / math.ulp(float(exact)) <= ULP_BOUNDS[name], value


def test_special_values_match_numpy(name, fill):
    values = np.array([*SPECIAL, 709.79, *np.negative(SPECIAL)])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values)
    results = apply(fill, values)
    np.testing.assert_allclose(results, expected, rtol=1e-15)
    zero = expected == 0
    np.testing.assert_array_equal(np.signbit(results[zero]), np.signbit(expected[zero]))


def test_exact_values_are_exact(name, fill):
    exact = {"sin": (math.pi / 2, 1), "cos": (0, 1), "exp": (0, 1), "log": (1, 0), "tanh": (20, 1)}
    value, expected = exact[name]
    assert apply(fill, [value])[0] == expected


def test_a_result_does_not_depend_on_its_position_or_neighbours(name, fill):
    values = np.random.default_rng(1).permutation([*arguments(name)[::20], *SPECIAL])
    alone = [apply(fill, [value])[0] for value in values]
    np.testing.assert_array_equal(apply(fill, values), alone)


def test_only_count_elements_are_written(fill):
    out = np.full(100, 7.0)
    fill(out, np.full(100, 1e300), 37)
    assert (out[:37] != 7).all()
    assert (out[37:] == 7).all()
