"""The Gaussian process against its formulas, written out."""

from dataclasses import replace

import numpy as np
import pytest

from evodb.strategies.modelling.gaussian_process import GaussianProcess, Observations

CHOICES = np.array([False, False, True])
WEIGHTS, NOISE = np.array([4.0, 0.5, 0.8]), 0.01
HYPERPARAMETERS = np.log([*WEIGHTS, NOISE])


def points(seed, count):
    drawn = np.random.default_rng(seed).random((count, 3))
    return np.where(CHOICES, np.floor(drawn * 3) / 3, drawn)


def observations(count=12):
    known = points(1, count)
    targets = np.sin(6 * known[:, 0]) + np.where(known[:, 2] == 0, 1, 0)
    return Observations(known, CHOICES, targets, np.linspace(1, 2, count))


def covariance(these, those):
    def between(one, other):
        distance = np.sqrt(5 * WEIGHTS @ np.where(CHOICES, one != other, (one - other) ** 2))
        return (1 + distance + distance**2 / 3) * np.exp(-distance)

    return np.array([[between(one, other) for other in those] for one in these])


def unexplained(known, noises, new):
    cross = covariance(new, known)
    return 1 - np.diag(cross @ np.linalg.solve(covariance(known, known) + np.diag(noises), cross.T))


def test_it_predicts_as_the_textbook_does_before_and_after_believing():
    observed, new = observations(), points(2, 5)
    known, noises, worst = observed.points, NOISE * observed.noisiness, observed.targets.max()
    model = GaussianProcess(observed, HYPERPARAMETERS)
    prediction = model.predict(new)
    solved = np.linalg.solve(covariance(known, known) + np.diag(noises), observed.targets - worst)
    assert prediction.means == pytest.approx(worst + covariance(new, known) @ solved)
    assert model.fitted == pytest.approx(model.predict(known).means)
    for row in (3, 0, 1):
        expected = model.variance * unexplained(known, noises, new)
        assert prediction.deviations**2 == pytest.approx(expected)
        prediction.believe(row)
        known, noises = np.vstack((known, new[row])), np.append(noises, NOISE)


def test_downhill_is_against_the_gradient_in_length_scales():
    model, new = GaussianProcess(observations(), HYPERPARAMETERS), points(2, 5)
    for axis in (0, 1):
        rise = model.predict(new + 1e-7 * np.eye(3)[axis]).means - model.predict(new).means
        expected = -rise / 1e-7 / np.sqrt(WEIGHTS[axis]) / 2
        assert model.downhill(new)[:, axis] == pytest.approx(expected, abs=1e-4)
    assert not model.downhill(new)[:, 2].any()


def test_it_learns_the_noise_and_which_axis_does_not_matter():
    clean = replace(observations(80), noisiness=np.ones(80))
    observed = replace(clean, targets=np.random.default_rng(3).normal(clean.targets, 0.1))
    model = GaussianProcess(observed)
    for _ in range(15):
        hyperparameters = model.better_hyperparameters()
        model = GaussianProcess(observed, hyperparameters)
    relevant, irrelevant, _ = np.exp(hyperparameters[:-1])
    assert relevant > 50 * irrelevant
    assert np.sqrt(model.noise * model.variance) == pytest.approx(0.1, rel=0.3)
