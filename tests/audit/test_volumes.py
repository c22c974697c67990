"""Hypervolumes of many objectives."""

from itertools import combinations

import numpy as np
import pytest

import evodb
from evodb.audit.volumes import estimated_volume


def by_inclusion_and_exclusion(sides):
    return sum(
        (-1) ** (count + 1) * np.min(boxes, axis=0).prod()
        for count in range(1, len(sides) + 1)
        for boxes in combinations(sides, count)
    )


@pytest.mark.parametrize("dimensions", [5, 10, 15, 16, 31, 60])
def test_an_estimate_is_close_whatever_the_units(dimensions):
    rng = np.random.default_rng(0)
    sides = rng.uniform(0.7, 1, (8, dimensions)) * 10 ** rng.uniform(-3, 3, dimensions)
    assert estimated_volume(sides) / by_inclusion_and_exclusion(sides) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("objectives", "is_estimate"), [(10, False), (40, True)])
def test_only_an_estimate_is_announced(objectives, is_estimate, caplog):
    directions = ["maximize", "minimize"] * (objectives // 2)
    genome = evodb.Reals(objectives, 0, 1)
    run = evodb.evolve(list, genome, direction=directions, population=8, generations=0, seed=1)
    reference = np.tile([-1, 2], objectives // 2)
    sides = [np.abs(reference - each.fitness) for each in run.front]
    expected = by_inclusion_and_exclusion(sides)
    assert run.hypervolume(reference) == pytest.approx(expected, rel=0.01 if is_estimate else 1e-9)
    assert ("is an estimate" in caplog.text) == is_estimate
    assert run.hypervolume(np.full(objectives, 2)) == 0
