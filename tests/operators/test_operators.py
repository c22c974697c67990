"""Each operator against its rule, written out on plain lists."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import evodb
from evodb.events import PARTNER, ROW
from evodb.genomes.effects import apply
from evodb.operators.base import OPERATORS
from evodb.operators.catalogue import parse_operators

HEAD, TAIL, GENE = 4, 5, 9
PLAIN = evodb.GEP(["+", "-", "*", "/"], list("abcde"), HEAD, 3)
RNC = evodb.GEP(["+", "-", "*", "/"], list("ab"), HEAD, 2, constants=5)
NUMBERS, ORDER = evodb.Integers(7, 0, 99), evodb.Permutation(7)
CHROMOSOME = PLAIN.parse(list("+a*bcdeab-/cdeabcdabcdeedca")).tolist()
WITH_CONSTANTS = RNC.parse([*"+*??ab?ab", 0, 1, 2, 3, 4, 0.1, 0.2, 0.3, 0.4, 0.5] * 2).tolist()
SEVEN = list(range(7))


def varied(name, genome, matrix, rate=1.0, seed=0, **parameters):
    """The matrix after one operator, and its operations."""
    variation = parse_operators({name: {"rate": rate, **parameters}}, genome, {})[name]
    matrix = np.array(matrix, genome.dtype)
    operations = variation.draw(np.random.default_rng(seed), genome, matrix)
    if operations is not None:
        apply(operations, matrix, operations.values)
    return matrix, operations


def spans(start, stop, lengths=(1, 2, 3)):
    return [(at, at + length) for length in lengths for at in range(start, stop - length + 1)]


def reversed_within(row, *regions):
    for start, stop in regions:
        for i, j in spans(start, stop, range(2, stop - start + 1)):
            yield row[:i] + row[i:j][::-1] + row[j:]


def pushed(row, span, at, end):
    """A copy of `span` goes in at `at`, and what is pushed past `end` drops off."""
    return (row[:at] + row[slice(*span)] + row[at:])[:end] + row[end:]


def transposed_within(row, *regions):
    for start, stop in regions:
        for span, at in product(spans(start, stop), range(start, stop)):
            yield pushed(row, span, at, stop)


def is_transposed(row):
    for source, target in product(range(0, len(row), GENE), repeat=2):
        for span, at in product(spans(source, source + GENE), range(1, HEAD)):
            yield pushed(row, span, target + at, target + HEAD)


def ris_transposed(row):
    for gene, point, length in product(range(0, len(row), GENE), range(HEAD), (1, 2, 3)):
        at = next((at for at in range(gene + point, gene + HEAD) if row[at] < 4), None)
        yield row if at is None else pushed(row, (at, at + length), gene, gene + HEAD)


def gene_transposed(row):
    for at in range(GENE, len(row), GENE):
        yield row[at : at + GENE] + row[:at] + row[at + GENE :]


def swapped(row):
    for i, j in combinations(range(len(row)), 2):
        yield [*row[:i], row[j], *row[i + 1 : j], row[i], *row[j + 1 :]]


def reinserted(row):
    for i, j in spans(0, len(row)):
        rest = row[:i] + row[j:]
        yield from (rest[:at] + row[i:j] + rest[at:] for at in range(len(rest) + 1) if at != i)


@pytest.mark.parametrize(
    ("name", "genome", "row", "rule"),
    [
        ("inversion", ORDER, SEVEN, lambda row: reversed_within(row, (0, 7))),
        (
            "inversion",
            PLAIN,
            CHROMOSOME,
            lambda row: reversed_within(row, (0, 4), (9, 13), (18, 22)),
        ),
        ("dc_inversion", RNC, WITH_CONSTANTS, lambda row: reversed_within(row, (9, 14), (28, 33))),
        ("transposition", NUMBERS, SEVEN, lambda row: transposed_within(row, (0, 7))),
        (
            "dc_transposition",
            RNC,
            WITH_CONSTANTS,
            lambda row: transposed_within(row, (9, 14), (28, 33)),
        ),
        ("is_transposition", PLAIN, CHROMOSOME, is_transposed),
        ("ris_transposition", PLAIN, CHROMOSOME, ris_transposed),
        ("gene_transposition", PLAIN, CHROMOSOME, gene_transposed),
        ("swap", ORDER, SEVEN, swapped),
        ("insertion", ORDER, SEVEN, reinserted),
    ],
)
def test_a_rearrangement_gives_all_that_its_rule_allows_and_nothing_else(name, genome, row, rule):
    children, _ = varied(name, genome, np.tile(row, (15_000, 1)))
    assert set(map(tuple, children.tolist())) == set(map(tuple, rule(row)))


def exchanged(own, other, i, j):
    return own[:i] + other[i:j] + own[j:]


def ordered(own, other, i, j):
    rest = [value for value in other[j:] + other[:j] if value not in own[i:j]]
    return rest[len(own) - j :] + own[i:j] + rest[: len(own) - j]


def partially_mapped(own, other, i, j):
    def free(value):
        return free(other[own.index(value)]) if value in own[i:j] else value

    return [*map(free, other[:i]), *own[i:j], *map(free, other[j:])]


@pytest.mark.parametrize(
    ("name", "genome", "rule", "cuts"),
    [
        ("one_point", NUMBERS, exchanged, [(cut, 7) for cut in range(1, 7)]),
        ("two_point", NUMBERS, exchanged, list(combinations(range(1, 7), 2))),
        ("one_point", PLAIN, exchanged, [(cut, 27) for cut in range(1, 27)]),
        ("gene_recombination", PLAIN, exchanged, [(0, 9), (9, 18), (18, 27)]),
        ("gene_recombination", RNC, exchanged, [(0, 19), (19, 38)]),
        ("order", ORDER, ordered, list(combinations(range(8), 2))),
        ("pmx", ORDER, partially_mapped, list(combinations(range(8), 2))),
    ],
)
def test_a_recombination_cuts_both_copies_at_the_same_places(name, genome, rule, cuts):
    parents = genome.random(np.random.default_rng(3), 2)
    children, operations = varied(name, genome, np.tile(parents, (2000, 1)))
    found = {
        (*children[row], *children[partner])
        for row, partner in operations.sites[:, [ROW, PARTNER]]
        if (row % 2, partner % 2) == (0, 1)
    }
    first, second = parents.tolist()
    allowed = {(*rule(first, second, *cut), *rule(second, first, *cut)) for cut in cuts}
    assert found - {(*first, *second)} == allowed - {(*first, *second)}


def test_a_genes_constants_travel_with_its_dc_domain():
    parents = RNC.random(np.random.default_rng(0), 2)
    for name in ("one_point", "two_point", "gene_transposition"):
        children, _ = varied(name, RNC, np.tile(parents, (500, 1)))
        arrays = [set(map(tuple, each.reshape(-1, 19)[:, -5:])) for each in (children, parents)]
        assert arrays[0] == arrays[1]


@pytest.mark.parametrize(
    ("genome", "names"),
    [
        (PLAIN, "inversion is_transposition gene_transposition"),
        (PLAIN, "one_point two_point gene_recombination"),
        (RNC, "dc_inversion dc_transposition"),
        (evodb.Reals(30, 0, 1), "uniform sbx blend transposition"),
        (evodb.Permutation(300), "order pmx swap insertion"),
    ],
)
def test_a_rate_is_the_share_of_copies_touched_each_at_most_once(genome, names):
    matrix = genome.random(np.random.default_rng(0), 4001)
    for name in names.split():
        rows = varied(name, genome, matrix, 0.3)[1].sites[:, ROW]
        assert len(set(rows)) == len(rows) == pytest.approx(1200, rel=0.1), name
        assert np.array_equal(varied(name, genome, matrix, 0.0)[0], matrix), name


@pytest.mark.parametrize("rate", [0.002, 0.05, 0.3, 1.0])
def test_each_bit_flips_with_the_rate_on_its_own(rate):
    flips, _ = varied("mutation", evodb.Bits(20), np.zeros((100_000, 20)), rate)
    assert flips.mean(axis=0) == pytest.approx(rate, abs=4 * (rate * (1 - rate) / 100_000) ** 0.5)
    assert flips.sum(axis=1).var() == pytest.approx(20 * rate * (1 - rate), rel=0.08)


def shares(values, count):
    return np.bincount(values.astype(int).ravel(), minlength=count) / values.size


def test_symbols_are_drawn_uniformly_from_all_that_a_position_allows():
    drawn = PLAIN.random(np.random.default_rng(0), 5000)
    mutated, _ = varied("mutation", PLAIN, np.tile(CHROMOSOME, (5000, 1)))
    for genes in (drawn.reshape(-1, GENE), mutated.reshape(-1, GENE)):
        assert shares(genes[:, 0], 9) == pytest.approx([1 / 9] * 9, abs=0.01)
        assert shares(genes[:, HEAD - 1], 9) == pytest.approx([1 / 9] * 9, abs=0.01)
        assert shares(genes[:, HEAD:], 9) == pytest.approx([0] * 4 + [1 / 5] * 5, abs=0.01)


def test_a_single_gene_starts_with_a_function_and_weights_shift_the_draw():
    genome = evodb.GEP(["+", "*"], ["a"], 4, 1, weights={"*": 3})
    genes = genome.random(np.random.default_rng(0), 10_000)
    assert shares(genes[:, 0], 3) == pytest.approx([1 / 4, 3 / 4, 0], abs=0.02)
    assert shares(genes[:, 1], 3) == pytest.approx([1 / 5, 3 / 5, 1 / 5], abs=0.02)


@pytest.mark.parametrize(
    ("name", "loci"),
    [("mutation", range(9)), ("dc_mutation", range(9, 14)), ("constant_mutation", range(14, 19))],
)
def test_each_mutation_keeps_to_its_region(name, loci):
    children, _ = varied(name, RNC, np.tile(WITH_CONSTANTS, (300, 1)), 0.2)
    assert set((children != WITH_CONSTANTS).nonzero()[1] % 19) == set(loci)


@pytest.mark.parametrize("swap", [0.5, 0.2])
def test_uniform_crossover_exchanges_each_gene_with_its_chance(swap):
    parents = np.arange(4000).repeat(70).reshape(-1, 70)
    children, operations = varied("uniform", evodb.Integers(70, 0, 3999), parents, swap=swap)
    partners = operations.sites[:, PARTNER]
    assert np.array_equal(children + children[partners], parents + parents[partners])
    assert (children != parents).mean(axis=0) == pytest.approx(swap, abs=0.05)


def offspring(name, **parameters):
    """The children of 4 and 6, far from any bound: those of the 4s, and their siblings."""
    genome, parents = evodb.Reals(1, -1e6, 1e6), np.tile([[4.0], [6.0]], (40_000, 1))
    children, operations = varied(name, genome, parents, share=1.0, **parameters)
    rows, partners = operations.sites[operations.sites[:, ROW] % 2 == 0, :2].T
    return children[rows, 0], children[partners, 0]


def test_sbx_keeps_the_mean_and_spreads_by_debs_distribution():
    first, second = offspring("sbx", eta=2)
    assert first + second == pytest.approx(10)
    spreads = abs(first - second) / 2
    for spread, chance in [(0.5, 0.5**3 / 2), (1, 0.5), (2, 1 - 2**-3 / 2)]:
        assert (spreads < spread).mean() == pytest.approx(chance, abs=0.01)


def test_blend_is_uniform_over_the_widened_interval():
    for children in offspring("blend", alpha=0.5):
        assert np.quantile(children, [0, 0.25, 0.5, 1]) == pytest.approx([3, 4, 5, 7], abs=0.05)


def test_gaussian_and_polynomial_steps_have_their_distributions():
    genome, middle = evodb.Reals(1, -50, 50), np.zeros((40_000, 1))
    steps = varied("gaussian", genome, middle, sigma=0.02)[0]
    assert (steps.mean(), steps.std()) == pytest.approx((0, 2), abs=0.03)
    steps = varied("polynomial", genome, middle, eta=20)[0] / 100
    for step in (0.01, 0.05, 0.1):
        assert (steps > step).mean() == pytest.approx((1 - step) ** 21 / 2, abs=0.01)
        assert (steps < -step).mean() == pytest.approx((1 - step) ** 21 / 2, abs=0.01)


def test_a_log_gene_is_drawn_and_moved_on_its_scale():
    genome = evodb.Mixed({"rate": evodb.Real(1e-8, 1, log=True)})
    drawn = np.log10(genome.random(np.random.default_rng(0), 10_000))
    assert np.quantile(drawn, [0.25, 0.5]) == pytest.approx([-6, -4], abs=0.15)
    moved = np.log10(varied("gaussian", genome, np.full((10_000, 1), 1e-4), sigma=0.05)[0])
    assert (moved.mean(), moved.std()) == pytest.approx((-4, 0.4), abs=0.02)


@pytest.mark.parametrize(("gray", "numbers"), [(False, [3, 12]), (True, [2, 8])])
def test_bits_decode_to_bounded_numbers(gray, numbers):
    genome = evodb.Bits(8, numbers=2, low=[0, 100], high=[15, 115], gray=gray)
    decoded = genome.decode(genome.parse([0, 0, 1, 1, 1, 1, 0, 0])[None])
    assert decoded[0] - [0, 100] == pytest.approx(numbers)


sizes = st.integers(1, 12)
whole_bounds = st.lists(st.integers(-(2**52), 2**52), min_size=2, max_size=2).map(sorted)
real_bounds = st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=2, unique=True).map(sorted)
log_bounds = st.lists(st.floats(1e-150, 1e150), min_size=2, max_size=2, unique=True).map(sorted)
mixed_genes = st.one_of(
    real_bounds.map(lambda bounds: evodb.Real(*bounds)),
    log_bounds.map(lambda bounds: evodb.Real(*bounds, log=True)),
    whole_bounds.map(lambda bounds: evodb.Integer(*bounds)),
    st.integers(1, 2**52).map(lambda high: evodb.Integer(1, high, log=True)),
    st.builds(evodb.Real, st.just(0.1), st.floats(1, 1e6), st.booleans(), st.floats(1e-3, 0.9)),
    st.builds(evodb.Integer, st.just(3), st.integers(99, 2**52), st.booleans(), st.integers(1, 9)),
    st.floats(-1e300, 1e300).map(lambda value: evodb.Real(value, value)),
    st.sampled_from(["a", None, 2.5, True]),
    st.integers(1, 4).map(lambda count: evodb.Choice(["a", None, 2.5, True][:count])),
)


def vectors(kind, bounds):
    shared = st.builds(lambda n, pair: kind(n, *pair), sizes, bounds)
    pairs = st.lists(bounds, min_size=1, max_size=6)
    return shared | pairs.map(lambda rows: kind(len(rows), *map(list, zip(*rows, strict=True))))


GENOMES = {
    "bits": st.builds(evodb.Bits, st.integers(1, 70)),
    "integers": vectors(evodb.Integers, whole_bounds),
    "reals": vectors(evodb.Reals, real_bounds),
    "permutation": st.builds(evodb.Permutation, sizes),
    "mixed": st.dictionaries(st.sampled_from("abcde"), mixed_genes, min_size=1).map(evodb.Mixed),
    "gep": st.builds(
        evodb.GEP,
        functions=st.lists(st.sampled_from(["+", "/", "sin", "if"]), min_size=1, unique=True),
        terminals=st.sampled_from([["a"], ["a", "b", "sin"]]),
        head=st.integers(1, 7),
        genes=st.integers(1, 3),
        constants=st.integers(0, 3),
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", GENOMES)
@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data(), count=st.integers(2, 15), seed=st.integers(0, 2**32))
def test_every_operator_keeps_every_genome_valid(kind, data, count, seed):
    genome = data.draw(GENOMES[kind])
    matrix = genome.random(np.random.default_rng(seed), count)
    suited = [name for name, each in OPERATORS.items() if not each(1.0).misfit(genome)]
    for name in sorted(name for name in suited if not OPERATORS[name].needs_table) * 2:
        seed += 1
        matrix, _ = varied(name, genome, matrix, 0.7, seed)
        assert genome.valid(matrix).all(), name
    assert np.array_equal(genome.unpack(genome.pack(matrix)), matrix)
    assert np.array_equal([genome.parse(genome.listed(row)) for row in matrix], matrix)


@pytest.mark.parametrize(
    ("genome", "name", "reason"),
    [
        (ORDER, "mutation", "does not suit"),
        (NUMBERS, "pmx", "permutation"),
        (evodb.Reals(2, [0, 5], 9), "inversion", "different bounds"),
        (PLAIN, "dc_mutation", "constants"),
        (NUMBERS, "mutaton", "nearest is 'operators.mutation'"),
    ],
)
def test_an_operator_that_does_not_suit_is_refused(genome, name, reason):
    with pytest.raises(evodb.EvodbError, match=reason):
        evodb.evolve(sum, genome, direction="maximize", operators={name: 0.1})
