"""What the best of a noisy run is worth."""

from pathlib import Path

import numpy as np
import pytest

import evodb
from tests.support.small_runs import sql

SEARCH = {"direction": "minimize", "strategy": "genetic", "population": 20, "seed": 1}


def only_noise(x, rng):
    return 5 + rng.normal()


def test_the_estimate_is_free_of_the_luck_that_the_best_score_has():
    run = evodb.evolve(only_noise, evodb.Bits(8), rescore=True, generations=100, **SEARCH)
    retests = sql(
        "evodb.sqlite",
        """select e.fitness from generations g join evaluations e
        on e.individual_id = g.best_id and e.generation = g.generation + 1
        where g.generation >= 80""",
    )
    mean, error = run.expected_fitness
    assert len(retests) == 20
    assert (mean, error) == pytest.approx((np.mean(retests), np.std(retests, ddof=1) / 20**0.5))
    assert run.best.fitness < mean - 3 * error < 5 < mean + 3 * error
    assert run.summary()["expected_fitness"] == {"mean": mean, "standard_error": error}
    assert str(run.expected_fitness) in run._repr_html_()


@pytest.mark.parametrize("settings", [{}, {"rescore": True, "elites": 0}])
def test_without_second_scores_there_is_no_estimate(settings):
    run = evodb.evolve(only_noise, evodb.Bits(8), generations=5, **SEARCH, **settings)
    assert run.expected_fitness is None and "expected_fitness" not in run.summary()


def test_the_command_prints_it(cli):
    Path("gauge.py").write_text("def read(x, rng):\n    return rng.normal()\n")
    Path("it.toml").write_text(
        'problem = { function = "gauge.py:read", direction = "minimize" }\n'
        'genome = { kind = "bits", n = 8 }\n'
        "evolution.rescore = true\n"
    )
    said = cli("run", "it.toml", "--generations", 5)
    assert f"expected if scored again: {evodb.open().run().expected_fitness}" in said
