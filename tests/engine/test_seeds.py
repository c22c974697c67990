"""Starting from known solutions."""

import numpy as np
import pytest

import evodb

A, B, C = INPUTS = np.random.default_rng(0).uniform(1, 3, (3, 40))
MIXED = evodb.Mixed(
    {"x": evodb.Real(0, 1), "n": evodb.Integer(1, 4), "c": evodb.Choice(["u", "v"])}
)


def founded(genome, *start, **settings):
    usual = {"direction": "maximize", "population": 6, "generations": 0, "seed": 1}
    return evodb.evolve(lambda _: 1, genome, start=start, **usual | settings)


def gep(**settings):
    return evodb.GEP(**{"terminals": ["a", "b", "c"], "head": 5, "genes": 3} | settings)


@pytest.mark.parametrize(
    ("genome", "seed"),
    [
        (evodb.Bits(3), [1, 0, 1]),
        (evodb.Reals(2, -1, 1), np.array([0.1, -1])),
        (evodb.Permutation(3), (2, 0, 1)),
        (MIXED, {"c": "v", "x": 0.25, "n": 4}),
        (gep(head=1, genes=1), ["+", "a", "c"]),
    ],
)
def test_given_genomes_are_founders_marked_as_seeded(genome, seed):
    founders = founded(genome, seed, seed).population()
    np.testing.assert_equal(founders[0].genome, seed)
    assert [each.origin for each in founders] == ["seeded"] * 2 + ["drawn"] * 4


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("a - 2*b", {"constants": 1}, A - 2 * B),
        ("a - 2*b", {"constants": 1, "functions": ["+", "*"]}, A - 2 * B),
        ("a - 2*b", {"constants": 1, "linker": "-"}, A - 2 * B),
        ("a - 2*b", {"constants": 1, "linker": "*"}, A - 2 * B),
        ("a - 2*b", {"constants": 1, "genes": 1}, A - 2 * B),
        ("a*b", {}, A * B),
        ("a*b*c - b*c*a*a - c/b", {"head": 9}, A * B * C - B * C * A * A - C / B),
        ("a*b - b*c - c/b", {"head": 3}, A * B - B * C - C / B),
        ("a/b/c", {"head": 1, "linker": "/"}, A / B / C),
        ("a^2 + 3 + b + 3*c", {"constants": 1}, A**2 + 3 + B + 3 * C),
        ("max(a, b)", {"linker": "max"}, np.maximum(A, B)),
    ],
)
def test_a_formula_in_text_is_spread_over_the_genes(text, settings, expected):
    assert founded(gep(**settings), text).individual(1).phenotype(*INPUTS) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("linker", ["*", "/"])
@pytest.mark.parametrize("function", ["protected_div", "cos", "exp", "not"])
def test_spare_genes_change_nothing_where_an_input_is_0(linker, function):
    genome = gep(linker=linker, functions=["+", "-", "/", function])
    assert founded(genome, "a + b").individual(1).phenotype(0 * A, B, C) == pytest.approx(B)


def test_a_run_goes_on_although_its_seed_could_not_be_encoded_now(monkeypatch):
    genome = gep()
    founded(genome, "a*b", name="first")
    monkeypatch.setattr(evodb.GEP, "parse_seed", None)
    assert evodb.resume(lambda _: 1, run="first", generations=1).generations == 1


@pytest.mark.parametrize(
    ("genome", "seed", "reason"),
    [
        (evodb.Bits(3), [1, 0], "has 2 values"),
        (evodb.Reals(2, -1, 1), [0, 1.5], "1.5 at locus 1 is outside"),
        (evodb.Permutation(3), [0, 0, 1], "permutation"),
        (MIXED, {"x": 0.5, "n": 1}, "x, n, c"),
        (MIXED, {"x": 0.5, "n": 1.5, "c": "u"}, "n is a whole number from 1 to 4"),
        (MIXED, {"x": 0.5, "n": 1, "c": "w"}, "c is one of"),
        (gep(head=1, genes=1), ["+", "+", "a"], "locus 1"),
        (gep(), "sin(a)", "'sin' among the functions"),
        (gep(), "a + d", "unknown input 'd'"),
        (gep(), "a - 2*b", "genome.constants"),
        (gep(linker="*"), "a*b", "3 genes linked by .*genome.constants"),
        (gep(head=2), "a*b*c*a*b", "head longer than 2"),
    ],
)
def test_a_seed_that_does_not_fit_is_refused_with_the_reason(genome, seed, reason, tmp_path):
    with pytest.raises(evodb.EvodbError, match=f"solution 1 does not fit: .*{reason}"):
        founded(genome, seed)
    assert not list(tmp_path.iterdir())


def test_a_fitted_formula_goes_back_in_with_a_gene_for_each_weighted_term():
    text = "1.5 + 2*x0*x1 - 0.5*(x1/x2) - 3*sqrt(x2)"
    target = 1.5 + 2 * A * B - 0.5 * B / C - 3 * np.sqrt(C)
    settings = {"functions": ["*", "/", "+", "-", "sqrt"], "head": 1, "constants": 0}
    for genes in (3, 5):
        run = evodb.fit(
            INPUTS.T, target, start=[text], genes=genes, scaling=True, generations=0, **settings
        )
        assert run.individual(1).formula(*INPUTS) == pytest.approx(target)


def test_another_runs_best_is_a_seed():
    usual = {"direction": "maximize", "population": 10, "seed": 1}
    first = evodb.evolve(lambda genes: genes["x"], MIXED, generations=5, name="first", **usual)
    second = founded(MIXED, start_from="first")
    assert (second.individual(1).genome, second.individual(1).origin) == (
        first.best.genome,
        "seeded",
    )


def test_a_formula_from_another_run_is_encoded_anew_for_other_genes():
    first = founded(gep(), "a*b + c/a - b", name="first")
    second = founded(gep(head=9, genes=4, constants=2), start_from="first")
    assert second.individual(1).phenotype(*INPUTS) == pytest.approx(first.best.phenotype(*INPUTS))


def started_from(first, second):
    """The best of a run on `first`, and the seed that it gives a run on `second`."""
    source = founded(first)
    return source.best, founded(second, start_from=source).individual(1)


def test_start_from_goes_by_name_and_by_option():
    genes = {"a": evodb.Real(0, 9), "b": evodb.Real(0, 9), "c": evodb.Choice([1, 1.0, "u"])}
    turned = {"c": evodb.Choice(["u", 1.0, 1]), "b": genes["b"], "a": genes["a"]}
    for option in (1, 1.0, "u"):
        source = founded(evodb.Mixed(genes), {"a": 1, "b": 2, "c": option})
        seed = founded(evodb.Mixed(turned), start_from=source).individual(1).genome
        assert repr(seed) == repr({"c": option, "b": 2.0, "a": 1.0})


@pytest.mark.parametrize(
    "second",
    [
        evodb.Reals(2, -9, 9),
        evodb.Bits(40, numbers=2, low=-9, high=9),
        evodb.Bits(40, numbers=2, low=0, high=5, gray=True),
    ],
)
def test_start_from_goes_by_decoded_value(second):
    best, seed = started_from(evodb.Bits(40, numbers=2, low=0, high=5), second)
    assert seed.phenotype == pytest.approx(best.phenotype, abs=1e-5)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (evodb.Mixed({"x": evodb.Real(0, 1)}), evodb.Reals(1, 0, 1)),
        (evodb.Reals(1, 0, 1), evodb.Mixed({"x": evodb.Real(0, 1)})),
        (evodb.Mixed({"x": evodb.Real(0, 1)}), evodb.Mixed({"y": evodb.Real(0, 1)})),
        (evodb.Mixed({"x": evodb.Choice([1])}), evodb.Mixed({"x": evodb.Choice([1.0])})),
        (evodb.Bits(8, numbers=2), evodb.Bits(8)),
        (evodb.Integers(3, 4, 4), gep(head=1, genes=1)),
    ],
)
def test_start_from_refuses_what_would_change_its_meaning(first, second):
    with pytest.raises(evodb.EvodbError, match="does not fit"):
        started_from(first, second)


def test_start_from_keeps_fitted_weights_where_nothing_would_fit_them_again():
    usual = {"population": 20, "generations": 0, "seed": 1, "genes": 2, "start": ["x0"]}
    source = evodb.fit(INPUTS.T, 3 * A + 2, **usual)
    usual |= {"start": None, "start_from": source, "scaling": False}
    assert evodb.fit(INPUTS.T, 3 * A + 2, **usual).individual(1).fitness < 1e-20


@pytest.mark.parametrize("seed", [np.ma.masked_equal([0.5, 0.25], 0.25), [0.5, 0.5j]])
def test_a_masked_or_complex_seed_is_refused(seed):
    with pytest.raises(evodb.EvodbError):
        founded(evodb.Reals(2, 0, 1), seed)


def test_a_run_of_another_database_is_not_taken_for_its_namesake():
    other = founded(evodb.Reals(1, 0, 1), [0.25], db="other.sqlite")
    assert founded(evodb.Reals(1, 0, 1), [0.75]).name == other.name
    assert founded(evodb.Reals(1, 0, 1), start_from=other).individual(1).genome == [0.25]
    fork = evodb.fork(lambda _: 1, at=0, start_from="run-1")
    assert fork.individual(fork.individuals).genome == [0.75]
