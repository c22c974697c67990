"""`evaluations` as a cap on the calls that are really made."""

import pytest

import evodb


def counted(function=lambda x: float((x**2).sum())):
    calls = []

    def score(x):
        calls.append(x.copy())
        return function(x)

    return score, calls


def evolve(score, genome=None, **settings):
    usual = {"direction": "minimize", "seed": 1}
    return evodb.evolve(score, genome or evodb.Reals(3, -5, 5), **usual | settings)


@pytest.mark.parametrize("strategy", ["auto", "genetic", "differential", "cmaes", "adaptive"])
@pytest.mark.parametrize("budget", [1, 20, 233])
def test_the_budget_is_spent_exactly(strategy, budget):
    score, calls = counted()
    run = evolve(score, strategy=strategy, evaluations=budget)
    assert (len(calls), run.reason) == (budget, "evaluations")
    run.replay()


def test_an_answer_from_the_cache_is_free():
    score, calls = counted()
    cached = {"strategy": "genetic", "population": 20, "deterministic": True}
    run = evolve(score, evodb.Bits(12), evaluations=100, **cached)
    assert len(calls) == 100 < run.individuals


def test_a_retry_is_a_call():
    score, calls = counted(lambda x: 1 / (len(calls) % 4))
    run = evolve(score, strategy="genetic", population=10, retries=2, evaluations=50)
    assert len(calls) == 50 > run.individuals


def test_scoring_again_is_a_call():
    score, calls = counted()
    evolve(score, strategy="genetic", population=10, elites=3, rescore=True, evaluations=45)
    assert 42 <= len(calls) <= 45


def test_a_larger_budget_counts_the_calls_so_far():
    def score(x):
        return (x**2).sum()

    evolve(score, evaluations=33)
    run = evodb.resume(score, evaluations=70)
    assert run.individuals == 70
    run.replay()


def test_a_search_ends_once_it_has_tried_everything():
    score, calls = counted()
    run = evolve(score, evodb.Bits(5), deterministic=True, evaluations=1000)
    assert (len(calls), run.reason) == (32, "exhausted")


def test_in_small_steps_only_a_streak_of_failures_is_an_outage():
    def fails_from(first, last):
        score, calls = counted(lambda x: 1 / (not first <= len(calls) <= last) + x @ x)
        return score

    assert evolve(fails_from(13, 20), evaluations=40).individuals == 40
    with pytest.raises(evodb.RunStopped, match="failed in generation"):
        evolve(fails_from(13, 40), evaluations=40)
