"""Stored runs, and every question that can be put to them. Nothing here writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TextIO

import numpy as np

from evodb.arrays import Array
from evodb.audit import export, fronts, lineage, pedigree
from evodb.audit.answers import Rows, as_json
from evodb.audit.credit import Credit, operator_credit
from evodb.audit.individuals import Individual, load
from evodb.audit.models import Model
from evodb.audit.mutations import Mutation, mutations
from evodb.errors import EvodbError
from evodb.gep.chromosome import GEP
from evodb.gep.primitives import Primitive
from evodb.settings import Tree
from evodb.store.database import Database, Location, connect, default_location
from evodb.store.reader import Reader
from evodb.store.runs import RunRecord, find_run, list_runs

# These need Numba, which the quick questions should not have to import.
if TYPE_CHECKING:
    from evodb.audit.blame import Blame
    from evodb.audit.compare import Comparison
    from evodb.audit.origin import Origin
    from evodb.config.request import Request
    from evodb.engine.replay import Replayed

Id = int | Literal["best"]


@dataclass(frozen=True)
class Difference:
    """A locus at which two individuals differ, and whether it codes in each."""

    locus: int
    first: Any
    second: Any
    first_coding: bool
    second_coding: bool


class Run:
    """A run as it stood when it was opened. Wherever an id is taken, "best" will do."""

    def __init__(
        self, database: Database, record: RunRecord, primitives: Sequence[Primitive] = ()
    ) -> None:
        self.reader = Reader(database, record, primitives)
        self.id, self.name, self.seed = record.id, record.name, record.seed
        self.status, self.reason = record.status, record.reason
        self.generations, self.individuals = record.generation, record.individuals
        self.failures, self.seconds = record.failures, record.seconds
        self.settings: Tree = record.settings

    def __repr__(self) -> str:
        best = (
            f", best fitness {self.reader.record.best_fitness:.6g}"
            if self.reader.record.best_id
            else ""
        )
        return f"<Run {self.name!r}: {self.status}, generation {self.generations}{best}>"

    def identify(self, individual: Id | str) -> int:
        """The id that an argument stands for, which the run must have."""
        if individual == "best":
            if self.reader.record.best_id is None:
                raise EvodbError(f"run {self.name!r} has no scored generation yet")
            return self.reader.record.best_id
        if not (text := str(individual)).isdecimal() or len(text) > 18:
            raise EvodbError(f"an individual is an id or `best`, not {individual!r}")
        self.reader.genomes([int(text)])
        return int(text)

    def individual(self, individual: Id) -> Individual:
        return load(self.reader, [self.identify(individual)])[0]

    @cached_property
    def best(self) -> Individual:
        """The best of the whole run: feasible if any was, with several objectives by the first,
        and for a formula under size pressure, after its penalties."""
        return self.individual("best")

    @property
    def front(self) -> Rows[Individual]:
        """The non-dominated individuals; for a table, the best formula of each size."""
        return fronts.front(self.reader)

    def front_at(self, generation: int) -> Rows[Individual]:
        return fronts.front(self.reader, generation)

    def hypervolume(self, reference: Sequence[float], generation: int | None = None) -> float:
        return fronts.hypervolume(self.reader, reference, generation)

    def population(self, generation: int | None = None) -> Rows[Individual]:
        """A generation's members, with the scores that they had then; by default, the last."""
        generation = self.generations if generation is None else generation
        return load(self.reader, self.reader.members(generation), generation)

    def history(self) -> Rows[dict[str, Any]]:
        """This run's rows of the `generations` view."""
        sql = f"select * from generations where run_id = {self.id} order by generation"
        return _queried(self.reader.database, sql)

    def lineage(self, individual: Id = "best") -> Rows[lineage.Descent]:
        """The main line of descent, oldest first, with unchanged phenotypes folded together."""
        return lineage.lineage(self.reader, self.identify(individual))

    def ancestors(self, individual: Id = "best") -> Rows[Individual]:
        """Every ancestor through any parent, oldest first, then the individual itself."""
        return Rows(lineage.ancestors(self.reader, self.identify(individual)))

    def descendants(self, individual: Id) -> Rows[Individual]:
        ids = pedigree.descendants(self.reader, self.identify(individual))
        return Rows(lineage.loaded(self.reader, ids.tolist()))

    def common_ancestor(self, *individuals: Id, generation: int | None = None) -> Individual | None:
        """The most recent common ancestor of some individuals, or else of a generation."""
        generation = self.generations if generation is None else generation
        ids = list(map(self.identify, individuals)) or self.reader.members(generation).tolist()
        found = pedigree.common_ancestor(self.reader, ids)
        return self.individual(found) if found else None

    def founders(self, generation: int | None = None) -> Rows[pedigree.Founder]:
        return pedigree.founders(
            self.reader, self.generations if generation is None else generation
        )

    def diff(self, first: Id, second: Id) -> Rows[Difference]:
        genome, rows = (
            self.reader.genome,
            self.reader.genomes([self.identify(first), self.identify(second)]),
        )
        coding = genome.coding(rows) if isinstance(genome, GEP) else np.ones(rows.shape, bool)
        columns = (*map(genome.listed, rows), *coding.tolist())
        loci = np.flatnonzero(rows[0] != rows[1]).tolist()
        found = (Difference(locus, *(column[locus] for column in columns)) for locus in loci)
        return Rows(found, Difference)

    def origin(self, individual: Id = "best", ablate: bool = False, **code: Any) -> "Origin":
        """Where an individual's phenotype arose. `ablate` rescores the genome after each
        operation, and needs the run's own code, if it has any: `score=...` and so on."""
        return self.origins([individual], ablate, **code)[0]

    def origins(
        self, ids: Sequence[Id] | None = None, ablate: "bool | Request | None" = False, **code: Any
    ) -> "Rows[Origin]":
        """The origin of each new best of the run, or of each of `ids`."""
        from evodb.audit.origin import origins

        found = lineage.champions(self.reader) if ids is None else list(map(self.identify, ids))
        return origins(self.reader, found, _request(code) if ablate is True else ablate or None)

    def blame(self, individual: Id = "best") -> "Rows[Blame]":
        """For each locus: who wrote it, what carried it here, and when it woke."""
        from evodb.audit.blame import blame

        return blame(self.reader, self.identify(individual))

    def mutations(self, expressed_in: Id | None = None, fate: str | None = None) -> Rows[Mutation]:
        """Each non-coding mutation's fate; or only those that code in one individual, or those
        whose fate is "expressed", "dormant" or "lost"."""
        return Rows(self.stream_mutations(expressed_in, fate), Mutation)

    def stream_mutations(
        self, expressed_in: Id | None = None, fate: str | None = None
    ) -> Iterator[Mutation]:
        if expressed_in is None:
            return mutations(self.reader, None, fate)
        woken = (each for each in self.blame(expressed_in) if each.coding and each.born_silent)
        places = {(each.written_id, each.written_locus) for each in woken}
        return mutations(self.reader, places, fate)

    def operators(self) -> Rows[Credit]:
        return operator_credit(self.reader)

    def export(
        self,
        format: str,
        to: TextIO | str | PathLike[str],
        individual: Id | None = None,
        first_parent: bool = False,
    ) -> None:
        """Write to a stream or a file. "jsonl", "csv" and "alife" list everyone, or an individual
        and its ancestors. "dot" draws an individual's lineage and "tree" its expression."""
        if individual is None and format in export.DRAWINGS:
            individual = "best"
        id = 0 if individual is None else self.identify(individual)
        write = export.exporter(self.reader, format, id, first_parent)
        if isinstance(to, str | PathLike):
            with Path(to).open("w", encoding="utf-8", newline="") as stream:
                write(stream)
        else:
            write(to)

    def model(self, individual: Id = "best") -> Model:
        return Model(self.reader, self.individual(individual))

    def predict(self, data: Any, individual: Id = "best") -> Array:
        """Apply a formula to a file, a DataFrame or a matrix."""
        return self.model(individual).predict(data)

    def scores(self, individual: Id = "best") -> dict[str, dict[str, float]]:
        """How a formula does on the "train" rows and, if some were held out, the "test" rows."""
        model = self.model(individual)
        parts = {part: self.reader.dataset(part) for part in ("train", "test")}
        return {
            part: model.scores(rows.inputs, rows.target) for part, rows in parts.items() if rows
        }

    def replay(
        self, to: int | None = None, recompute: "bool | Request" = False, **code: Any
    ) -> "Replayed":
        """Rebuild the run from its events; raises `DamageError` at the first that disagrees."""
        from evodb.engine.changes import continued
        from evodb.engine.replay import replay

        database = self.reader.database
        with database.snapshot():  # a live run must stand still
            reader = Reader(database, find_run(database, self.id))
            reader.progress = self.reader.progress
            request = _request(code) if recompute is True else recompute
            return replay(reader, to, continued(reader, request, 0, None) if request else None)

    def report(self, path: str | PathLike[str] = "report.html") -> Path:
        """Write one HTML page that works offline. Only an earlier report is ever replaced."""
        from evodb.report.page import write_report

        return write_report(self.reader, path)

    def _repr_html_(self) -> str:
        from evodb.report.page import notebook_summary

        return notebook_summary(self.reader)

    def summary(self) -> dict[str, Any]:
        """What `--json` prints for a run."""
        record = self.reader.record
        summary: dict[str, Any] = {
            "run": self.name,
            "id": self.id,
            "status": self.status,
            "reason": self.reason,
        }
        summary |= {
            "seed": self.seed,
            "generations": self.generations,
            "individuals": self.individuals,
        }
        summary |= {
            "failures": self.failures,
            "seconds": self.seconds,
            "best": record.best_id and self.best,
        }
        if record.best_id and self.reader.rules().recipe:
            summary["scores"] = self.scores()
        return dict(as_json(summary))


def _request(code: dict[str, Any]) -> "Request":
    from evodb.config.keywords import request

    return request(code)


def _queried(database: Database, sql: str) -> Rows[dict[str, Any]]:
    names, rows = database.query(sql)
    return Rows(dict(zip(names, row, strict=True)) for row in rows)


class Store:
    """A database of runs, open for reading."""

    def __init__(self, db: Location) -> None:
        self.database = connect(db)

    def runs(self) -> list[Run]:
        return [Run(self.database, record) for record in list_runs(self.database)]

    def run(self, run: str | int | None = None, primitives: Sequence[Primitive] = ()) -> Run:
        """A run by name or id; by default the latest. Formulas that call primitives of your own
        can be read without them, but not computed."""
        return Run(self.database, find_run(self.database, run), primitives)

    def sql(self, query: str) -> Rows[dict[str, Any]]:
        """The rows of a query, which cannot write."""
        return _queried(self.database, query)

    def compare(
        self, *runs: str | int, target: float | None = None, plot: str | PathLike[str] | None = None
    ) -> "Comparison":
        """Runs or groups of repeats side by side; by default all, grouped by their settings.
        `target` is the fitness that is a success, and `plot` a PNG or SVG file to draw."""
        from evodb.audit.compare import compare

        comparison = compare(self.database, runs, target)
        if plot:
            from evodb.report.convergence import write_plot

            write_plot(comparison, plot)
        return comparison

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(db: Location | None = None) -> Store:
    """Open a SQLite file or a Postgres URL; by default EVODB_DB, or else evodb.sqlite."""
    return Store(db or default_location())
