"""Earlier evaluations in a table: a row for each, with its parameters and its score."""

from collections.abc import Collection, Sequence
from typing import Any

from evodb.genomes.base import Genome
from evodb.tables.read import Source


def read_evaluations(
    source: Source, genome: Genome, objectives: int, names: Sequence[str], assumed: Collection[str]
) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each row's values by parameter, and its score as a function would return it."""
    raise NotImplementedError
