"""What the numbers of a mixed genome stand for."""

import pickle
from collections import Counter
from itertools import permutations

import numpy as np
import pytest

from evodb import GEP, Choice, EvodbError, Integer, Mixed, Permutation, Real
from evodb.config.keywords import request
from evodb.encodings import parse_genome
from evodb.strategies.cube import UnitCube
from tests.support.spaces import SPACE, is_in_space


def rng():
    return np.random.default_rng(0)


def values_of(gene):
    genome = Mixed({"x": gene})
    (low,), (high,) = genome.bounds
    return [each["x"] for each in genome.decode(np.arange(low, high + 1)[:, None])]


@pytest.mark.parametrize(
    ("gene", "values"),
    [
        (Real(0, 0.4, step=0.1), [0.0, 0.1, 0.2, 0.3, 0.4]),
        (Real(-0.3, 0.3, step=0.15), [-0.3, -0.15, 0.0, 0.15, 0.3]),
        (Real(0, 1, step=0.3), [0.0, 0.3, 0.6, 0.9]),
        (Real(0, 1, step=1 / 3), [0.0, 1 / 3, 2 / 3, 1.0]),
        (Real(0, 0.9, step=0.1 * 3), [0.0, 0.3, 0.6, 0.9]),
        (Real(1e-9, 3e-9, step=np.float64(1e-9)), [1e-9, 2e-9, 3e-9]),
        (Real(0.1, 0.3, step=0.1, log=True), [0.1, 0.2, 0.3]),
        (Integer(16, 70, step=16), [16, 32, 48, 64]),
        (Integer(-3, 3, step=2), [-3, -1, 1, 3]),
        (Integer(1, 30, step=10, log=True), [1, 11, 21]),
        (Real(2.5, 2.5), [2.5]),
        (Real(1e23, 1e23), [1e23]),
        (Real(2, 2, log=True), [2.0]),
        (np.int64(7), [7]),
        (True, [True]),
        (None, [None]),
    ],
)
def test_a_gene_has_just_these_values(gene, values):
    assert repr(values_of(gene)) == repr(values)
    genome = Mixed({"x": gene})
    assert [genome.described(genome.parse({"x": value}))["x"] for value in values] == values


@pytest.mark.parametrize(
    ("gene", "middle"),
    [(Integer(1, 1000, log=True), 22), (Integer(16, 1600, step=16, log=True), 112)],
)
def test_whole_numbers_on_a_log_scale_are_drawn_by_their_logarithm(gene, middle):
    genome = Mixed({"x": gene})
    drawn = [each["x"] for each in genome.decode(genome.random(rng(), 20_000))]
    assert np.median(drawn) == pytest.approx(middle, rel=0.1)
    assert min(drawn) == gene.low and 0.99 * gene.high <= max(drawn) <= gene.high


def test_every_order_is_as_likely():
    genome = Mixed({"x": Permutation(["a", "b", "c"])})
    counts = Counter(tuple(each["x"]) for each in genome.decode(genome.random(rng(), 6000)))
    assert set(counts) == set(permutations("abc")) and min(counts.values()) > 900


def rows_with_ties():
    points = rng().choice([0, 0.2, 0.5, 1], (2000, SPACE.length))
    points[:, -3:] = points[:, -3:].round()
    points[:, 2:6] = points[:, 2:6].round()
    return UnitCube(SPACE).genomes(points)


def test_any_row_within_the_bounds_is_a_genome():
    rows = rows_with_ties()
    assert SPACE.valid(rows).all()
    assert all(map(is_in_space, SPACE.decode(rows)))


def test_fingerprints_and_identities_are_equal_just_for_equal_phenotypes():
    rows = rows_with_ties()
    rows[::2][rows[::2] == 0] = -0.0
    phenotypes = list(map(repr, SPACE.decode(rows)))
    assert len(set(phenotypes)) < len(np.unique(rows, axis=0))
    for keys in (SPACE.fingerprints(np.asfortranarray(rows)), list(map(SPACE.identity, rows))):
        assert (
            len(set(keys)) == len(set(phenotypes)) == len(set(zip(keys, phenotypes, strict=True)))
        )


def test_values_and_lists_parse_back_to_the_same_phenotype():
    for row in rows_with_ties()[:100]:
        for given in (SPACE.described(row), SPACE.listed(row)):
            assert SPACE.described(SPACE.parse(given)) == SPACE.described(row)


def test_values_may_be_numpy_results():
    genome = Mixed({"x": Real(0, 1, step=0.1), "c": Choice(["a", "b"]), "p": Permutation(3)})
    given = {"x": np.where(True, 0.1 * 3, 1), "c": np.array("b"), "p": np.argsort([3, 1, 2])}
    assert genome.described(genome.parse(given)) == {"x": 0.3, "c": "b", "p": [1, 2, 0]}


def test_all_conditions_must_hold_and_values_keep_their_type():
    genome = Mixed(
        {
            "a": Choice([1, True, None, True]),
            "b": Real(0, 1, step=0.1),
            "x": Choice(["on"], when={"a": (True, None), "b": 0.1 + 0.2}),
        }
    )
    rows = np.array([[0, 3, 0], [1, 3, 0], [2, 3, 0], [3, 3, 0], [1, 4, 0]], float)
    assert genome.coding(rows)[:, -1].tolist() == [False, True, True, True, False]


def test_a_choice_can_be_pinned_without_rewriting_the_genes_under_it():
    genome = Mixed(SPACE.genes | {"kernel": "rbf"})
    decoded = genome.decode(genome.random(rng(), 20))
    assert all("gamma" in each and not {"degree", "offset"} & set(each) for each in decoded)


def test_a_genome_survives_its_stored_form_and_a_pickle():
    assert parse_genome(SPACE.stored_form()) == SPACE == pickle.loads(pickle.dumps(SPACE))


def test_plain_genes_are_stored_and_pickled_as_in_the_first_release():
    genes = {"x": Real(0.0, 1.0), "n": Integer(2, 2), "c": Choice(["a"])}
    assert repr(Mixed(genes).stored_form()["genes"]) == repr(
        {
            "x": {"type": "real", "low": 0.0, "high": 1.0, "log": False},
            "n": {"type": "integer", "low": 2, "high": 2},
            "c": {"type": "choice", "options": ["a"]},
        }
    )
    assert Permutation(3).stored_form() == {"kind": "permutation", "n": 3}
    arguments = [each.__reduce__()[1] for each in (*genes.values(), Permutation(3))]
    assert arguments == [(0.0, 1.0, False), (2, 2), (["a"],), (3,)]


KERNEL = {"kernel": Choice(["rbf", "poly"])}


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Real(0, 1, step=0), "above 0"),
        (lambda: Real(0, 1, step=float("nan")), "above 0"),
        (lambda: Real(0, 1, step=10), "does not fit"),
        (lambda: Real(0, 1, step=1e-20), "too fine"),
        (lambda: Integer(0, 9, step=1.5), "whole step"),
        (lambda: Integer(0, 9, log=True), "low > 0"),
        (lambda: Integer(16, 512, 16), "step=16"),
        (lambda: Real(0, 1, when="rbf"), "when is a dict"),
        (lambda: Real(0, 1, when={"kernel": []}), "a value of kernel"),
        (lambda: Permutation(["a", "a"]), "all differ"),
        (lambda: Permutation("abc"), "list of items"),
        (lambda: Permutation({"a", "b"}), "list of items"),
        (lambda: Permutation([(0, 1), (2, 3)]), "text, numbers"),
        (lambda: Permutation(3, when={"a": 1}).stored_form(), "mixed genome"),
        (lambda: Mixed({"x": ["a", "b"]}), "Choice"),
        (lambda: Mixed({"x": float("nan")}), "NaN"),
        (lambda: Mixed({"x": {"type": "float"}}), "genes.x.type is one of real"),
        (lambda: Mixed(KERNEL | {"x": Real(0, 1, when={"kernal": "rbf"})}), "nearest is 'kernel'"),
        (lambda: Mixed(KERNEL | {"x": Real(0, 1, when={"kernel": "rfb"})}), "not 'rfb'"),
        (lambda: Mixed({"n": Integer(1, 3), "x": Real(0, 1, when={"n": 4})}), "1 to 3, not 4"),
        (lambda: Mixed({"r": Real(0, 1), "x": Real(0, 1, when={"r": 0})}), "cannot depend on r"),
        (lambda: Mixed({"a": Choice([1], when={"a": 1})}), "circle: a needs a"),
        (
            lambda: Mixed({"a": Choice([1], when={"b": 1}), "b": Choice([1], when={"a": 1})}),
            "circle: a needs b needs a",
        ),
    ],
)
def test_a_wrong_gene_is_refused_with_its_cause(make, reason):
    with pytest.raises(EvodbError, match=reason):
        make()


def test_a_set_of_text_has_the_same_order_in_every_process():
    letters = list("abcdefgh")
    assert Choice(set(letters)).options == GEP(terminals=set(letters)).terminals == letters
    functions = ["*", "+", "-", "/", "cos", "exp", "sin"]
    assert GEP(functions=set(functions)).functions == functions
    assert request({"functions": set(functions)}).given("genome.functions") == functions


@pytest.mark.filterwarnings("error")
def test_bounds_may_be_single_precision():
    assert Real(np.float32(0.5), np.float32(2)).bounds == (0.5, 2)
