"""How often each individual is chosen to breed, against the formulas."""

import numpy as np
import pytest

import evodb

COPIES = 1500
SCHEMES = ["roulette", "tournament", "linear_rank", "exponential_rank", "boltzmann"]


def chances(selection, scores, direction="maximize", violations=None):
    """Deal the scores out evenly to the founders, and count the unvaried children of each."""
    dealt = {}  # by genome: the index of its score

    def kinds_of(genomes):
        return [dealt.setdefault(x, len(dealt) % len(scores)) for x in genomes[:, 0].tolist()]

    def score(genomes):
        kinds = kinds_of(genomes)
        fitness = np.array(scores, float)[kinds]
        return (
            {"fitness": fitness, "violation": np.take(violations, kinds)} if violations else fitness
        )

    seen = []
    evodb.evolve(
        score,
        evodb.Reals(1, 0, 1),
        direction=direction,
        batch=True,
        population=COPIES * len(scores),
        selection=selection,
        survivors="generational",
        elites=0,
        operators={},
        generations=1,
        seed=1,
        callback=lambda progress: seen.append(kinds_of(progress.phenotypes)),
    )
    return np.bincount(seen[-1], minlength=len(scores)) / len(seen[-1])


def in_proportion_to(*weights):
    return pytest.approx(np.divide(weights, sum(weights)), abs=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("scores", "direction", "weights"),
    [
        ([1, 2, 3, 4], "maximize", [1, 2, 3, 4]),
        ([0, 5, 15], "maximize", [0, 1, 3]),
        ([0, 1, 3], "minimize", [1000 / 1, 1000 / 2, 1000 / 4]),
        ([-3, -1, 3], "maximize", [0, 2, 6]),
        ([-3, -2, 0], "minimize", [1 / 1, 1 / 2, 1 / 4]),
        ([0, 0, 0], "maximize", [1, 1, 1]),
        ([-7, -7], "maximize", [1, 1]),
        ([7, 7], "minimize", [1, 1]),
        ([0.5e308, 1.5e308], "maximize", [1, 3]),
        ([-1.7e308, 0, 1.7e308], "maximize", [0, 1, 2]),
        ([0.5e308, 1.5e308], "minimize", [3, 1]),
        ([1e-310, 3e-310], "maximize", [1, 3]),
    ],
)
def test_roulette(scores, direction, weights):
    assert chances("roulette", scores, direction) == in_proportion_to(*weights)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_tournament_is_drawn_with_replacement(size):
    expected = np.diff(np.linspace(0, 1, 5) ** size)
    scheme = {"name": "tournament", "size": size}
    assert chances(scheme, [-1e308, -1, 0, 1e308]) == in_proportion_to(*expected)
    assert chances(scheme, [4, 3, 2, 1], "minimize") == in_proportion_to(*expected)


def test_linear_rank_and_its_ties():
    count, best = 4 * COPIES, 1.6
    by_rank = (2 - best + (2 * best - 2) * np.arange(count) / (count - 1)) / count
    worst, second, third, first = by_rank.reshape(4, -1).sum(axis=1)
    scheme, shared = {"name": "linear_rank", "pressure": best}, (third + first) / 2
    assert chances(scheme, [5, -2, 1e300, 0]) == in_proportion_to(third, worst, first, second)
    assert chances(scheme, [0, 0, 1, 2], "minimize") == in_proportion_to(
        shared, shared, second, worst
    )


def test_exponential_rank():
    scheme = {"name": "exponential_rank", "base": 0.5 ** (1 / COPIES)}
    assert chances(scheme, [-5, 0, 1e9]) == in_proportion_to(1, 2, 4)


@pytest.mark.parametrize("offset", [0, -1e6, 1e6])
def test_boltzmann(offset):
    scheme, scores = {"name": "boltzmann", "temperature": 2}, np.array([0, 1, 3])
    assert chances(scheme, scores + offset) == in_proportion_to(*np.exp(scores / 2))
    assert chances(scheme, scores + offset, "minimize") == in_proportion_to(*np.exp(-scores / 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("direction", ["maximize", "minimize"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_no_score_never_breeds_and_a_better_score_is_never_less_likely(scheme, direction):
    found = chances(scheme, [np.nan, np.inf, -np.inf, -1.7e308, 0, 1.7e308], direction)
    assert not found[:3].any()
    assert (np.diff(found[3:]) * (1 if direction == "maximize" else -1) >= 0).all()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_feasibility_comes_before_fitness(scheme):
    feasible, near, far = chances(scheme, [1, 50, 100], violations=[0, 1, 9])
    assert feasible > near >= far
    near, far = chances(scheme, [1, 100], violations=[1, 9])
    assert near > far
