"""The worked examples of the GA literature, and of Cândida Ferreira's papers on GEP."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import evodb
from evodb.genomes.effects import apply
from evodb.operators.catalogue import parse_operators
from tests.support.karva import symbols

FUNCTIONS = ["sqrt", "*", "/", "-", "+"]
DIGITS = evodb.Integers(6, 0, 9)


def gep(head, genes, terminals="ab"):
    return evodb.GEP(FUNCTIONS, list(terminals), head, genes)


def row(genome, text):
    return genome.parse(list(map(int, text)) if genome is DIGITS else symbols(text))


def founders_scores(cli, table, chromosomes, fitness, genome):
    """Each chromosome's fitness, as the founder of a run from an experiment file."""
    Path("cases.csv").write_text("\n".join(",".join(map(str, line)) for line in table))
    Path("cases.toml").write_text(f"""
        problem = {{ data = "cases.csv", target = "y", fitness = {fitness} }}
        genome = {{ {genome} }}
        evolution = {{ population = 10, start = {list(map(symbols, chromosomes))} }}
        stop.generations = 0""")
    cli("run", "cases.toml")
    return [each.fitness for each in evodb.open().run().population()[: len(chromosomes)]]


@pytest.mark.parametrize(
    ("gene", "expected", "end"),
    [
        ("Q*+-abcd" + "a" * 13, lambda a, b, c, d: np.sqrt((a + b) * (c - d)), 7),
        ("+Q-/b*aaQbaabaabbaaab", lambda a, b, c, d: 1 + (b - np.sqrt(a) * b), 10),
        ("+Q-/b*aaQ+aabaabbaaab", lambda a, b, c, d: 1 + (b - np.sqrt(a) * (a + b)), 12),
        ("+Q-/baaaQbaabaabbaaab", lambda a, b, c, d: 1 + (b - a), 7),
    ],
)
def test_karva_is_read_breadth_first(gene, expected, end):
    genome = gep(10, 1, "abcd")
    rows = row(genome, gene)[None]
    assert genome.decode(rows)[0](2, 3, 7, 5) == pytest.approx(expected(2, 3, 7, 5))
    assert genome.coding(rows)[0].tolist() == [locus <= end for locus in range(21)]


@pytest.mark.parametrize(("functions", "tail"), [(["neg"], 1), (["+", "sin"], 6), (["if"], 11)])
def test_the_tail_follows_from_the_largest_arity(functions, tail):
    assert evodb.GEP(functions, ["a"], 5, 2).length == 2 * (5 + tail)
    assert evodb.GEP(functions, ["a"], 5, 2, constants=3).length == 2 * (5 + 2 * tail + 3)


def test_constants_are_taken_from_the_dc_domain_in_reading_order():
    genome = evodb.GEP(["-", "/"], ["a"], head=2, genes=1, constants=3)
    rows = genome.parse([*"-/???", 2, 0, 0, 8.0, 5.0, 3.0])[None]
    assert str(genome.decode(rows)[0]) == "8/8 - 3"
    assert genome.coding(rows)[0, -3:].tolist() == [True, False, True]


def test_the_linker_joins_genes_from_the_left():
    genome = evodb.GEP(["+"], list("abc"), head=1, genes=3, linker="-")
    assert genome.decode(row(genome, "aaa baa caa")[None])[0](100, 10, 1) == 89


@pytest.mark.parametrize(
    ("operator", "genome", "before", "after"),
    [
        ("one_point", DIGITS, ["737613", "174522"], ["734522", "177613"]),
        ("two_point", DIGITS, ["737613", "174522"], ["734513", "177622"]),
        ("inversion", DIGITS, ["384867"], ["368487"]),
        ("inversion", gep(6, 1), ["/+aQ*aaabaaab"], ["/+*Qaaaabaaab"]),
        (
            "is_transposition",
            gep(10, 2),
            ["*-+*a-+a*bbabbaabababQ**+abQbb*aabbaaaabba"],
            ["*-+*a-bba+babbaabababQ**+abQbb*aabbaaaabba"],
        ),
        ("ris_transposition", gep(10, 1), ["Q*b/+bbabbaaaaaaaabbb"], ["+bbQ*b/+bbaaaaaaaabbb"]),
        (
            "gene_transposition",
            gep(4, 3),
            ["*a-*abbab -QQ/aaabb Q+abababb"],
            ["-QQ/aaabb *a-*abbab Q+abababb"],
        ),
        (
            "one_point",
            gep(4, 2),
            ["-b+Qbbabb/aQbbbaab", "/-a/ababb-ba-abaaa"],
            ["-b+/ababb-ba-abaaa", "/-aQbbabb/aQbbbaab"],
        ),
        (
            "two_point",
            gep(5, 2, "abc"),
            ["+*a*bbcccac*baQ*acabab", "*cbb+cccbcc++**bacbaab"],
            ["+*a*bbccbcc++*Q*acabab", "*cbb+ccccac*ba*bacbaab"],
        ),
        (
            "gene_recombination",
            gep(4, 3),
            ["/aa-abaaa /a*bbaaab /Q*+aaaab", "/-*/abbab Q+aQbabaa -Q/Qbaaba"],
            ["/aa-abaaa Q+aQbabaa /Q*+aaaab", "/-*/abbab /a*bbaaab -Q/Qbaaba"],
        ),
    ],
)
def test_an_operator_can_give_its_worked_example(operator, genome, before, after):
    start, wanted = (np.array([row(genome, text) for text in texts]) for texts in (before, after))
    matrix = np.tile(start, (20_000, 1))
    variation = parse_operators({operator: 1.0}, genome, {})[operator]
    operations = variation.draw(np.random.default_rng(0), genome, matrix)
    apply(operations, matrix, operations.values)
    rows, partners = operations.sites[:, :2].T
    found = (matrix[rows] == wanted[0]).all(axis=1) & (rows % len(start) == 0)
    if len(start) == 2:
        found &= (matrix[partners] == wanted[1]).all(axis=1)
    assert found.any()


def test_mutation_can_give_its_worked_example():
    genome = gep(4, 3)
    before = row(genome, "-+-+abaaa/bb/ababb*Q*+aaaba")
    after = row(genome, "Q+-+abaaa/bbQababb*b*+aaaba")
    mutation = parse_operators({"mutation": 0.1}, genome, {})["mutation"]
    operations = mutation.draw(np.random.default_rng(0), genome, np.tile(before, (1000, 1)))
    writes = set(zip(operations.loci, operations.values, strict=True))
    assert {(locus, after[locus]) for locus in np.flatnonzero(before != after)} <= writes


def test_the_scores_that_ferreiras_program_printed(cli):
    inputs = [2.455, -9.4326, -6.6773, 1.2794, -3.8569, 1.5304, -6.0212, 3.0407, 5.9687, -2.2792]
    target = [59.6034, 7156.65, 1728.13, 7.68979, 174.931]
    target += [12.9425, 1126.35, 125.886, 1523.4, 18.0611]
    chromosomes = [
        "/-*aaaaaaaaaa-//+*+aaaaaaa-+/+aaaaaaaaa",
        "++***-aaaaaaa-++*-*aaaaaaa+a-+-*aaaaaaa",
        "*a+*/*aaaaaaa*-/-+*aaaaaaa-++a/*aaaaaaa",
        "+/++-aaaaaaaa*--aa+aaaaaaa--+/a/aaaaaaa",
    ]
    table = ["ay", *zip(inputs, target, strict=True)]
    fitness = '{ name = "selection_range", range = 100, precision = 0.01 }'
    *scores, divides_by_zero = founders_scores(
        cli, table, chromosomes, fitness, "head = 6, genes = 3"
    )
    assert scores == pytest.approx([301.4673, 355.1831, 495.0576], abs=0.001)
    assert divides_by_zero is None


def test_the_hits_of_her_majority_chromosomes(cli):
    table = ["abcy", *((*case, int(sum(case) > 1)) for case in itertools.product((0, 1), repeat=3))]
    hits = {"OOcacabNNNbbcb": 5, "AbNbbbcaaAbcab": 6, "AbNbbacANNcbcc": 2}
    hits |= {"AbObcbcOAacaac": 6, "AbObcbcOAAcaac": 7}
    genome = 'functions = ["and", "or", "not"], head = 3, genes = 2, linker = "or"'
    assert founders_scores(cli, table, hits, '"hits"', genome) == list(hits.values())


def test_her_quartic_is_solved_with_her_settings(cli):
    cases = (2.81, 6, 7.043, 8, 10, 11.38, 12, 14, 15, 20)
    Path("cases.csv").write_text(
        "a,y\n" + "".join(f"{a},{a**4 + a**3 + a**2 + a}\n" for a in cases)
    )
    Path("quartic.toml").write_text("""
        problem = { data = "cases.csv", target = "y", fitness = "selection_range" }
        genome = { functions = ["+", "-", "*", "/"], head = 6, genes = 3, linker = "+" }
        evolution = { population = 30, selection = "roulette", elites = 1 }
        stop.generations = 50
        [operators]
        mutation = 0.051
        is_transposition = 0.1
        ris_transposition = 0.1
        gene_transposition = 0.1
        one_point = 0.2
        two_point = 0.5
        gene_recombination = 0.1""")
    runs = cli("run", "quartic.toml", "--repeat", 20, "--seed", 1, "--json")
    assert sum(run["best"]["fitness"] == 1000 for run in runs) >= 19
