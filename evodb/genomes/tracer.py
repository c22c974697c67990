"""Carries out operations on a brood, and follows where each locus came from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.events import (
    ACTIVATION_COLUMNS,
    EXPRESSED,
    MUTATION_COLUMNS,
    ROW,
    Effect,
    Operations,
    Step,
)
from evodb.genomes import labels
from evodb.genomes.effects import apply

_NO_MUTATIONS, _NO_ACTIVATIONS = (
    np.empty((0, MUTATION_COLUMNS)),
    np.empty((0, ACTIVATION_COLUMNS), np.int64),
)


class Inheritance(NamedTuple):
    """The children's tags, their mutations, and the dormant mutations that they express."""

    tags: Ints
    mutations: Floats = _NO_MUTATIONS
    activations: Ints = _NO_ACTIVATIONS


class Tracer:
    """For genomes in which every locus counts, it is enough to know which copy each came from."""

    def __init__(self, genomes: Array) -> None:
        self.genomes = genomes
        self.labels = labels.fresh(*genomes.shape)

    def follow(self, operations: Operations, step: Step) -> None:
        """Move the labels as these operations are about to move the loci."""
        if operations.effect == Effect.BLEND:
            sites, offsets = operations.sites, operations.offsets
            written = labels.blended(self.labels, sites, offsets, operations.loci)
        else:
            written = self._written_labels(operations, step)
        apply(operations, self.labels, written)

    def _written_labels(self, operations: Operations, step: Step) -> Array:
        return np.zeros(len(operations.values), self.labels.dtype)

    def carry_out(self, operations: Operations) -> None:
        """Change the genomes, and mark the operations that changed a phenotype."""
        apply(operations, self.genomes, operations.values, compare=True)

    def other_parents(self, size: int, parent_ids: Ints, first_id: int) -> tuple[Ints, Ints]:
        """Each child's second parent or 0, and rows of (child, parent) for any further ones."""
        return labels.other_parents(self.labels[:size], parent_ids, first_id)

    def founding(self, size: int) -> Inheritance:
        return Inheritance(np.zeros((size, 0), np.int64))

    def inheritance(self, size: int, tags: Ints, parent_rows: Ints, first_id: int) -> Inheritance:
        """Given the population's `tags`, and the row there of each copy's parent."""
        return self.founding(size)

    def waker(self, row: int, locus: int) -> Step:
        """The step that made a locus coding."""
        raise NotImplementedError


class CanonicalTracer(Tracer):
    """For genomes that may differ and yet have one phenotype, and so one `canonical` row."""

    def __init__(self, genomes: Array, canonical: Callable[[Array], Array]) -> None:
        super().__init__(genomes)
        self.canonical = canonical

    def carry_out(self, operations: Operations) -> None:
        rows = operations.sites[:, ROW]
        before = self.canonical(self.genomes.take(rows, axis=0, mode="clip"))  # `apply` checks them
        apply(operations, self.genomes, operations.values)
        operations.sites[:, EXPRESSED] = (self.canonical(self.genomes[rows]) != before).any(axis=1)
