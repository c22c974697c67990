"""What differs between two genomes, in the user's terms: parameters, edges or subtrees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evodb.arrays import Array, Ints
from evodb.genomes.base import Genome
from evodb.gep.expression import Call, Expression
from evodb.gep.notation import marked
from evodb.text import brief

MOST_LISTED = 50  # for one step; `run.diff` has them all


@dataclass(frozen=True)
class Change:
    """A parameter that moved. An inactive gene's value is None."""

    name: str
    before: Any
    after: Any

    def __str__(self) -> str:
        """With as many digits as it takes to see a difference."""
        for digits in (4, 7, 11, 17):
            old, new = (
                "(inactive)" if it is None else brief([it], digits)
                for it in (self.before, self.after)
            )
            if old != new:
                break
        return f"{self.name} {old} → {new}"


@dataclass(frozen=True)
class Rewiring:
    """The pairs of neighbours that an order lost and gained, if it is read as a closed tour."""

    cut: list[tuple[Any, Any]]
    joined: list[tuple[Any, Any]]

    def __str__(self) -> str:
        cut, joined = (", ".join(f"{a}–{b}" for a, b in it) for it in (self.cut, self.joined))
        return f"cut {cut}; joined {joined}" if cut else "the same tour, from another start or way"


@dataclass(frozen=True)
class Subtree:
    """A gene's formula before and after, with the smallest part that changed in ⟦brackets⟧."""

    gene: int
    before: str
    after: str

    def __str__(self) -> str:
        return f"gene {self.gene}: {self.before} → {self.after}"


def parameter_changes(genome: Genome, old: Array, new: Array) -> list[Change]:
    if genome.kind in ("gep", "permutation"):
        return []
    names = genome.parameter_names
    before, after = genome.decode(np.array((old, new)))
    if isinstance(before, np.ndarray):
        places = np.flatnonzero(before != after)[:MOST_LISTED].tolist()
        return [Change(names[k], before[k].item(), after[k].item()) for k in places]
    changes = (Change(name, before.get(name), after.get(name)) for name in names)
    return [each for each in changes if repr(each.before) != repr(each.after)][:MOST_LISTED]


def edge_keys(order: Array) -> Ints:
    """A number for each pair of neighbours, whichever comes first."""
    following = np.roll(order, -1)
    return np.asarray(np.minimum(order, following) * len(order) + np.maximum(order, following))


def named_edges(genome: Genome, keys: Ints) -> list[tuple[Any, Any]]:
    items = genome.listed(np.arange(genome.length))
    return [(items[key // genome.length], items[key % genome.length]) for key in keys.tolist()]


def rewiring(genome: Genome, old: Array, new: Array) -> Rewiring | None:
    if genome.kind != "permutation":
        return None
    before, after = edge_keys(old), edge_keys(new)
    cut, joined = np.setdiff1d(before, after), np.setdiff1d(after, before)
    return Rewiring(
        named_edges(genome, cut[:MOST_LISTED]), named_edges(genome, joined[:MOST_LISTED])
    )


def subtree(gene: int, old: Expression, new: Expression) -> Subtree:
    was, now = old, new
    while isinstance(was, Call) and isinstance(now, Call) and was.primitive == now.primitive:
        differing = [
            pair for pair in zip(was.arguments, now.arguments, strict=True) if pair[0] != pair[1]
        ]
        if len(differing) != 1:
            break
        ((was, now),) = differing
    digits = next((k for k in (4, 8) if marked(was, None, k) != marked(now, None, k)), None)
    return Subtree(gene, marked(old, was, digits), marked(new, now, digits))
