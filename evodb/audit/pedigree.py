"""Who descends from whom, through every parent. Each answer is one sweep over the births."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evodb.arrays import Flags, Ints
from evodb.audit.answers import Rows
from evodb.store import lookups
from evodb.store.history import read
from evodb.store.reader import Reader

_STRETCH = 50_000


def stretches(
    reader: Reader, low: int, high: int, backwards: bool = False, size: int | None = None
) -> Iterator[tuple[int, int]]:
    """Ranges of ids that cover `low` to `high`. The reader is told of the progress."""
    size = min(size or _STRETCH, _STRETCH)
    firsts = range(low, high + 1, size)
    for done, first in enumerate(reversed(firsts) if backwards else firsts):
        reader.progress(done / len(firsts))
        yield first, min(first + size - 1, high)


def links(reader: Reader, low: int, high: int) -> tuple[Ints, Ints]:
    """Children and their parents, by child; each child's first parent comes first."""
    births = read(reader, "births", ("id", "parent_id", "second_parent_id"), low, high)
    further = read(reader, "further_parents", ("child_id", "parent_id"), low, high)
    children = np.concatenate((births["id"], births["id"], further["child_id"]))
    parents = np.concatenate(
        (births["parent_id"], births["second_parent_id"], further["parent_id"])
    )
    order = children.argsort(kind="stable")
    order = order[parents[order] > 0]
    return children[order], parents[order]


def _upwards(reader: Reader, high: int) -> Iterator[tuple[int, int]]:
    for low, last in stretches(reader, 1, high, backwards=True):
        children, parents = links(reader, low, last)
        yield from zip(children[::-1].tolist(), parents[::-1].tolist(), strict=True)


def ancestry(reader: Reader, individual: int) -> Flags:
    """By id, whether each is this individual or one of its ancestors."""
    marked = bytearray(individual + 1)
    marked[individual] = True
    for child, parent in _upwards(reader, individual):
        if marked[child]:
            marked[parent] = True
    return np.frombuffer(marked, bool)


def children(reader: Reader, individuals: Sequence[int]) -> dict[int, list[int]]:
    """Those of whom each individual is a parent."""
    found: dict[int, list[int]] = {individual: [] for individual in individuals}
    for low, high in stretches(reader, min(individuals) + 1, reader.record.individuals):
        born, parents = links(reader, low, high)
        wanted = np.isin(parents, individuals)
        for child, parent in zip(born[wanted].tolist(), parents[wanted].tolist(), strict=True):
            found[parent].append(child)
    return found


def descendants(reader: Reader, individual: int) -> Ints:
    marked = bytearray(max(reader.record.individuals, individual) + 1)
    marked[individual] = True
    for low, high in stretches(reader, individual + 1, reader.record.individuals):
        children, parents = links(reader, low, high)
        for child, parent in zip(children.tolist(), parents.tolist(), strict=True):
            if marked[parent]:
                marked[child] = True
    return np.flatnonzero(np.frombuffer(marked, bool))[1:]


def common_ancestor(reader: Reader, individuals: Sequence[int]) -> int | None:
    """The youngest individual that each of these is, or descends from."""
    reached = {individual: 1 << place for place, individual in enumerate(set(individuals))}
    everyone = (1 << len(reached)) - 1
    found = individuals[0] if len(reached) == 1 else 0
    current, bits = 0, 0
    for child, parent in _upwards(reader, max(individuals)):
        if child <= found:
            break
        if child != current:
            current, bits = child, reached.pop(child, 0)
        if bits:
            reached[parent] = union = reached.get(parent, 0) | bits
            if union == everyone:
                found = max(found, parent)
    return found or None


@dataclass(frozen=True)
class Founder:
    """`share` splits each individual evenly among its parents; `main_line` is the share of the
    population whose line of first parents ends here."""

    id: int
    share: float
    main_line: float
    generation: int = 0  # later for one that a restart drew


def founders(reader: Reader, generation: int) -> Rows[Founder]:
    """The founders from which a generation descends, by their share of it."""
    members = reader.members(generation).tolist()
    shares = defaultdict(float, dict.fromkeys(members, 1 / len(members)))
    lines = shares.copy()
    for low, high in stretches(reader, 1, max(members), backwards=True):
        children, parents = links(reader, low, high)
        ids, first, counts = np.unique(children, return_index=True, return_counts=True)
        listed = parents.tolist()
        for child, start, count in zip(
            *(each[::-1].tolist() for each in (ids, first, counts)), strict=True
        ):
            if child in shares:
                share = shares.pop(child) / count
                for parent in listed[start : start + count]:
                    shares[parent] += share
                lines[listed[start]] += lines.pop(child, 0.0)
    ranked = sorted(shares, key=lambda founder: (-shares[founder], founder))
    born = {row.id: row.generation for row in lookups.first_parent_lines(reader, ranked, 0)}
    return Rows(Founder(id, shares[id], lines[id], born[id]) for id in ranked)
