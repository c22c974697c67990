"""Writes down what a run is, when it starts or forks."""

import json
import platform
from importlib.metadata import version

import msgspec
import numpy as np

from evodb.engine.experiment import Experiment
from evodb.gep.chromosome import GEP
from evodb.store.database import Database, by_column
from evodb.store.rows import Tables, symbol_names
from evodb.store.runs import RunRecord


def versions() -> str:
    """Replay is exact anywhere; rescoring and further breeding, where these are alike."""
    packages = ", ".join(f"{name} {version(name)}" for name in ("evodb", "numpy", "numba"))
    return (
        f"{packages}, Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    )


def adopt(record: RunRecord, experiment: Experiment) -> None:
    """Make the record say what the experiment is now."""
    record.settings, record.seed = experiment.tree, experiment.settings.seed
    record.file_settings = experiment.request.file or record.file_settings
    record.fingerprint = experiment.fingerprint.stored()


def register(database: Database, record: RunRecord, experiment: Experiment, rescore: bool) -> None:
    """Add the rules that hold from the run's next generation. `rescore`: the fitness is new."""
    generation, table, ranking = record.generation + 1, experiment.table, experiment.ranking
    rules = {
        "generation": [generation],
        "settings": [json.dumps(experiment.tree)],
        "ideal": [None if ranking.ideal is None else float(ranking.ideal)],
        "tolerance": [float(ranking.tolerance)],
        "rescore": [int(rescore)],
        "recipe": [table and msgspec.json.encode(table.train.columns).decode()],
    }
    first = 1 + (database.value("select max(step) from steps where run_id = ?", record.id) or 0)
    steps = [
        (step, generation, name, int(operator.effect), int(operator.mutates))
        for step, (name, operator) in enumerate(experiment.operators.items(), first)
    ]
    tables: Tables = {
        "regimes": rules,
        "steps": by_column(("step", "generation", "operator", "effect", "mutates"), steps),
    }
    if isinstance(experiment.genome, GEP) and not generation:
        tables["symbols"] = by_column(
            ("code", "name"), [*enumerate(symbol_names(experiment.genome))]
        )
    if table and rescore:
        columns = [
            (generation, part, position, np.asarray(column, "<f8").tobytes())
            for part, dataset in (("train", table.train), ("test", table.test))
            if dataset
            for position, column in enumerate((*dataset.inputs.T, dataset.target))
        ]
        tables["datasets"] = by_column(("generation", "part", "position", "cells"), columns)
    database.append(record.id, tables)
