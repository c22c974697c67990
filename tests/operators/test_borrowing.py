"""The small recombinations of permutations, and the exchange of bits, against their rules."""

from itertools import combinations, product

import numpy as np
import pytest

import evodb
from evodb.events import PARTNER, ROW
from evodb.genomes.effects import apply
from evodb.operators.catalogue import OPERATORS

OWN, OTHER = [3, 0, 6, 1, 7, 4, 2, 5], [0, 3, 1, 6, 7, 2, 5, 4]


def varied(name, genome, matrix):
    matrix = np.array(matrix, genome.dtype)
    operations = OPERATORS[name](1).draw(np.random.default_rng(0), genome, matrix)
    apply(operations, matrix, operations.values)
    return matrix, operations


def children(name):
    matrix, operations = varied(name, evodb.Permutation(8), [OWN, OTHER] * 2000)
    pairs = operations.sites[:, [ROW, PARTNER]]
    return {tuple(matrix[row]) for row, partner in pairs if (row % 2, partner % 2) == (0, 1)}


def links(order):
    return {frozenset(pair) for pair in zip(order, order[1:] + order[:1], strict=True)}


def test_inver_over_makes_one_inversion_that_gains_a_pair_of_the_partners_neighbours():
    wanted = links(OTHER) - links(OWN)
    allowed = set()
    for start, stop in combinations(range(9), 2):
        child = OWN[:start] + OWN[start:stop][::-1] + OWN[stop:]
        seams = [child[max(0, edge - 1) : edge + 1] for edge in (start, stop)]
        if wanted & set(map(frozenset, seams)):
            allowed.add(tuple(child))
    assert children("inver_over") == allowed


def test_a_path_comes_whole_from_the_partner_and_the_rest_keep_their_order():
    allowed = set()
    for place, direction, count in product(range(8), (1, -1), (1, 2, 3)):
        path = [OTHER[(place + direction * step) % 8] for step in range(count + 1)]
        rest = [value for value in OWN if value not in path[1:]]
        at = rest.index(path[0])
        if frozenset(path[:2]) not in links(OWN):
            allowed |= {(*rest[:at], *each, *rest[at + 1 :]) for each in (path, path[::-1])}
    found = children("path")
    assert found <= allowed and len(found) > len(allowed) / 2


def test_a_cycle_takes_the_partners_values_at_their_places():
    assert children("cycle") == {
        (0, 3, 6, 1, 7, 4, 2, 5),
        (3, 0, 1, 6, 7, 4, 2, 5),
        (3, 0, 6, 1, 7, 2, 5, 4),
    }


@pytest.mark.parametrize("name", ["inver_over", "path", "cycle"])
@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 60])
def test_each_child_is_a_permutation_with_something_of_its_partner(name, length):
    genome = evodb.Permutation(length)
    parents = genome.random(np.random.default_rng(1), 301)
    matrix, operations = varied(name, genome, parents)
    assert genome.valid(matrix).all()
    assert all(
        (operations[k : k + 1].sources >= length).any() for k in range(len(operations.sites))
    )
    assert not len(varied(name, genome, parents[[0, 0]])[1].sites)


def test_a_bit_exchange_trades_any_one_for_any_zero():
    rows = [[1, 0, 0, 1]] * 100 + [[0] * 4, [1] * 4]
    matrix, _ = varied("bit_exchange", evodb.Bits(4), rows)
    assert set(map(tuple, matrix[:100])) == {(0, 1, 0, 1), (0, 0, 1, 1), (1, 1, 0, 0), (1, 0, 1, 0)}
    assert matrix[100:].tolist() == rows[100:]
