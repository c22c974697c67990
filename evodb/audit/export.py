"""A run in other programs' formats, written a stretch of individuals at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress, pairwise
from typing import Any, NamedTuple, TextIO

import msgspec
import numpy as np

from evodb.arrays import Ints, none_for_nan, ranges
from evodb.audit import graphviz, pedigree
from evodb.audit.lineage import main_line
from evodb.audit.outcomes import UNSCORED, column_names, fields_of, objective_names, outcomes
from evodb.errors import unknown
from evodb.store.columns import in_order
from evodb.store.history import read
from evodb.store.reader import Reader
from evodb.tables.spreadsheets import write_csv

_LOCI = 500_000  # in memory at a time
_OTHER_CELLS = 25  # an individual's other facts take about as much room as this many loci


class Row(NamedTuple):
    id: int
    generation: int
    parents: list[int]
    objectives: list[float | None]
    genome: Any
    status: str
    violation: float | None
    fields: tuple[Any, ...]


class _Individuals:
    """Those that are exported: one individual and its ancestors, or for 0 everyone."""

    def __init__(self, reader: Reader, individual: int, first_parent: bool) -> None:
        self.reader, self.first_parent = reader, first_parent
        self.fields, self.individual = fields_of(reader), individual
        self.wanted = np.ones(reader.last_born + 1, bool)
        if individual and first_parent:
            self.wanted = np.isin(np.arange(individual + 1), main_line(reader, individual))
        elif individual:
            self.wanted = pedigree.ancestry(reader, individual)

    def rows(self, genomes: bool = True) -> Iterator[Row]:
        """In the order of ids. Without `genomes`, they have no fields either."""
        reader, last = self.reader, len(self.wanted) - 1
        names = ("id", "generation", "genome") if genomes else ("id", "generation")
        size = _LOCI // (_OTHER_CELLS + reader.genome.length if genomes else _OTHER_CELLS) + 1
        for low, high in pedigree.stretches(reader, 1, last, size=size):
            if not (wanted := self.wanted[low : high + 1]).any():
                continue
            found = outcomes(reader, low, high, self.fields if genomes else [])
            if not self.individual:  # of the open generation, only those who have had an attempt
                is_closed = np.arange(low, high + 1) <= reader.record.individuals
                wanted = is_closed | (found.statuses != UNSCORED)
            births = in_order(read(reader, "births", names, low, high), "id")
            ids, generations = (births[name][wanted].tolist() for name in ("id", "generation"))
            objectives, violations = map(
                none_for_nan, (found.objectives[wanted], found.violations[wanted])
            )
            columns = [column[wanted].tolist() for column in found.fields.values()]
            fields = zip(*columns, strict=True) if columns else [()] * len(ids)
            listed = [None] * len(ids)
            if genomes:
                found_genomes = reader.unpacked(ids, births["genome"].take(wanted))
                listed = reader.genome.all_listed(found_genomes)
            parents = compress(self._parents(low, high), wanted.tolist())
            statuses = found.statuses[wanted].tolist()
            yield from map(
                Row,
                ids,
                generations,
                parents,
                objectives,
                listed,
                statuses,
                violations,
                fields,
                strict=False,
            )

    def _parents(self, low: int, high: int) -> list[list[int]]:
        children, parents = pedigree.links(self.reader, low, high)
        edges, listed = children.searchsorted(np.arange(low, high + 2)).tolist(), parents.tolist()
        most = 1 if self.first_parent else None
        return [listed[start:stop][:most] for start, stop in pairwise(edges)]


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _jsonl(individuals: _Individuals, stream: TextIO) -> None:
    for (
        id,
        generation,
        parents,
        objectives,
        genome,
        status,
        violation,
        fields,
    ) in individuals.rows():
        known = [value for value in objectives if value is not None]
        line = {
            "id": id,
            "generation": generation,
            "parents": parents,
            "genome": genome,
            "fitness": known if len(known) > 1 else objectives[0],
            "status": status,
            "violation": violation,
        }
        for (group, name), value in zip(individuals.fields, fields, strict=True) if fields else ():
            if value is not None:
                line.setdefault(group, {})[name] = value
        stream.write(_json(line) + "\n")


def _cell(value: Any) -> Any:
    return _json(value) if isinstance(value, list) else value


def _csv(individuals: _Individuals, stream: TextIO) -> None:
    genes = [f"genome.{name}" for name in individuals.reader.genome.gene_names or ()]
    names = ["id", "generation", "parents", *objective_names(individuals.reader)]
    names += [*(genes or ["genome"]), "status", "violation"]
    rows = (
        (
            row.id,
            row.generation,
            _json(row.parents),
            *row.objectives,
            *map(_cell, row.genome if genes else [row.genome]),
            row.status,
            row.violation,
            *row.fields,
        )
        for row in individuals.rows()
    )
    write_csv(stream, names + column_names(individuals.fields, names), rows)


def _departures(reader: Reader) -> Ints:
    """By id, the generation in which each last left the population; -1 for the living."""
    left, last = np.full(reader.last_born + 1, -1), reader.record.generation
    for low, high in pedigree.stretches(reader, 0, last):
        stays = read(reader, "stays", ("exited", "first_id", "last_id"), low, high)
        exited, first, final = stays.values()
        np.maximum.at(left, ranges(first, final + 1 - first), exited.repeat(final + 1 - first))
    if last >= 0:
        left[reader.members(last)] = -1  # an elite may have come back from the archive
    return left


def _alife(individuals: _Individuals, stream: TextIO) -> None:
    left = _departures(individuals.reader).tolist()
    rows = (
        (
            row.id,
            _json(row.parents) if row.parents else "[none]",
            row.generation,
            "" if left[row.id] < 0 else left[row.id],
            *row.objectives,
            row.status,
            row.violation,
        )
        for row in individuals.rows(genomes=False)
    )
    names = ["id", "ancestor_list", "origin_time", "destruction_time"]
    write_csv(stream, [*names, *objective_names(individuals.reader), "status", "violation"], rows)


_TABLES = {"jsonl": _jsonl, "csv": _csv, "alife": _alife}
DRAWINGS = ("dot", "tree")


def exporter(
    reader: Reader, format: str, individual: int, first_parent: bool
) -> Callable[[TextIO], object]:
    """What writes an export to a stream. A refusal comes here, before any file is opened."""
    if format in _TABLES:
        return partial(_TABLES[format], _Individuals(reader, individual, first_parent))
    if format == "dot":
        drawing = graphviz.lineage_graph(reader, individual, first_parent)
    elif format == "tree":
        drawing = graphviz.expression_graph(reader, individual)
    else:
        raise unknown("format", format, [*_TABLES, *DRAWINGS])
    return lambda stream: stream.write(drawing)
