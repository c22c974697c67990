"""Where each edge of a tour came from."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from evodb.arrays import NO_INTS
from evodb.audit.answers import Rows
from evodb.audit.birth import Births, regrow
from evodb.audit.changes import edge_keys, named_edges
from evodb.audit.individuals import founding_writer, load
from evodb.errors import require
from evodb.store import lookups
from evodb.store.reader import Reader

_READ_AHEAD = 200  # first parents


@dataclass(frozen=True)
class Edge:
    """Two neighbours in an order that is read as a closed tour. `writer` joined them in individual
    `written_id`, none of whose parents had them side by side."""

    first: Any
    second: Any
    writer: str
    written_id: int
    written_generation: int


def edges(reader: Reader, individual: int) -> Rows[Edge]:
    """In the order of the tour."""
    genome = reader.genome
    require(genome.kind == "permutation", "only a permutation has edges")
    family, births = _Family(reader), Births(reader, look_ahead=0)
    keys = family[individual][1]
    waiting, written = {individual: np.unique(keys)}, dict[int, int]()
    while waiting:
        child = max(waiting)
        reader.progress(1 - child / individual)
        left = waiting.pop(child)
        for parent in family[child][0]:
            if (inherited := np.isin(left, family[parent][1])).any():
                waiting[parent] = np.append(waiting.get(parent, NO_INTS), left[inherited])
            if not len(left := left[~inherited]):
                break
        written |= dict.fromkeys(left.tolist(), child)
    writers = {each.id: each for each in load(reader, sorted(set(written.values())))}
    joined = {id: _joined_by(births, id) for id, each in writers.items() if each.parents}
    rows = Rows[Edge]((), Edge)
    for key, ends in zip(keys.tolist(), named_edges(genome, keys), strict=True):
        writer = writers[written[key]]
        name = joined[writer.id][key] if writer.parents else founding_writer(writer.origin)
        rows.append(Edge(*ends, name, writer.id, writer.generation))
    return rows


def _joined_by(births: Births, child: int) -> dict[int, str]:
    """The last operator of a birth to make each new edge."""
    birth, found = regrow(births, child), dict[int, str]()
    for operation, (old, new) in zip(birth.operations, pairwise(birth.genomes), strict=True):
        found |= dict.fromkeys(
            np.setdiff1d(edge_keys(new), edge_keys(old)).tolist(), operation.operator
        )
    return found


class _Family:
    """Parents and edges by id. A walk up the pedigree asks for one at a time, so lines are read."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._known: dict[int, tuple[list[int], Any]] = {}

    def __getitem__(self, individual: int) -> tuple[list[int], Any]:
        if individual not in self._known:
            reader, depth = self.reader, min(_READ_AHEAD, 100_000 // self.reader.genome.length)
            if len(self._known) * reader.genome.length > 10_000_000:
                self._known.clear()
            line = (row.id for row in lookups.first_parent_lines(reader, [individual], depth))
            rows = list(lookups.birth_rows(reader, [id for id in line if id not in self._known]))
            for row, order in zip(rows, lookups.genomes_of(reader, rows), strict=True):
                parents = [id for id in (row.parent_id, row.second_parent_id) if id > 0]
                self._known[row.id] = parents, edge_keys(order)
            mixed = [row.id for row in rows if row.second_parent_id]
            for child, parent in lookups.further_parent_rows(reader, mixed):
                self._known[child][0].append(parent)
        return self._known[individual]
