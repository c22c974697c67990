"""Which operations of a birth left a trace in what the child was scored as."""

import numpy as np

from evodb.arrays import Flags, Ints
from evodb.audit.birth import Birth
from evodb.audit.individuals import Individual
from evodb.genomes.base import Genome


def traces(genome: Genome, birth: Birth, child: Individual, parent: Individual) -> list[Ints]:
    """For each operation, the loci that it changed, and whose values then made the difference
    between the child and its parent. They are numbered as just after that operation."""
    followed = np.flatnonzero(_telling(genome, birth, child, parent))
    found = []
    for stage in reversed(range(len(birth.operations))):
        old, new, sources = birth.genomes[stage], birth.genomes[stage + 1], birth.sources[stage]
        changed = genome.differing(old, new)[followed]
        found.append(followed[changed] if birth.operations[stage].expressed else followed[:0])
        # A value that came from the partner, or was written, owes nothing to earlier operations.
        moved = sources[followed]
        followed = np.unique(np.where(changed, moved, followed)[~changed | (moved >= 0)])
    return found[::-1]


def _telling(genome: Genome, birth: Birth, child: Individual, parent: Individual) -> Flags:
    """The loci in which the child's result differs from its parent's."""
    coding = genome.coding(np.array((parent._row, child._row)))
    if not (trees := genome.trees(child._row)):
        return np.asarray(genome.differing(parent._row, child._row) & coding.any(axis=0))
    width, _ = genome.gene_layout()
    old_trees = genome.trees(parent._row)
    counts, counted = (each.genes_that_count for each in (child, parent))
    places = np.arange(0, genome.length, width)
    for operation, sources in zip(birth.operations[::-1], birth.sources[::-1], strict=True):
        if not operation.expressed:  # it may have put the genes in another order
            places = np.where(sources[places] >= 0, sources[places], places)
    telling = []
    for tree, is_counting, place in zip(trees, counts, (places // width).tolist(), strict=True):
        # A gene that has dropped out of the formula tells too, if it took a term with it.
        took_a_term = counted[place] and old_trees[place] not in trees
        is_new = tree != old_trees[place] and (
            tree not in old_trees or not genome.is_weighted(child.weights)
        )
        telling.append(is_new if is_counting and not took_a_term else took_a_term)
    return np.asarray(coding[1] & np.repeat(telling, width))
