"""A genome as rows of cells, a row for each gene."""

from dataclasses import dataclass
from typing import Any

from evodb.audit.blame import blame
from evodb.audit.individuals import Individual
from evodb.store.reader import Reader
from evodb.text import brief

_WINNER_LOCI, _ANCESTOR_LOCI = 1200, 300


@dataclass(frozen=True)
class Cell:
    """`boundary` marks where a GEP gene's tail, Dc domain or constants begin."""

    locus: int
    text: str
    counts: bool
    boundary: bool
    changed: bool


def genes(
    reader: Reader, individual: Individual, parent: Individual | None, most: int = _ANCESTOR_LOCI
) -> list[list[Cell]]:
    """The first `most` loci. Those that differ from `parent` are marked as changed."""
    genome, row = reader.genome, individual._row
    texts = [brief(value, 3, 14) for value in genome.locus_values(row)[:most]]
    counting, (width, boundaries) = individual.counting, genome.gene_layout()
    if names := genome.locus_names:
        texts = [f"{name} = {text}" for name, text in zip(names, texts, strict=False)]
    changed = genome.differing(row, (parent or individual)._row)
    cells = [
        Cell(locus, text, counting[locus], locus % width in boundaries, changed[locus])
        for locus, text in enumerate(texts)
    ]
    return [cells[start : start + width] for start in range(0, len(cells), width)]


def chromosome(reader: Reader, best: Individual) -> dict[str, Any]:
    """The winner's cells, with who wrote each."""
    loci = blame(reader, best.id)[:_WINNER_LOCI]
    return {
        "genes": genes(reader, best, None, _WINNER_LOCI),
        "loci": loci,
        "writers": sorted({each.writer for each in loci}),
    }
