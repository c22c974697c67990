"""The rows that say what a run is, which are written when it starts or forks."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from evodb.errors import EvodbError
from evodb.events import Step
from evodb.genomes.base import Genome
from evodb.settings import Tree, to_json
from evodb.store.columns import Tables, by_column
from evodb.store.reader import Rules
from evodb.tables.dataset import Columns, Dataset
from evodb.text import storable


def rules_rows(rules: Rules, settings: Tree, steps: Sequence[Step]) -> Tables:
    ranking = rules.ranking
    row = {
        "generation": [rules.generation],
        "settings": [to_json(settings)],
        "ideal": [None if ranking.ideal is None else float(ranking.ideal)],
        "tolerance": [float(ranking.tolerance)],
        "rescore": [int(rules.rescore)],
        "recipe": [rules.recipe and _recipe_text(rules.recipe)],
    }
    return {"regimes": row} | step_rows(rules.generation, steps)


def step_rows(generation: int, steps: Sequence[Step]) -> Tables:
    names = ("step", "generation", "operator", "effect", "mutates")
    rows = [
        (step.number, generation, storable(step.operator), int(step.effect), int(step.mutates))
        for step in steps
    ]
    return {"steps": by_column(names, rows)}


def _recipe_text(recipe: Columns) -> str:
    try:
        return msgspec.json.encode(recipe).decode()
    except UnicodeEncodeError as error:
        raise EvodbError(f"the table's text {error.object!r} is not valid Unicode") from None


def symbol_rows(genome: Genome) -> Tables:
    named = [(code, storable(str(value))) for code, value in enumerate(genome.coded_values)]
    return {"symbols": by_column(("code", "name"), named)}


def dataset_rows(generation: int, datasets: Mapping[str, Dataset]) -> Tables:
    rows = [
        (generation, part, position, np.asarray(column, "<f8").tobytes())
        for part, dataset in datasets.items()
        for position, column in enumerate((*dataset.inputs.T, dataset.target, dataset.weights))
        if column is not None
    ]
    return {"datasets": by_column(("generation", "part", "position", "cells"), rows)}
