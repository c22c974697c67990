"""The sheets that `ask` hands out, and that come back to `tell` with scores filled in."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from evodb.errors import EvodbError, spelled
from evodb.events import Task
from evodb.genomes.base import Genome
from evodb.tables.cells import fold
from evodb.tables.limits import MAX_BYTES
from evodb.tables.numeric import read_numbers
from evodb.tables.read import read
from evodb.tables.scores import fitness_columns, full_scores, is_filled, read_floats
from evodb.tables.spreadsheets import unguarded, write_csv

FIRST_COLUMNS = ("id", "generation", "run")
_RESERVED = (*FIRST_COLUMNS, "violation", "fitness")
_ASKED = ("id", "generation", "genome")


def _score_columns(objectives: int, names: Sequence[str]) -> list[str]:
    """The objectives' `names`, unless a sheet needs one of them for itself."""
    is_free = set(FIRST_COLUMNS).isdisjoint(map(fold, names))
    return list(names) if names and is_free else fitness_columns(objectives)


def _cells(genome: Genome, described: Any, score_columns: list[str]) -> dict[str, Any]:
    """A genome as columns of its own. The cell of an inactive gene is empty."""
    if not isinstance(described, dict):
        return {f"x{locus}": value for locus, value in enumerate(described)}
    scores = {name.casefold() for name in score_columns}

    def is_taken(name: str) -> bool:
        return name in scores or name.partition("_")[0] in _RESERVED

    return {
        f"gene {name}" if is_taken(name.casefold()) else name: (
            json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
        )
        for name, value in (dict.fromkeys(genome.gene_names or ()) | described).items()
    }


def candidates(genome: Genome, task: Task | None) -> list[dict[str, Any]]:
    if task is None:
        return []
    return [
        {"id": id, "generation": generation, "genome": genome.described(row)}
        for id, generation, row in zip(
            task.ids.tolist(), task.generations, task.genomes, strict=True
        )
    ]


def write_sheet(
    stream: TextIO,
    run: str,
    genome: Genome,
    waiting: list[dict[str, Any]],
    objectives: int,
    names: Sequence[str],
) -> None:
    """CSV with empty columns for the scores. `names` are the objectives'."""
    score_columns = _score_columns(objectives, names)
    cells = [_cells(genome, each["genome"], score_columns) for each in waiting]
    genes = list(cells[0]) if cells else []
    rows = (
        (each["id"], each["generation"], run, *values.values(), *[""] * objectives)
        for each, values in zip(waiting, cells, strict=True)
    )
    write_csv(stream, [*FIRST_COLUMNS, *genes, *score_columns], rows)


def read_scores(
    path: Path, run: str, genome: Genome, objectives: int, names: Sequence[str]
) -> list[tuple[Any, Any]]:
    """Ids and scores from a table or JSON. An entry whose fitness is left out is not yet scored."""
    with path.open("rb") as file:
        start = file.read(4096)
    if start.decode(json.detect_encoding(start), "ignore").lstrip().startswith(("[", "{")):
        return _from_json(path, run)
    return _from_table(path, run, genome, objectives, names)


def _check_run(named: str, run: str) -> None:
    """Ids are the same in every run, so a sheet told to the wrong one would be taken."""
    if fold(unguarded(named)) not in ("", fold(run)):
        raise EvodbError(
            f"these scores are for run {named!r}, not {run!r}; choose it with {spelled('run=')}"
        )


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object in which no key has two values. The parser would keep the last."""
    found = dict(pairs)
    for key, value in pairs:
        if repr(value) != repr(found[key]):
            raise ValueError(f"{key!r} has two values")
    return found


def _json_id(value: Any) -> Any:
    """Other programs may write the id 7 as "7" or 7.0."""
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole or (isinstance(value, str) and value.isdecimal()) else value


def _from_json(path: Path, run: str) -> list[tuple[Any, Any]]:
    if path.stat().st_size > MAX_BYTES:
        raise EvodbError(f"{path} has more than {MAX_BYTES:,} bytes")
    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=_unrepeated)
        if isinstance(entries, dict) and "individuals" not in entries:
            return [(int(id), score) for id, score in entries.items()]
        named = entries.get("run", run) if isinstance(entries, dict) else run
        scores = [
            (_json_id(entry["id"]), score)
            for entry in (entries["individuals"] if isinstance(entries, dict) else entries)
            if (score := {key: value for key, value in entry.items() if key not in _ASKED})
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise EvodbError(
            f'{path} should be JSON like [{{"id": 1, "fitness": 0.5}}]: {error}'
        ) from None
    _check_run(str(named), run)
    return scores


def _from_table(
    path: Path, run: str, genome: Genome, objectives: int, names: Sequence[str]
) -> list[tuple[Any, Any]]:
    wanted, unnamed = _score_columns(objectives, names), fitness_columns(objectives)
    table = read(path, ["id", *wanted, *unnamed])
    if not any(map(table.match, wanted)) and all(map(table.match, unnamed)):
        wanted = unnamed
    id_column, *score_columns = map(table.find, ["id", *wanted])
    if run_column := table.match("run"):
        for named in set(table.texts(run_column)):
            _check_run(named, run)
    filled = np.array([is_filled(table, name) for name in score_columns])
    is_scored = np.asarray(filled.all(axis=0))
    partly_filled = filled.any(axis=0) & ~is_scored
    if partly_filled.any():
        row = int(partly_filled.argmax())
        raise table.bad_cell(id_column, row, "has only some of its objectives")
    table = table.only(is_scored)
    if not len(table.lines):
        return []
    ids = read_numbers(table, id_column)
    fitness = np.array([read_floats(table, name) for name in score_columns]).T
    says_something = ~(np.isnan(ids) & np.isnan(fitness).all(axis=1))  # a row of dashes does not
    table, ids, fitness = table.only(says_something), ids[says_something], fitness[says_something]
    is_whole = ids % 1 == 0
    if not is_whole.all():
        raise table.bad_cell(id_column, int(is_whole.argmin()), "is not an id")

    example = genome.described(genome.random(np.random.default_rng(0), 1)[0])
    handed_out = ["generation", "run", *_cells(genome, example, wanted)]
    asked = (table.match(name) or table.match(f"'{name}") for name in handed_out)
    scores = full_scores(table, fitness, {id_column, *score_columns, *asked})
    return list(zip(map(int, ids), scores, strict=True))
