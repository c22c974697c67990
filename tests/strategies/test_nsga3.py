import itertools

import moocore
import numpy as np
import pytest

import evodb
from evodb.operators import niching


def sphere(x, objectives=5):
    """Its front is the part of the unit sphere on which no objective is negative."""
    place, rest = x[:, :objectives] + 1e-9, x[:, objectives:]
    radius = 1 + ((rest - 0.5) ** 2).sum(axis=1, keepdims=True)
    return radius * place / np.linalg.norm(place, axis=1, keepdims=True)


def evolve(score=sphere, genome=None, **settings):
    usual = {"direction": ["minimize"] * 5, "population": 40, "generations": 40, "seed": 1}
    usual |= {"strategy": "nsga3", "batch": True}
    return evodb.evolve(score, genome or evodb.Reals(12, 0, 1), **usual | settings)


def front(run):
    return np.array([each.fitness for each in run.front])


def chosen(points, count, protected=()):
    flags = np.isin(np.arange(len(points)), protected)
    return niching.chosen(np.array(points, float), count, flags).nonzero()[0].tolist()


@pytest.mark.parametrize(
    ("objectives", "most", "count"),
    [(2, 7, 7), (3, 100, 91), (5, 210, 210), (8, 156, 156), (15, 140, 135), (50, 49, 0)],
)
def test_the_directions_are_the_customary_lattices(objectives, most, count):
    directions = niching.directions(objectives, most)
    assert len(np.unique(directions.round(9), axis=0)) == len(directions) == count
    assert np.allclose(np.linalg.norm(directions, axis=1), 1) and (directions >= 0).all()


def test_each_direction_keeps_its_point_on_any_scale():
    lattice = niching.directions(3, 15)
    between = sphere(np.random.default_rng(0).random((30, 3)), 3)
    points = np.concatenate((between, lattice))
    assert chosen(points * [1e-9, 1, 1e12] + [0, -5, 1e13], 15) == list(range(30, 45))


def test_whole_fronts_stay_first_and_the_protected_before_them():
    points = [[0, 1], [1, 0], [0.5, 2], [1.2, 1.2], [2, 0.5], [3, 3]]
    assert chosen(points, 2) == [0, 1]
    assert chosen(points, 5) == [0, 1, 2, 3, 4]
    assert chosen(points, 3, protected=[5]) == [0, 1, 5]


def test_thinning_is_its_literal_definition():
    rng = np.random.default_rng(0)
    points, sure = sphere(rng.random((40, 4)), 4), rng.random(40) < 0.2
    left = list(range(40))

    def isolation(row):
        others = points[[other for other in left if other != row]]
        return np.linalg.norm(np.maximum(others, points[row]) - points[row], axis=1).min()

    while len(left) > 15:
        left.remove(min((row for row in left if not sure[row]), key=isolation))
    assert niching._thinned(points, sure, 15).nonzero()[0].tolist() == left


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("objectives", [2, 4, 50])
def test_exactly_so_many_stay_of_any_points(objectives):
    rng = np.random.default_rng(0)
    shape = (70, objectives)
    awkward = [
        np.zeros(shape),
        rng.integers(0, 2, shape),
        rng.random((70, 1)).repeat(objectives, axis=1),
        rng.random(shape) * (np.arange(objectives) > 0),
        rng.choice([-1.7e308, 0, 5e-324, 1, 1.7e308], shape),
        np.where(rng.random(shape) < 0.05, 1e300, rng.random(shape) * 1e-300),
    ]
    for points, count in itertools.product(awkward, (2, 7, 69)):
        assert len(chosen(points, count)) == count
        assert np.isfinite(niching.crowding(points.astype(float))).all()


def test_it_covers_five_objectives_better_than_nsga2():
    run, reference = evolve(), [1.1] * 5
    volumes = (
        it.hypervolume(reference, it.generations) for it in (run, evolve(strategy="genetic"))
    )
    assert next(volumes) > 1 > next(volumes)
    assert {each.id for each in run.front_at(run.generations)} <= set(run.member_ids())
    run.replay()


def test_directions_and_scales_make_no_difference():
    factors = np.array([2.0**-40, -1, 2.0**40, -4, 1])
    direction = ["minimize" if factor > 0 else "maximize" for factor in factors]
    scaled = evolve(lambda x: sphere(x) * factors, direction=direction, generations=15)
    assert scaled.member_ids() == evolve(generations=15).member_ids()


def test_it_finds_a_small_feasible_region_among_failures():
    def score(x):
        fitness = np.where(x[:, :1] > 0.9, np.nan, sphere(x))
        return {"fitness": fitness, "violation": np.maximum(x[:, -3:].sum(axis=1) - 0.2, 0)}

    run = evolve(score)
    assert not run.front_at(0) and len(run.front_at(run.generations)) == 40


@pytest.mark.parametrize("population", [2, 60])
def test_fifty_objectives(population):
    wide = {"direction": ["minimize"] * 50, "population": population, "generations": 3}
    run = evolve(lambda x: sphere(x, 50), evodb.Reals(52, 0, 1), **wide)
    assert len(run.member_ids()) == population


def test_it_finds_the_whole_front_of_a_discrete_problem():
    def score(bits):
        halves = bits.reshape(len(bits), 2, 4).sum(axis=2)
        return np.hstack((halves, 4 - halves))

    run = evolve(score, evodb.Bits(8), direction=["maximize"] * 4, population=30)
    points = np.unique(front(run), axis=0)
    assert len(points) == 25 and moocore.is_nondominated(points, maximise=True).all()


@pytest.mark.parametrize(("budget", "population"), [(None, 210), (20, 8), (400, 30), (10**9, 500)])
def test_the_population_suits_the_budget(budget, population):
    run = evolve(population=None, evaluations=budget, generations=0)
    assert (run.individuals, run.settings["evolution"]["elites"]) == (population, 0)


@pytest.mark.parametrize(("budget", "population"), [(None, 100), (400, 20)])
def test_few_objectives_get_a_smaller_population(budget, population):
    three = {"direction": ["minimize"] * 3, "population": None, "generations": 0}
    assert evolve(lambda x: sphere(x, 3), evaluations=budget, **three).individuals == population


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"direction": "minimize"}, "nsga3 needs several objectives"),
        ({"survivors": "generational"}, 'nsga3 needs evolution.survivors = "plus"'),
        ({"selection": "roulette"}, "several objectives need selection by"),
    ],
)
def test_it_refuses_what_it_cannot_do(settings, message):
    with pytest.raises(evodb.EvodbError, match=message):
        evolve(**settings)
