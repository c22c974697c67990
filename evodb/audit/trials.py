"""One table of all that was tried: a row for each individual, in the user's own names."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
lazy import pandas

from evodb.arrays import Array, Flags, Ints, none_for_nan
from evodb.audit import pedigree
from evodb.audit.individuals import load
from evodb.audit.outcomes import column_names, fields_of, objective_names, outcomes
from evodb.events import FITNESS, VIOLATION
from evodb.genomes.base import Genome
from evodb.store.columns import in_order
from evodb.store.history import read
from evodb.store.reader import Reader

TrialColumns = dict[str, Array]

_LOCI = 1_000_000  # in memory at a time
_NEAR = 200  # individuals that take about as long to read as a further query
_OWN = ("id", "generation", "status", "fitness", "violation", "seconds")


def parameter_columns(genome: Genome, genomes: Array) -> TrialColumns:
    """Decoded values by name. An inactive gene is None, and a formula has no parameters."""
    if genome.kind == "gep":
        return {}
    decoded = genome.decode(genomes)
    if isinstance(decoded, np.ndarray):
        return dict(zip(genome.parameter_names, decoded.T, strict=True))
    rows = genome.all_listed(genomes)
    return {
        name: np.fromiter((row[place] for row in rows), object, len(rows))
        for place, name in enumerate(genome.parameter_names)
    }


class Trials:
    """`fitness` is the first objective, which also has a column of its own if it has a name."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self._fields = reader, fields_of(reader)
        objectives = [("objectives", name) for name in objective_names(reader)]
        self._first_is_named = objectives[0][1] != "fitness"
        is_gep = reader.genome.kind == "gep"
        genes = [] if is_gep else reader.genome.parameter_names
        further = [("genome", name) for name in genes]
        further += [*objectives[not self._first_is_named :], *self._fields]
        taken = [*_OWN, "formula"] if is_gep else _OWN  # `with_formulas` adds that column
        self.names = [*_OWN, *column_names(further, taken)]
        self.parameter_columns = self.names[len(_OWN) :][: len(genes)]

    def stretches(self) -> Iterator[TrialColumns]:
        """Everyone, also those who wait for a score."""
        reader = self.reader
        size = _LOCI // (reader.genome.length + 20) + 1
        for low, high in pedigree.stretches(reader, 1, reader.last_born, size=size):
            yield self.between(low, high)

    def between(self, low: int, high: int) -> TrialColumns:
        reader, genome = self.reader, self.reader.genome
        names = ("id", "generation") if genome.kind == "gep" else ("id", "generation", "genome")
        births = in_order(read(reader, "births", names, low, high), "id")
        found, parameters = outcomes(reader, low, high, self._fields), {}
        if "genome" in births:
            parameters = parameter_columns(genome, reader.unpacked(births["id"], births["genome"]))
        values = [births["id"], births["generation"], found.statuses, found.objectives[:, 0]]
        values += [found.violations, found.seconds, *parameters.values()]
        values += [*found.objectives.T[not self._first_is_named :], *found.fields.values()]
        return dict(zip(self.names, values, strict=True))

    def rows(self, top: int | None = None) -> Iterator[dict[str, Any]]:
        """In the order of ids, or else the `top` best: feasible first, by the first objective."""
        if top is not None:
            return self.rows_of(self._best(top))
        return (row for columns in self.stretches() for row in listed_rows(columns))

    def are_current(self, ids: Ints) -> Flags:
        """For ids that lie close together, whether each was scored by the latest fitness."""
        if not (len(ids) and (first := self.reader.scored_from())):
            return np.ones(len(ids), bool)
        low = int(ids.min())
        return outcomes(self.reader, low, int(ids.max()), []).scored_in[ids - low] >= first

    def rows_of(self, ids: list[int]) -> Iterator[dict[str, Any]]:
        """In the order given. Those that lie close together are read together."""
        size = min(_NEAR, _LOCI // self.reader.genome.length + 1)
        found: dict[int, dict[str, Any]] = {}
        for _, neighbours in groupby(sorted(ids), lambda id: id // size):
            near = np.array(list(neighbours))
            columns = self.between(near[0], near[-1])
            wanted = {name: column[near - near[0]] for name, column in columns.items()}
            found.update(zip(near.tolist(), listed_rows(wanted), strict=True))
        return (found[id] for id in ids)

    def _best(self, count: int) -> list[int]:
        reader, ranking = self.reader, self.reader.rules().ranking
        ids: Ints = np.empty(0, np.int64)
        best = np.empty((0, FITNESS + len(ranking.signs)))
        for low, high in pedigree.stretches(reader, 1, reader.last_born):
            found = outcomes(reader, low, high, [])
            rows = np.flatnonzero(
                ~np.isnan(found.violations) & (found.scored_in >= reader.scored_from())
            )
            scores = np.zeros((len(rows), best.shape[1]))
            scores[:, VIOLATION] = found.violations[rows]
            scores[:, FITNESS:] = found.objectives[rows, : len(ranking.signs)]
            ids, best = np.append(ids, rows + low), np.concatenate((best, scores))
            keys = (*(best[:, FITNESS:] * ranking.signs).T[::-1], best[:, VIOLATION])
            order = np.lexsort(keys)[:count]
            ids, best = ids[order], best[order]
        return list(ids.tolist())

    def with_formulas(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """A few rows, each with its formula if it has one."""
        if self.reader.genome.kind != "gep":
            return rows
        found = load(self.reader, [row["id"] for row in rows])
        return [row | {"formula": each.formula} for row, each in zip(rows, found, strict=True)]

    def frame(self) -> Any:
        parts = list(self.stretches())
        columns = {
            name: np.concatenate([part[name] for part in parts] or [np.empty(0)])
            for name in self.names
        }
        frame = pandas.DataFrame(columns, copy=False)
        loose = [name for name, column in columns.items() if column.dtype == object]
        frame[loose] = frame[loose].infer_objects()
        for name in loose:  # numbers with gaps are floats with NaN, as pandas has them
            if pandas.api.types.infer_dtype(frame[name]) in (
                "floating",
                "integer",
                "mixed-integer-float",
            ):
                frame[name] = pandas.to_numeric(frame[name])
        return frame


def listed_rows(columns: TrialColumns) -> Iterator[dict[str, Any]]:
    cells = map(none_for_nan, columns.values())
    return (dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True))
