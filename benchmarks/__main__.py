"""Runs the suites, and prints their tables as Markdown."""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads; every side gets the same cores

from . import (
    anytime,
    bbob,
    continuous,
    expensive,
    explorer,
    features,
    formulas,
    islands,
    laws,
    loading,
    mixed,
    objectives,
    scale,
    search,
    speed,
    workflows,
)

PLAIN: dict[str, Callable[[], None]] = {
    "regression": speed.regression,
    "geppy": speed.geppy_and_replay,
    "continuous": continuous.speed,
    "vectors": speed.vectors,
    "auto": speed.automatic,
    "pool": speed.pool,
    "objectives": search.objectives,
    "many": objectives.many,
    "islands": islands.deceptive,
    "bbob": bbob.ten_dimensions,
    "bbob-dimensions": bbob.other_dimensions,
    "bbob-40": bbob.forty_dimensions,
    "bbob-noise": bbob.noisy,
    "rastrigin": search.continuous,
    "anytime": anytime.budgets,
    "mixed": mixed.mixed,
    "mixed-choosing": mixed.choosing,
    "mixed-objectives": mixed.few_objectives,
    "busy": expensive.pool,
    "busy-dask": expensive.dask,
    "recording": expensive.recording,
    "ferreira": search.ferreira,
    "loading": loading.loading,
    "start": scale.start,
    "interfaces": scale.interfaces,
    "features": features.features,
    "workflows": workflows.workflows,
    "scale": scale.history,
    "explorer": explorer.explorer,
}
WITH_DATA: dict[str, Callable[[Path], None]] = {
    "combinatorial": search.combinatorial,
    "tables": formulas.tables,
    "wildness": formulas.wildness,
    "feynman": formulas.feynman,
    "classes": formulas.classes,
    "laws": laws.srsd,
    "laws-harder": laws.harder,
}


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice([*PLAIN, *WITH_DATA]))
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The public data.")
def main(suites: tuple[str, ...], data: Path | None) -> None:
    """Run some suites, or all. docs/benchmarks.md says what the data folder holds."""
    logging.getLogger("evodb").setLevel(logging.ERROR)
    ready = PLAIN | {name: partial(suite, data) for name, suite in WITH_DATA.items() if data}
    if missing := set(suites) - set(ready):
        raise click.UsageError(f"--data is needed for {', '.join(sorted(missing))}")
    for name in suites or ready:
        ready[name]()


if __name__ == "__main__":
    main()
