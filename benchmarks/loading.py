"""From a file to the dataset that `evodb fit` uses, beside pyarrow reading the same file."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import csv, parquet

from evodb.tables.prepare import inputs_like, load

from .harness import scratch, table

ROWS = 1_000_000
TURNS = 5

type Case = tuple[str, Callable[[], object], Callable[[], object]]  # a name, evodb, pyarrow


def loading() -> None:
    with scratch() as database:
        table(
            f"Loading {ROWS:,} rows of 10 columns: medians of {TURNS} turns",
            ["Table", "evodb, s", "pyarrow, s", "Ratio", "evodb, CPU s", "pyarrow, CPU s", "Ratio"],
            (_measured(*case) for case in _cases(database.with_name("table"))),
        )


def _measured(name: str, *sides: Callable[[], object]) -> list[Any]:
    """The sides take turns, after one each that is not counted, with all the cores."""
    turns = [[_seconds(side) for side in sides] for _ in range(TURNS + 1)][1:]
    row: list[Any] = [name]
    for clock in range(2):
        ours, theirs = (median(turn[side][clock] for turn in turns) for side in range(2))
        row += [round(ours, 2), round(theirs, 2), round(ours / theirs, 1)]
    return row


def _seconds(work: Callable[[], object]) -> tuple[float, float]:
    wall, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - processor


def _numbers(values: Any) -> dict[str, Any]:
    return {f"x{index}": column for index, column in enumerate(values[1:])} | {"y": values[0]}


def _csv(columns: dict[str, Any], quoting: str = "needed") -> bytes:
    stream = pa.BufferOutputStream()
    csv.write_csv(pa.table(columns), stream, csv.WriteOptions(quoting_style=quoting))
    return bytes(stream.getvalue())


def _cases(path: Path) -> Iterator[Case]:
    """Each is written to `path` as its turn comes. pyarrow is told what evodb has to find out."""
    random = np.random.default_rng(0)
    exact = random.normal(size=(10, ROWS))
    short = _numbers(exact.round(4))
    fit = partial(load, path, "y")

    def case(name: str, content: bytes, **options: Any) -> Case:
        path.write_bytes(content)
        return name, fit, partial(csv.read_csv, path, **options)

    yield case("Clean, 17 digits", _csv(_numbers(exact)))
    clean = _csv(short)
    yield case("Clean, 4 decimals", clean)
    yield (
        "The same, to predict",
        partial(inputs_like, path, fit().columns),
        partial(csv.read_csv, path),
    )
    yield case("Integers", _csv(_numbers(random.integers(1000, size=(10, ROWS)))))
    gaps = {name: pa.array(each, mask=random.random(ROWS) < 0.01) for name, each in short.items()}
    yield case("1% of cells empty", _csv(gaps))
    yield case("Every cell quoted", _csv(short, "all_valid"))
    yield case(
        "BOM, title, CRLF",
        b"\xef\xbb\xbfTrial 4\r\n" + clean.replace(b"\n", b"\r\n"),
        read_options=csv.ReadOptions(skip_rows=1),
    )
    yield case(
        "Semicolons, decimal commas",
        clean.replace(b",", b";").replace(b".", b","),
        parse_options=csv.ParseOptions(delimiter=";"),
        convert_options=csv.ConvertOptions(decimal_point=","),
    )
    towns = random.choice(["Bern", "Genève", "St. Gallen", "Zürich"], ROWS)
    times = np.datetime64("2020-01-01T00:00:00") + random.integers(10**8, size=ROWS)
    yield case("A column of 4 words", _csv(short | {"x0": towns}))
    yield case("A column of times", _csv(short | {"x0": times}))
    yield case("A column of free text", _csv(short | {"x0": [f"Note {n}" for n in range(ROWS)]}))
    yield case("Wide: 1,000 columns", _csv(_numbers(exact.round(4).reshape(1000, -1))))
    mixed = pa.table(short | {"x0": towns, "x1": times})
    parquet.write_table(mixed, path)
    yield "Parquet, with words and times", fit, partial(parquet.read_table, path)
    frame = mixed.to_pandas()
    yield (
        "That as a DataFrame, beside Parquet",
        partial(load, frame, "y"),
        partial(parquet.read_table, path),
    )
