"""What `strategy="auto"` chooses, and that the choice is said and kept."""

import logging
import sys
from pathlib import Path

import numpy as np
import pytest

import evodb
from evodb import Bits, Choice, Integer, Integers, Mixed, Permutation, Real, Reals
from evodb.config import keywords
from evodb.config.building import new_experiment

BOX = Reals(5, -5, 5)
NUMBERS = Mixed({"rate": Real(1e-4, 1, log=True), "depth": Integer(1, 30)})
LABELS = Mixed({"rate": Real(0, 1), "kind": Choice(["a", "b", "c"])})


def bowl(x):
    return (x**2).sum()


def evolve(**settings):
    return evodb.evolve(bowl, BOX, **{"direction": "minimize", "seed": 1} | settings)


@pytest.mark.parametrize(
    ("genome", "objectives", "settings", "expected"),
    [
        (BOX, 1, {"evaluations": 100}, "surrogate"),
        (BOX, 1, {"evaluations": 101}, "hybrid"),
        (BOX, 1, {}, "hybrid"),
        (BOX, 1, {"max_seconds": 1}, "hybrid"),
        (BOX, 1, {"diversity": 0.01}, "cmaes"),
        (NUMBERS, 1, {"evaluations": 200}, "surrogate"),
        (NUMBERS, 1, {"evaluations": 201}, "hybrid"),
        (LABELS, 1, {"evaluations": 1000}, "surrogate"),
        (LABELS, 1, {"evaluations": 1001}, "adaptive"),
        (Integers(8, 0, 3), 1, {}, "adaptive"),
        (Bits(20), 1, {"evaluations": 50}, "adaptive"),
        (Permutation(9), 1, {}, "adaptive"),
        (BOX, 2, {"evaluations": 1000}, "surrogate"),
        (BOX, 2, {}, "genetic"),
        (BOX, 3, {}, "nsga3"),
        (Bits(9), 3, {}, "genetic"),
        (Bits(9), 4, {}, "nsga3"),
        (evodb.GEP(terminals=["x"]), 1, {}, "genetic"),
        (BOX, 1, {"elites": 2}, "genetic"),
        (BOX, 4, {"operators": {"sbx": 1}}, "genetic"),
    ],
)
def test_the_choice_follows_the_genome_the_objectives_and_the_budget(
    genome, objectives, settings, expected
):
    given = {"function": bowl, "genome": genome, "direction": ["minimize"] * objectives}
    assert new_experiment(keywords.request(given | settings)).strategy.name == expected


@pytest.mark.parametrize(("budget", "most"), [(100, 36), (400, 27.5)])
def test_an_equality_beside_a_choice_is_met(budget, most):
    def cost(genes):
        side, height, area = genes["side"], genes["height"], genes["area"]
        return {"fitness": side * (side * area + height), "equalities": [side**2 * height / 54 - 1]}

    genes = {"side": Real(1, 20), "height": Real(1, 20), "area": Choice([3, 1, 2])}
    run = evodb.evolve(cost, Mixed(genes), direction="minimize", evaluations=budget, seed=1)
    assert run.best.violation == 0 and run.best.fitness < most  # the least is 27


def test_a_run_that_finds_nothing_feasible_says_so(caplog):
    evolve(evaluations=10)
    assert "feasible" not in caplog.text
    evodb.evolve(
        lambda x: {"fitness": 0, "violation": 2}, BOX, direction="minimize", evaluations=10
    )
    assert "nothing feasible; its best has a violation of 2" in caplog.text


def test_equalities_are_seen_in_the_script_of_a_command():
    Path("model.py").write_text("print(json.dumps(dict(fitness=1, equalities=[0])))")
    given = {"command": [sys.executable, "model.py"], "genome": LABELS, "direction": "minimize"}
    assert new_experiment(keywords.request(given)).strategy.name == "hybrid"


def test_the_choice_is_said_and_stored(caplog):
    with caplog.at_level(logging.INFO, "evodb"):
        evolve(evaluations=12)
    assert "Chose the strategy surrogate" in caplog.text.replace('"', "")
    assert evodb.open().run().strategy == "surrogate"


def test_a_key_of_the_genetic_algorithm_gives_just_that_algorithm():
    named, implied = (evolve(elites=1, generations=3, **s) for s in ({"strategy": "genetic"}, {}))
    assert [each.fitness for each in named.population()] == [
        each.fitness for each in implied.population()
    ]


@pytest.mark.parametrize("genome", [BOX, Bits(6)])
def test_a_given_population_holds_over_restarts(genome):
    short = {"population": 8, "generations": 400, "batch": True}
    run = evodb.evolve(lambda x: np.zeros(len(x)), genome, direction="minimize", **short)
    assert run.individuals == 8 * 401


def test_a_larger_budget_goes_on_with_the_same_choice():
    evolve(evaluations=20)
    assert evodb.resume(bowl, evaluations=130).strategy == "surrogate"


def test_a_fork_chooses_again_only_when_asked():
    first = evolve(evaluations=20)
    fork = {"run": first.name, "at": 1, "evaluations": 120}
    assert evodb.fork(bowl, **fork).strategy == "surrogate"
    assert evodb.fork(bowl, strategy="auto", **fork).strategy == "hybrid"
    assert evodb.fork(bowl, elites=2, **fork).strategy == "genetic"
