"""The search that screens candidates with a model."""

import math
from itertools import combinations

import numpy as np
import pytest

import evodb
from evodb import Choice, Integer, Real


def bowl(x):
    return ((x - 1) ** 2).sum()


def evolve(score=bowl, genome=None, **settings):
    usual = {"strategy": "surrogate", "direction": "minimize", "evaluations": 60, "seed": 1}
    return evodb.evolve(score, genome or evodb.Reals(3, -5, 5), **usual | settings)


def born(run, first=1):
    return list(run.stream(list(range(first, run.individuals + 1))))


def test_it_tunes_every_kind_of_gene_in_few_evaluations():
    def loss(genes):
        if genes["kind"] != "c":
            return 3 + math.log10(genes["rate"] / 1e-4) ** 2
        return math.log10(genes["rate"] / 1e-4) ** 2 + (genes["depth"] - 7) ** 2 / 50

    genes = {
        "rate": Real(1e-7, 1, log=True),
        "kind": Choice(list("abcde")),
        "depth": Integer(1, 20, when={"kind": "c"}),
        "unused": Integer(1, 1000, log=True),
        "pinned": Real(2, 2),
    }
    run = evolve(loss, evodb.Mixed(genes))
    assert run.best.fitness < 0.03
    assert set(run.origin().operators) <= {"nudge", "recombine", "jump", "probe"}
    run.replay()


def test_a_prediction_is_in_the_units_and_the_direction_of_the_fitness():
    run = evolve(lambda x: 5000 - 10 * bowl(x), direction="maximize")
    errors = [abs(each.annotations["predicted"] - each.fitness) for each in born(run, 45)]
    assert np.median(errors) < 5 and run.best.fitness > 4999.5


def test_it_learns_to_avoid_errors_without_pausing():
    def fragile(x):
        if x[0] > 0 or x[1] < -2:
            raise MemoryError
        return bowl(x)

    run = evolve(fragile, evaluations=80)
    children = born(run, 13)
    assert run.best.fitness < 1.5  # the best that does not fail is 1
    assert np.mean([each.fitness is None for each in children]) < 0.45  # of random ones, 0.65
    assert min(each.annotations["chance"] for each in children) < 1


def test_it_finds_a_small_feasible_region_and_the_best_of_its_edge():
    run = evolve(lambda x: {"fitness": x.sum(), "constraints": [bowl(x) - 1]}, evaluations=80)
    assert run.best.violation == 0 and run.best.fitness < 1.5  # the best is 3 - √3


def test_the_children_of_a_generation_lie_apart():
    children = born(evolve(evaluations=16), 13)
    assert min(math.dist(a.genome, b.genome) for a, b in combinations(children, 2)) > 0.5


def test_no_child_repeats_a_member():
    run = evolve(genome=evodb.Integers(2, 0, 5), evaluations=28)
    genomes = [tuple(each.genome) for each in born(run)]
    assert len(set(genomes)) == len(set(genomes[:12])) + 16


def test_the_members_are_the_best_and_the_newest():
    run = evolve(strategy={"name": "surrogate", "members": 10}, evaluations=32)
    best = {each.id for each in sorted(born(run), key=lambda each: each.fitness)[:6]}
    newest = sorted(set(range(1, 33)) - best)[-4:]
    assert {each.id for each in run.population()} == {*best, *newest}


def test_once_it_has_converged_it_restarts_and_keeps_its_best():
    small = {"strategy": {"name": "surrogate", "members": 20}, "population": 10}
    run = evolve(lambda x: 1 + bowl(x), evodb.Reals(1, -5, 5), evaluations=150, **small)
    assert len(run.restarts()) == 1 and run.best.fitness < 1.0001


def test_only_the_best_few_are_scored_again():
    assert evolve(rescore=True, evaluations=28).individuals == 12 + 4 + 4


@pytest.mark.parametrize(
    "score",
    [
        lambda x: 7.0,
        lambda x: 1.7e308 * np.sign(x[0]),
        lambda x: 5e-324 * round(bowl(x)),
        lambda x: 1e300 if x[0] > 0 else 1e-300 * bowl(x),
        lambda x: {"fitness": bowl(x), "violation": 1e308},
    ],
)
def test_extreme_scores_upset_nothing(score):
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert evolve(score, evaluations=20).individuals == 20


@pytest.mark.parametrize(
    ("genome", "least"),
    [(evodb.Bits(12), 0), (evodb.Reals(1, 0, 9), 1e-3), (evodb.Reals(2, 1, 1), 0)],
)
def test_it_takes_bits_one_gene_and_nothing_to_vary(genome, least):
    assert evolve(genome=genome, evaluations=40).best.fitness <= least


def test_it_goes_on_when_no_member_has_a_score():
    evolve(evaluations=12)
    scores = iter([None] * 16 + [1.0] * 4)
    assert evodb.fork(lambda x: next(scores), at=0, generations=3, evaluations=99).best.fitness == 1


def test_with_two_objectives_it_spreads_over_the_front():
    def both(x):
        return x[0] + x[1] ** 2, 1 - x[0] + x[1] ** 2

    run = evolve(both, evodb.Reals(2, [0, -3], [1, 3]), direction=["minimize"] * 2)
    near = sorted(each.fitness[0] for each in run.front if sum(each.fitness) < 1.05)
    assert np.diff([0, *near, 1]).max() < 0.15
    assert set(born(run, 60)[0].annotations) == {"chance", "predicted_0", "predicted_1"}


@pytest.mark.parametrize(
    ("genome", "reason"),
    [(evodb.Permutation(5), "mixed genes, reals"), (evodb.Bits(201), "at most 200 loci")],
)
def test_it_refuses_what_it_cannot_model(genome, reason):
    with pytest.raises(evodb.EvodbError, match=reason):
        evolve(genome=genome)


def test_while_all_scores_are_equal_it_does_not_tour_the_corners():
    children = born(evolve(lambda x: 7.0, evaluations=40), 13)
    assert np.mean([abs(each.genome) < 4 for each in children]) > 0.6


def test_when_stuck_it_changes_one_gene_at_a_time_and_by_much():
    run = evolve(lambda x: min(np.floor(abs(x) / 2).sum(), 4), evaluations=48)
    probes = [each for each in born(run, 13) if run.origin(each.id).operators == ["probe"]]
    moves = [abs(each.genome - run.individual(each.parents[0]).genome) for each in probes]
    assert {np.count_nonzero(move) for move in moves} == {1}
    assert np.median(np.max(moves, axis=1)) > 0.5


def test_blame_for_a_place_in_a_permutation_names_who_changed_that_place():
    genes = {"x": Real(0, 1), "stages": evodb.Permutation(["a", "b", "c"])}
    run = evolve(lambda genes: genes["x"] ** 2 + genes["stages"].index("b"), evodb.Mixed(genes))
    for item, blamed in zip("abc", run.blame()[1:], strict=True):
        writer = run.individual(blamed.written_id)
        family = [writer, *map(run.individual, writer.parents)]
        own, *inherited = (each.genome["stages"].index(item) for each in family)
        assert own == blamed.value and own not in inherited
