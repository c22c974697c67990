"""A database of runs, open for reading."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from evodb.audit.answers import Rows
from evodb.gep.primitives import Primitive
from evodb.run import Run
from evodb.settings import File
from evodb.store import streaming
from evodb.store.connecting import connect
from evodb.store.database import Location
from evodb.store.reader import Reader
from evodb.store.runs import list_runs
lazy from evodb.audit.compare import Comparison, compare
lazy from evodb.report.convergence import write_plot


class Store:
    def __init__(self, db: Location | None = None) -> None:
        self.database = connect(db)

    def __reduce__(self) -> tuple[type[Store], tuple[str]]:
        return Store, (self.database.location,)

    def runs(self) -> list[Run]:
        return [Run(Reader(self.database, record)) for record in list_runs(self.database)]

    def run(self, run: str | int | None = None, primitives: Sequence[Primitive] = ()) -> Run:
        """A run by name or id; by default the latest. Formulas that call primitives of your own
        can be read without them, but not computed."""
        return Run(Reader.of(self.database, run, primitives))

    def sql(self, query: str) -> Rows[dict[str, Any]]:
        """The rows of a query, which cannot write."""
        return Rows(keyed_rows(*self.stream_sql(query)))

    def stream_sql(self, query: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """A query's column names, and its rows as they come."""
        return streaming.query(self.database, query)

    def compare(
        self, *runs: str | int, target: float | None = None, plot: File | None = None
    ) -> Comparison:
        """Runs or groups of repeats side by side; by default all, grouped by their settings.
        `target` is the fitness that is a success, and `plot` a PNG or SVG file to draw."""
        comparison = compare(self.database, runs, target)
        if plot:
            write_plot(comparison, plot)
        return comparison

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def keyed_rows(names: list[str], rows: Iterator[tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
    """Each row as a dict. A repeated name gets its column's place, as `id:1`, so none is lost."""
    keys = [
        name if names.index(name) == place else f"{name}:{place}"
        for place, name in enumerate(names)
    ]
    return (dict(zip(keys, row, strict=True)) for row in rows)


def open(db: Location | None = None) -> Store:
    """Open a SQLite file or a Postgres URL; by default EVODB_DB, or else evodb.sqlite."""
    return Store(db)
