"""Under `distinct`, nothing is bred twice while the space has room."""

import numpy as np
import pytest

import evodb
from evodb.genomes.hashing import row_hashes
from evodb.strategies import seen
from evodb.strategies.seen import Seen

GENES = {"on": evodb.Choice([False, True]), "n": evodb.Integer(0, 499, when={"on": True})}


def first_value(genome):
    return genome.get("n", 9) if isinstance(genome, dict) else genome[0]


def phenotypes(run):
    return [repr(each.phenotype) for each in run.stream(list(range(1, run.individuals + 1)))]


@pytest.mark.parametrize("strategy", ["auto", "genetic"])
@pytest.mark.parametrize(
    "genome", [evodb.Permutation(6), evodb.Bits(9), evodb.Integers(2, 0, 20), evodb.Mixed(GENES)]
)
def test_a_resumed_run_repeats_nothing(genome, strategy):
    given = {"strategy": strategy, "distinct": True} if strategy == "genetic" else {}
    usual = {"direction": "minimize", "population": 20, "generations": 7, "seed": 1}
    evodb.evolve(first_value, genome, **usual, **given)
    run = evodb.resume(first_value, generations=15)
    assert len(set(phenotypes(run))) == run.individuals > 300
    run.replay()


def test_a_repeat_is_judged_as_repair_leaves_it():
    def even(values):
        return values // 2 * 2

    short = {"direction": "minimize", "population": 10, "generations": 8, "seed": 1}
    run = evodb.evolve(sum, evodb.Integers(3, 0, 9), repair=even, **short)
    assert len(set(phenotypes(run))) == run.individuals


def test_the_set_of_those_seen_is_the_last_two_blocks(monkeypatch):
    monkeypatch.setattr(seen, "BLOCK", 3000)
    rng, known, bred = np.random.default_rng(0), Seen(evodb.Bits(1)), [None]
    for _ in range(14):
        keys = row_hashes(rng.integers(0, 9000, (700, 1)))
        earlier = set(bred[max(1, (len(bred) - 1) // 3000 * 3000 - 3000) :])
        expected = []
        for key in keys:
            expected.append(key not in earlier)
            earlier.add(key)
        assert known.is_new(keys).tolist() == expected
        known.add(len(bred), keys)
        bred += list(keys)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, float])
def test_rows_hash_alike_only_if_they_are_equal(dtype):
    rows = np.random.default_rng(0).integers(0, 2, (200_000, 17)).astype(dtype)
    numbers, hashes = (rows @ 2 ** np.arange(17)).tolist(), row_hashes(rows).tolist()
    assert len(set(zip(numbers, hashes, strict=True))) == len(set(numbers)) == len(set(hashes))


def test_a_run_ends_though_its_space_has_only_one_point():
    run = evodb.evolve(sum, evodb.Permutation(1), direction="minimize", generations=2)
    assert run.best.genome.tolist() == [0]
