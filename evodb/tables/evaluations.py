"""Earlier evaluations in a table: a row for each, with its parameters and its score."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evodb.errors import EvodbError, listing, require
from evodb.genomes.base import Genome
from evodb.tables.cells import fold
from evodb.tables.dates import is_dated
from evodb.tables.parameters import PREFIXES, Values, listed_columns, read_parameters
from evodb.tables.read import Source, read
from evodb.tables.scores import (
    Score,
    fitness_columns,
    full_scores,
    is_constraint,
    read_collection,
    read_floats,
)
from evodb.tables.sheets import FIRST_COLUMNS
from evodb.tables.table import Table
from evodb.text import counted

# Those of an export and of a sheet, and the index that pandas saves as a first column.
_BOOKKEEPING = {
    "id",
    "generation",
    "parents",
    "run",
    "status",
    "seconds",
    "unnamed 1",
    "unnamed: 0",
}
# No gene is called so, whereas `time`, `index` or `sample` may well be one.
_LABEL = re.compile(
    r"(trial|experiment|row|no|nr|#)[ _.]*(id|no\.?|number)?|name|date|(note|comment|remark)s?"
)
_TRIAL_STATES = {"complete", "pruned", "fail", "running", "waiting"}
_OPTUNA_CONSTRAINTS = "system_attrs_constraints"


def read_evaluations(
    source: Source,
    genome: Genome,
    objectives: int,
    names: Sequence[str],
    assumed: Mapping[str, Any] | None,
) -> list[tuple[Values, Score]]:
    """For each row that has a score: its values by parameter, and that score as a function would
    return it. `names` are the objectives'. With `assumed`, the user has named every gene that was
    dropped."""
    forms = _score_forms(objectives, names)
    genes = [prefix + name for name in genome.parameter_names for prefix in PREFIXES]
    table = read(source, [*genes, "genome", *(name for form in forms for name in form)])
    score_columns = _score_columns(table, forms, genome, names)
    state = _state_column(table, genome)
    count = len(table.lines)
    if state:
        table = table.only(np.array([fold(cell) == "complete" for cell in table.texts(state)]))
    fitness = np.array([read_floats(table, name) for name in score_columns]).T
    is_scored = np.isfinite(fitness).all(axis=1)
    require(is_scored.any(), f"no row of {table.source} has a score in {listing(score_columns)}")
    table, fitness = table.only(is_scored), fitness[is_scored]

    values, used, dropped = read_parameters(table, genome, assumed or {}, score_columns)
    taken = {*score_columns, *used, state, *filter(_is_bookkeeping, table.columns)}
    doubtful = _possible_genes(table, used, score_columns, taken) if assumed is None else []
    require(
        not (dropped or doubtful),
        f"{table.source} varies {listing(dropped or doubtful)}, which the genome does not have; in "
        "`assume`, give the value for which the scores hold"
        + ("" if dropped else ", or give `assume={}` for measurements and labels"),
    )
    constraints = {  # those of Optuna's `set_constraint`
        column: column.partition(":")[2]
        for column in table.columns
        if fold(column).startswith(f"{_OPTUNA_CONSTRAINTS}:")
    }
    scores = full_scores(
        _with_optuna_constraints(table), fitness, taken - set(constraints), constraints
    )
    log = logging.getLogger("evodb")
    for note in dict.fromkeys(table.notes):
        log.info("%s: %s", table.source, note)
    if unscored := count - len(scores):
        log.info("%s: skipped %s without a score", table.source, counted(unscored, "row"))
    return list(zip(values, scores, strict=True))


def _score_forms(objectives: int, names: Sequence[str]) -> list[list[str]]:
    """The ways to name the columns of the objectives: the user's, evodb's and Optuna's."""
    named = [[prefix + name for name in names] for prefix in ("", "value_", "values_") if names]
    exported = ["fitness", *(f"objective_{k}" for k in range(1, objectives))]
    optuna = ["value"] if objectives == 1 else [f"values_{k}" for k in range(objectives)]
    return [*named, fitness_columns(objectives), exported, optuna]


def _score_columns(
    table: Table, forms: list[list[str]], genome: Genome, names: Sequence[str]
) -> list[str]:
    is_optuna = any(fold(column).startswith("params_") for column in table.columns)
    for form in forms:
        if form == ["value"] and not is_optuna and (names or "value" in genome.parameter_names):
            continue
        found = [column for name in form if (column := table.match(name))]
        if len(found) == len(form):
            return found
        if found and form == list(names):
            break  # columns without names might hold the objectives in another order
    missing = [name for name in forms[0] if not table.match(name)]
    problem = f"no column for the score ({listing(missing)})" if table.has_header else "no header"
    count = len(forms[0])
    example = '["loss"]' if count == 1 else '["loss", "cost"]'
    raise EvodbError(
        f"{table.source} has {problem}; its columns are {listed_columns(table)}. "
        f"objectives={example} names the {'column' if count == 1 else 'columns'} of the score"
    )


def _state_column(table: Table, genome: Genome) -> str | None:
    """Optuna's, if there is one: a pruned trial has a value, but that is no score."""
    column = table.match("state")
    if column is None or ("state" in genome.parameter_names and not table.match("params_state")):
        return None
    states = set(map(fold, set(table.texts(column)))) - {""}
    return column if states and states <= _TRIAL_STATES else None


def _possible_genes(
    table: Table, genes: Collection[str], scores: list[str], taken: Collection[str | None]
) -> list[str]:
    """If genes have plain names, one that the genome has lost looks like a measurement, and the
    scores would not hold."""
    if any(fold(column).startswith(("genome", "params_")) for column in genes):
        return []
    columns = list(table.columns)
    if tuple(map(fold, columns[: len(FIRST_COLUMNS)])) == FIRST_COLUMNS:
        columns = columns[: columns.index(scores[0])]  # `ask` put every gene before the score
    return [
        column
        for column in columns
        if column not in taken
        and not (is_constraint(column) or _LABEL.fullmatch(fold(column)) or is_dated(table, column))
        and len(set(table.texts(column))) > 1
    ]


def _is_bookkeeping(column: str) -> bool:
    return fold(column) in _BOOKKEEPING or fold(column).startswith("system_attrs_")


def _with_optuna_constraints(table: Table) -> Table:
    """The table with a column `constraint_N` for each value that `constraints_func` returned."""
    if not (column := table.match(_OPTUNA_CONSTRAINTS)):
        return table
    rows = [read_collection(table, column, row) or [] for row in range(len(table.lines))]
    columns = {
        f"constraint_{place}": np.array(
            [str(row[place]) if place < len(row) else "" for row in rows], object
        )
        for place in range(max(map(len, rows)))
    }
    return replace(table, columns=columns | table.columns)
