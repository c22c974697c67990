"""`stall` watches the order that selection uses, whether or not the run was resumed."""

import numpy as np
import pytest

import evodb

INPUTS = np.random.default_rng(0).integers(1, 9, (20, 5))


def rota(shifts):
    """The fitness is soon at its best, and the violation goes on falling."""
    return {"fitness": shifts[:2].sum(), "violation": shifts[2:].sum()}


def two(shifts):
    return shifts[0], shifts[1:].sum()


@pytest.mark.parametrize(("score", "direction"), [(rota, "minimize"), (two, ["minimize"] * 2)])
def test_progress_that_the_fitness_does_not_show_is_progress(score, direction):
    settings = {"direction": direction, "stall": 8, "population": 60, "seed": 1}
    whole = evodb.evolve(score, evodb.Bits(80), generations=500, **settings)
    assert whole.reason == "stall" and whole.best.genome.sum() == 0

    evodb.evolve(score, evodb.Bits(80), generations=0, **settings)
    # Each part is shorter than the stall, so only a count that outlasts a resume can reach it.
    for generations in range(7, 500, 7):
        if (run := evodb.resume(score, generations=generations)).reason == "stall":
            break
    assert run.generations == whole.generations


def test_a_formula_that_shrinks_at_the_same_error_is_progress():
    class Prune(evodb.Strategy):
        """Each generation has the same formula, with one useless term fewer."""

        steps = ("prune",)

        def propose(self, generation, rng):
            formula = law + " + (x0 - x0)" * max(3 - generation.number, 0)
            genome = generation.genome.parse_seed(formula, rng, scaled=False)
            return generation.children([genome], generation.ids[:1], "prune")

    law = "x0*x1*x2*x3*x4"
    settings = {"genes": 1, "head": 24, "scaling": False, "perfect": False, "population": 4}
    start = [law + " + (x0 - x0)" * 3]
    run = evodb.fit(INPUTS, INPUTS.prod(axis=1), strategy=Prune, start=start, stall=2, **settings)
    assert {row["champion_fitness"] for row in run.history()} == {0}
    assert (run.reason, run.generations) == ("stall", 3 + 2)
