"""The sheets that `ask` hands out, and that come back to `tell` with scores filled in."""

import codecs
import json
import logging
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from evodb.errors import EvodbError
from evodb.events import Task
from evodb.genomes.base import Genome
from evodb.tables.cells import fold
from evodb.tables.limits import MAX_BYTES
from evodb.tables.numeric import is_numeric, read_numbers
from evodb.tables.read import read
from evodb.tables.spreadsheets import write_csv

_RESERVED = ("run", "id", "generation", "violation", "fitness")
_ASKED = ("id", "generation", "genome")


def _score_columns(objectives: int) -> list[str]:
    return ["fitness"] if objectives == 1 else [f"fitness_{k + 1}" for k in range(objectives)]


def _cells(described: Any) -> dict[str, Any]:
    """A genome as columns of its own."""
    if not isinstance(described, dict):
        return {f"x{locus}": value for locus, value in enumerate(described)}
    return {
        f"gene {name}" if name.casefold().partition("_")[0] in _RESERVED else name: (
            json.dumps(value) if isinstance(value, list) else value
        )
        for name, value in described.items()
    }


def candidates(genome: Genome, task: Task | None) -> list[dict[str, Any]]:
    if task is None:
        return []
    return [
        {"id": id, "generation": task.generation, "genome": genome.described(row)}
        for id, row in zip(task.ids.tolist(), task.genomes, strict=True)
    ]


def write_sheet(stream: TextIO, run: str, waiting: list[dict[str, Any]], objectives: int) -> None:
    """CSV with empty columns for the scores."""
    genes = list(_cells(waiting[0]["genome"])) if waiting else []
    rows = (
        (each["id"], each["generation"], run, *_cells(each["genome"]).values(), *[""] * objectives)
        for each in waiting
    )
    write_csv(stream, ["id", "generation", "run", *genes, *_score_columns(objectives)], rows)


def read_scores(path: Path, run: str, genome: Genome, objectives: int) -> list[tuple[Any, Any]]:
    """Ids and scores from a table or JSON. An entry whose fitness is left out is not yet scored."""
    with path.open("rb") as file:
        start = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()[:1]
    if start in (b"[", b"{"):
        return _from_json(path, run)
    return _from_table(path, run, genome, objectives)


def _check_run(named: str, run: str) -> None:
    """Ids are the same in every run, so a sheet told to the wrong one would be taken."""
    if fold(named.removeprefix("'")) not in ("", fold(run)):
        raise EvodbError(f"these scores are for run {named!r}, not {run!r}; choose it with --run")


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON itself would keep the last of two values."""
    found = dict(pairs)
    for key in (key for key, value in pairs if repr(value) != repr(found[key])):
        raise ValueError(f"{key!r} has two values")
    return found


def _from_json(path: Path, run: str) -> list[tuple[Any, Any]]:
    if path.stat().st_size > MAX_BYTES:
        raise EvodbError(f"{path} has more than {MAX_BYTES:,} bytes")
    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=_unrepeated)
        if isinstance(entries, dict) and "individuals" not in entries:
            return [(int(id), score) for id, score in entries.items()]
        named = entries.get("run", run) if isinstance(entries, dict) else run
        scores = [
            (entry["id"], score)
            for entry in (entries["individuals"] if isinstance(entries, dict) else entries)
            if (score := {k: v for k, v in entry.items() if k not in _ASKED})
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise EvodbError(
            f'{path} should be JSON like [{{"id": 1, "fitness": 0.5}}]: {error}'
        ) from None
    _check_run(str(named), run)
    return scores


def _from_table(path: Path, run: str, genome: Genome, objectives: int) -> list[tuple[Any, Any]]:
    wanted = ["id", *_score_columns(objectives)]
    table = read(path, wanted)
    id_column, *scored = map(table.find, wanted)
    for named in set(table.texts(column)) if (column := table.match("run")) else ():
        _check_run(named, run)
    # An empty cell is a score still to come; one that says "nan" is an individual that has none.
    filled: Any = np.array([[bool(cell.strip()) for cell in table.texts(name)] for name in scored])
    if table.typed:
        filled &= ~np.isnan([read_numbers(table, name) for name in scored])
    for row in (filled.any(axis=0) & ~filled.all(axis=0)).nonzero()[0]:
        raise table.bad_cell(id_column, row, "has only some of its objectives")
    table = table.only(filled.all(axis=0))
    if not len(table.lines):
        return []
    ids = read_numbers(table, id_column)
    for row in (~(ids % 1 == 0)).nonzero()[0]:
        raise table.bad_cell(id_column, row, "is not an id")
    genes = _cells(genome.described(genome.random(np.random.default_rng(0), 1)[0]))
    taken = {id_column, *scored, *map(table.match, ["generation", "run", *genes])}
    further = {}
    for name in (name for name in table.columns if name not in taken):
        if is_numeric(table, name):
            further["violation" if name == table.match("violation") else name] = read_numbers(
                table, name
            )
        else:
            logging.getLogger("evodb").info("Column %r is not numbers, so it is not stored.", name)
    fitness = np.array([read_numbers(table, name) for name in scored]).T.tolist()
    return [
        (
            int(id),
            {"fitness": fitness[row]}
            | {k: v[row] for k, v in further.items() if not np.isnan(v[row])},
        )
        for row, id in enumerate(ids)
    ]
