"""Differential evolution against its rules, written out one child at a time."""

from itertools import product

import numpy as np
import pytest

import evodb
from evodb.state import State
from tests.support.small_runs import sql


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def evolve(score=rosenbrock, genome=None, **settings):
    usual = {"strategy": "differential", "direction": "minimize", "population": 20, "seed": 1}
    return evodb.evolve(score, genome or evodb.Reals(4, -5, 5), **usual | settings)


def children_of(run, generation):
    return run.stream(list(range(20 * generation + 1, 20 * generation + 21)))


def test_each_child_is_made_from_its_recorded_parents_and_replaces_its_target():
    run = evolve(generations=8)
    for generation in range(1, 9):
        members = {each.id: each for each in run.population(generation - 1)}
        leaders = sorted(members, key=lambda id: members[id].fitness)[:2]
        after = run.member_ids(generation)
        for child in children_of(run, generation):
            target, scale = members[child.parents[0]], child.annotations["F"]
            old, crossed = target.genome, child.genome != target.genome
            explanations = []
            for used in product(child.parents, repeat=3):
                leader, plus, minus = (members[id].genome for id in used)
                mutant = old + scale * (leader - old + plus - minus)
                mutant = np.where(abs(mutant) > 5, (old + 5 * np.sign(mutant)) / 2, mutant)
                if np.allclose(mutant[crossed], child.genome[crossed]):
                    explanations.append(
                        used[0] in leaders and {*used, target.id} == {*child.parents}
                    )
            assert any(explanations) and crossed.any()
            wins = child.fitness <= target.fitness
            assert (child.id in after, target.id in after) == (wins, not wins)


def test_the_memory_holds_the_weighted_means_of_the_last_successes():
    run = evolve(generations=3, strategy={"name": "differential", "memory": 4})
    expected = {"F": [0.5], "CR": [0.5]}
    for generation in (1, 2, 3):
        before = {each.id: each.fitness for each in run.population(generation - 1)}
        gains = {it: before[it.parents[0]] - it.fitness for it in children_of(run, generation)}
        better = [
            (gain, *map(each.annotations.get, expected)) for each, gain in gains.items() if gain > 0
        ]
        gain, scale, rate = np.array(better).T
        expected["F"].append((gain @ scale**2) / (gain @ scale))
        expected["CR"].append(gain @ rate / gain.sum())
    ((checkpoint,),) = sql("evodb.sqlite", "select state from checkpoints")
    memory = State.load(checkpoint, run.reader.genomes).memory
    for name, means in expected.items():
        assert memory[name] == pytest.approx(means)


def test_it_follows_a_curved_valley_to_its_end():
    assert evolve(population=40, generations=300).best.fitness < 1e-10


def test_it_keeps_whole_numbers_logarithms_and_choices():
    def score(genes):
        return (
            np.log(genes["rate"] / 1e-4) ** 2 + (genes["depth"] - 7) ** 2 + (genes["kind"] != "c")
        )

    genes = {
        "rate": evodb.Real(1e-6, 1, log=True),
        "depth": evodb.Integer(1, 30),
        "kind": evodb.Choice(["a", "b", "c", "d"]),
    }
    best = evolve(score, evodb.Mixed(genes), generations=60).best.genome
    assert best == {"rate": pytest.approx(1e-4, rel=0.01), "depth": 7, "kind": "c"}
    assert evolve(np.sum, evodb.Integers(5, -3, 9), generations=60).best.fitness == -15


@pytest.mark.filterwarnings("error")
def test_the_widest_bounds_and_scores_do_not_overflow():
    run = evolve(lambda x: x[0] * 1e8, evodb.Reals(2, [-1e300, 3], [1e300, 3]), generations=30)
    assert run.best.fitness < -9.9e307


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"genome": evodb.Permutation(4)}, "needs reals, integers or mixed"),
        ({"direction": ["minimize"] * 2}, "a single objective"),
        ({"population": 3}, "at least 4"),
        ({"elites": 2}, 'is for the strategy "genetic"'),
        ({"operators": {"mutation": 0.1}}, 'is for the strategy "genetic"'),
        ({"strategy": {"name": "differential", "memory": 0}}, "strategy.memory"),
        ({"strategy": "diferential"}, "the nearest is 'differential'"),
    ],
)
def test_what_it_cannot_do_is_refused(settings, message):
    with pytest.raises(evodb.EvodbError, match=message):
        evolve(**settings)
