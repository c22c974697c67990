"""What the suites share: cores, scratch databases and tables."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

SEEDS = 5
DB = "runs.sqlite"
CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Keep every thread of this process, and what it starts, on the first `count` cores."""

    def pin(allowed: Sequence[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), allowed)

    pin(CORES[:count])
    try:
        yield
    finally:
        pin(CORES)


def _take_a_core(free: Any) -> None:
    os.sched_setaffinity(0, {free.get()})


def on_own_cores(work: Callable[..., Any], jobs: Iterable[Sequence[Any]]) -> list[Any]:
    """Each job's result. Jobs run side by side, each alone on one core."""
    context = get_context("spawn")
    free = context.Queue()
    for core in CORES:
        free.put(core)
    with ProcessPoolExecutor(len(CORES), context, _take_a_core, (free,)) as pool:
        return list(pool.map(work, *zip(*jobs, strict=True)))


@contextmanager
def scratch() -> Iterator[Path]:
    """A SQLite file that is removed afterwards."""
    with TemporaryDirectory(prefix="evodb-benchmark-") as folder:
        yield Path(folder) / DB


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def rate(work: Callable[[], int]) -> float:
    """How many a second, of whatever `work` counts."""
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


def medians(*sides: Callable[[int], Any]) -> Any:
    """Each side's median result. They take turns with each seed, the first turn only to warm up."""
    turns = [[side(seed) for side in sides] for seed in range(SEEDS + 1)]
    return [np.median(results[1:], axis=0) for results in zip(*turns, strict=True)]


def median_rates(*sides: Callable[[int], int]) -> Any:
    return medians(*(lambda seed, side=side: rate(partial(side, seed)) for side in sides))


def medians_by_size(
    measure: Callable[[int, int], dict[str, Any]], sizes: Sequence[int]
) -> Iterator[tuple[str, ...]]:
    """A row for each name that `measure(size, seed)` returns, with the medians of its figure or
    figures at each size. A turn is long, so only the first size warms up."""
    names = measure(sizes[0], 0)
    columns = [[measure(size, seed) for seed in range(1, SEEDS + 1)] for size in sizes]

    def cell(results: list[Any]) -> str:
        figures = np.atleast_1d(np.median(results, axis=0))
        return " / ".join(f"{each:,.0f}" if each >= 100 else f"{each:.2f}" for each in figures)

    for name in names:
        yield name, *(cell([turn[name] for turn in turns]) for turns in columns)


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def table(title: str, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print Markdown, a row at a time."""
    print(f"\n### {title}\n\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(shown, row))} |", flush=True)
