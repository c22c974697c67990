"""The examples run, and find what they say they will."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import evodb

EXAMPLES = Path(__file__).parents[2] / "examples"


def script(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def experiment(cli, name):
    cli("run", EXAMPLES / name / f"{name}.toml")
    return evodb.open().run()


def test_onemax():
    assert script("onemax")["run"].best.genome.all()


def test_rastrigin():
    assert abs(script("rastrigin")["run"].best.genome).max() < 0.05  # the nearest trap is at 1


def test_knapsack():
    example = script("knapsack")
    best = np.zeros(example["CAPACITY"] + 1)  # by dynamic programming, for each capacity
    for weight, value in zip(example["WEIGHTS"], example["VALUES"], strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    assert 0.99 * best[-1] <= example["run"].best.fitness <= best[-1]


def test_travelling_salesman():
    example = script("travelling_salesman")
    around_the_ring = example["length"](example["ANGLES"].argsort())
    assert example["run"].best.fitness == pytest.approx(around_the_ring)


def test_hyperparameters():
    assert script("hyperparameters")["run"].best.fitness < 0.011


def test_multiplexer():
    formula = script("multiplexer")["run"].best.formula
    for bits in np.ndindex(*[2] * 6):
        assert formula(*bits) == bits[2 + 2 * bits[0] + bits[1]]


def test_welded_beam():
    best = script("welded_beam")["run"].best
    assert best.violation == 0
    assert 2.38 < best.fitness < 1.02 * 2.381


def test_zdt1():
    run = script("zdt1")["run"]
    assert 0.98 * 2 / 3 < run.hypervolume([1, 1]) < 2 / 3


def test_majority(cli):
    formula = experiment(cli, "majority").best.formula
    assert all(formula(*bits) == (sum(bits) >= 2) for bits in np.ndindex(2, 2, 2))


def test_kepler(cli):
    run = experiment(cli, "kepler")
    assert str(run.best.formula) in ("axis*sqrt(axis)", "sqrt(axis)*axis")
    assert 2 < len(run.lineage()) < 10


def test_command(cli, own_programs):
    best = experiment(cli, "command").best
    assert best.genome == {"ball": "golf", "angle": pytest.approx(42, abs=8)}
    assert 3 < best.measurements["seconds_in_flight"] < 5
