"""A brood without parents: those that the user gave, and those that a strategy draws."""

from dataclasses import dataclass

import numpy as np

from evodb.arrays import Array, Ints
from evodb.events import SOURCE_ID, Founding, Results
from evodb.genomes.base import Genome
from evodb.recording.brood import BroodBuilder
from evodb.state import State


@dataclass
class Imported:
    """Earlier evaluations, which become the first individuals of a run."""

    genomes: Array
    results: Results
    source_ids: Ints | None  # in the run that they come from


def founded(
    genome: Genome, state: State, imported: Imported | None, seeds: Array, drawn: Array
) -> BroodBuilder:
    known = imported.genomes if imported else seeds[:0]
    kinds = (Founding.IMPORTED, Founding.SEEDED, Founding.DRAWN)
    origins = np.array(kinds, np.int64).repeat([len(known), len(seeds), len(drawn)])
    genomes = np.concatenate((known, seeds, drawn))
    builder = BroodBuilder(genome, state, origins, len(genomes), genomes)
    if imported and imported.source_ids is not None:
        blanks = np.full(len(seeds) + len(drawn), np.nan)
        builder.brood.annotations[SOURCE_ID] = np.append(imported.source_ids, blanks)
    return builder
