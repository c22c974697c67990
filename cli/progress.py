"""The progress bar of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .output import Bar, progress_bar, shown

if TYPE_CHECKING:
    from evodb import Progress


@contextmanager
def watching(after: Bar | None = None) -> "Iterator[Callable[[Progress], None] | None]":
    """An observer that draws a bar, if there is a terminal, in place of the bar `after`."""
    started: dict[str, float] = {}  # by run: its seconds when this process began on it

    def observe(progress: "Progress") -> None:
        if progress.run not in started:
            started[progress.run] = progress.seconds
            bar.title = progress.run
            for earlier in filter(None, (after, bar)):
                earlier.clear()
        if bar.ready:
            hours = max(progress.seconds - started[progress.run], 1) / 3600
            best = f"generation {progress.generation:,}  best {shown(progress.best_fitness)}"
            bar(progress.done, f"{best}  {progress.bytes_written / 1e9 / hours:.2g} GB/h")

    with progress_bar("", 0.2) as bar:
        yield observe if bar.wanted else None
