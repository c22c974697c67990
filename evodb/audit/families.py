"""The rise and fall of families, laid out as in a Muller plot."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from evodb.arrays import Flags, Floats, Ints, spread
from evodb.audit import pedigree
from evodb.store.history import read
from evodb.store.reader import Reader

_SAMPLES, _PERIOD = 120, 10  # generations that are looked at; heads are picked every so many
_HEADS, _LEAST_SHARE = 4, 0.02  # that are picked each time


@dataclass
class Family:
    """An individual and all whose line of first parents leads to it.

    In each sampled generation it fills the population from the share `low` to `high`.
    """

    id: int
    first: int  # the sample in which it was picked
    shares: Floats
    branches: list[Family] = field(default_factory=list)
    low: Floats = field(init=False)

    @property
    def high(self) -> Floats:
        return self.low + self.shares

    @property
    def peak(self) -> float:
        return float(self.shares.max())

    @property
    def span(self) -> Flags:
        """The samples from its first to that in which it has died out."""
        places = np.arange(len(self.shares))
        last = int(np.flatnonzero(self.shares)[-1]) + 1
        return (places >= self.first) & (places <= last)


def families(reader: Reader) -> tuple[Ints, list[Family]]:
    """The sampled generations, and the largest families, each before those within it."""
    generations = spread(reader.record.generation + 1, _SAMPLES)
    members = [reader.members(generation) for generation in generations.tolist()]
    parents = np.zeros(reader.last_born + 1, np.int64)
    for low, high in pedigree.stretches(reader, 1, reader.record.individuals):
        births = read(reader, "births", ("id", "parent_id"), low, high)
        parents[births["id"]] = np.where(births["parent_id"] < births["id"], births["parent_id"], 0)
    parents = parents.clip(0)
    above = [_ancestor_rows(parents, *pair) for pair in pairwise(members)]

    everyone = Family(0, 0, np.ones(len(members)))
    homes = [np.zeros(len(each), np.int64) for each in members]  # each one's innermost family
    found = [everyone]
    for first in range(0, len(members) - 1, min(_PERIOD, max(2, len(members) // 8))):
        lines = [np.arange(len(members[first]))]  # for each later member, its ancestor's row
        for rows in above[first:]:
            lines.append(np.where(rows < 0, -1, lines[-1][rows]))
        soon = np.concatenate(lines[1 : 1 + _PERIOD])
        sizes = np.bincount(soon[soon >= 0], minlength=len(members[first])) / len(soon)
        for row in np.argsort(-sizes, kind="stable")[:_HEADS].tolist():
            id, home = int(members[first][row]), found[homes[first][row]]
            if sizes[row] >= _LEAST_SHARE and home.id != id:
                shares = np.append(np.zeros(first), [np.mean(each == row) for each in lines])
                for labels, each in zip(homes[first:], lines, strict=True):
                    labels[each == row] = len(found)
                found.append(Family(id, first, shares))
                home.branches.append(found[-1])
    _lay_out(found)
    return generations, found[1:]


def _lay_out(found: list[Family]) -> None:
    """What no branch of a family has is spread evenly around them."""
    found[0].low = np.zeros(len(found[0].shares))
    for family in found:
        rest = family.shares - sum(each.shares for each in family.branches)
        gap = rest / (len(family.branches) + 1)
        low = family.low + gap
        for each in family.branches:
            each.low, low = low, low + each.shares + gap


def _ancestor_rows(parents: Ints, earlier: Ints, later: Ints) -> Ints:
    """For each of the later members, the row among the earlier of itself or its ancestor, or -1."""
    ids = later.copy()
    while (young := ids > earlier[-1]).any():
        ids[young] = parents[ids[young]]
    rows = earlier.searchsorted(ids)
    return np.where(earlier[rows] == ids, rows, -1)
