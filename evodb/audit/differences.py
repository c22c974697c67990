"""The loci at which two individuals differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evodb.audit.answers import Rows
from evodb.audit.individuals import Individual
from evodb.genomes.base import Genome


@dataclass(frozen=True)
class Difference:
    """A locus at which two individuals differ, and whether it codes in each."""

    locus: int
    first: Any
    second: Any
    first_coding: bool
    second_coding: bool
    first_effective: bool  # whether it also counts in the formula
    second_effective: bool


def differences(genome: Genome, first: Individual, second: Individual) -> Rows[Difference]:
    rows = np.array([first._row, second._row])
    columns = [
        *map(genome.locus_values, rows),
        *genome.coding(rows).tolist(),
        first.counting.tolist(),
        second.counting.tolist(),
    ]
    loci = np.flatnonzero(genome.differing(*rows)).tolist()
    found = (Difference(locus, *(column[locus] for column in columns)) for locus in loci)
    return Rows(found, Difference)
