"""Labels for chromosomes, which also follow each locus's place and whether it codes.

From the low bits up, such a label holds: a locus or, past the genome's length, the number of a
write; the row of the copy that it came from, plus one; and the operation, counted from 1, that made
it coding, or 0 while it does not code.
"""

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.events import (
    ACTIVATION_COLUMNS,
    ACTIVATION_STEP,
    CHILD_ID,
    CODING,
    EXPRESSED,
    LOCUS,
    MUTATED_ID,
    MUTATED_LOCUS,
    MUTATION_COLUMNS,
    MUTATION_STEP,
    NEW_VALUE,
    OLD_VALUE,
    ROW,
)
from evodb.genomes.labels import OPERATION_SHIFT, ORIGIN, ROW_SHIFT
from evodb.gep.karva import read_chromosome
from evodb.gep.layout import Layout
from evodb.jit import kernel

_PLACE = (1 << ROW_SHIFT) - 1

# Columns of the log that `writes` makes. Its step is 0 for a write that is no mutation.
_WRITE_STEP, _WRITE_OLD, _WRITE_NEW, WRITE_COLUMNS = range(4)


@kernel
def fresh(rows: int, length: int) -> Ints:
    """Labels for untouched copies."""
    labels = np.empty((rows, length), np.int64)
    for row in range(rows):
        for locus in range(length):
            labels[row, locus] = ((row + 1) << ROW_SHIFT) + locus
    return labels


def waker(label: int) -> int:
    """The operation, counted from 1, that made the locus coding; 0 if it does not code."""
    return label >> OPERATION_SHIFT


@kernel
def writes(
    sites: Ints, offsets: Ints, loci: Ints, values: Floats, genomes: Floats, step: int
) -> Floats:
    """A row for each value that is about to be written: the step, the old value, the new."""
    log = np.empty((len(values), WRITE_COLUMNS))
    for k in range(len(sites)):
        for entry in range(offsets[k], offsets[k + 1]):
            log[entry, _WRITE_STEP], log[entry, _WRITE_NEW] = step, values[entry]
            locus = min(loci[entry], genomes.shape[1] - 1)  # `apply` refuses a misfit later
            log[entry, _WRITE_OLD] = genomes[sites[k, ROW], locus]
    return log


@kernel
def mark_expression(
    labels: Ints,
    genomes: Floats,
    keys: Array,
    sites: Ints,
    number: int,
    layout: Layout,
    arities: Ints,
    ordered: bool,
) -> None:
    """After operation `number`, note for each child that it touched which loci now code, and
    whether its phenotype, whose hash `keys` holds, has changed."""
    coding = np.empty(genomes.shape[1], np.bool_)
    for k in range(len(sites)):
        child = sites[k, ROW]
        key = read_chromosome(genomes[child], layout, arities, ordered, coding)
        sites[k, EXPRESSED], keys[child] = key != keys[child], key
        row = labels[child]
        for locus in range(len(row)):
            label = row[locus]
            coding_label = label if label > ORIGIN else label | (number << OPERATION_SHIFT)
            row[locus] = coding_label if coding[locus] else label & ORIGIN


@kernel
def inherit(
    labels: Ints,
    old_tags: Ints,
    parent_rows: Ints,
    log: Floats,
    steps: Ints,
    first_id: int,
    room: int,
) -> tuple[Ints, Floats, Ints, int]:
    """The children's tags; their mutations; and each tagged locus that codes, lowest id first.

    A tag is the mutated individual's id times the genome's length, plus the locus. `steps` gives
    the step of each operation. Last comes how many rows of `room` were needed.
    """
    count, length = labels.shape
    tags = np.empty((count, length), np.int64)
    mutations = np.empty((room, MUTATION_COLUMNS))
    activations = np.empty((room, ACTIVATION_COLUMNS), np.int64)
    mutated = activated = 0
    for child in range(count):
        child_id = first_id + child
        for locus in range(length):
            label, tag = labels[child, locus], 0
            place, operation = label & _PLACE, label >> OPERATION_SHIFT
            if place < length:  # the value is inherited
                row = parent_rows[np.uint64(((label & ORIGIN) >> ROW_SHIFT) - 1)]
                tag = old_tags[np.uint64(row), np.uint64(place)]
                if min(tag, operation) != 0:  # it is tagged and it codes: one branch tests both
                    at = min(activated, room - 1)
                    activations[at, CHILD_ID], activations[at, LOCUS] = child_id, locus
                    activations[at, MUTATED_ID] = tag // length
                    activations[at, MUTATED_LOCUS] = tag % length
                    activations[at, ACTIVATION_STEP] = steps[operation - 1]
                    activated += 1
            elif log[place - length, _WRITE_STEP] != 0:
                at, write = min(mutated, room - 1), place - length
                mutations[at, CHILD_ID], mutations[at, LOCUS] = child_id, locus
                mutations[at, MUTATION_STEP] = log[write, _WRITE_STEP]
                mutations[at, OLD_VALUE] = log[write, _WRITE_OLD]
                mutations[at, NEW_VALUE] = log[write, _WRITE_NEW]
                mutations[at, CODING] = operation > 0
                mutated += 1
                tag = 0 if operation > 0 else child_id * length + locus
            tags[child, locus] = tag
    return tags, mutations[:mutated], activations[:activated], max(mutated, activated)


@kernel
def erase(tags: Array, sieve: Array, woken: Ints) -> None:
    """Remove the sorted tags `woken`. `sieve` is set at the low bits of each of them."""
    flat = tags.reshape(-1)
    for cell in range(len(flat)):
        if sieve[np.uint16(flat[cell])] & (flat[cell] != 0):
            low, high = 0, len(woken) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if woken[middle] < flat[cell] else (low, middle)
            if woken[low] == flat[cell]:
                flat[cell] = 0
