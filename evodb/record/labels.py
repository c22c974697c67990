"""Labels say where each locus of a brood came from; operations move them as they move genomes.

From the low bits up, a label holds: a locus or, past the genome's length, the number of a write;
the row of the copy that it came from, plus one; and for GEP the operation, counted from 1, that
made it coding, or 0 while it does not code.
"""

from functools import lru_cache

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.events import EXPRESSED, PARTNER, ROW
from evodb.gep.chromosome import Layout
from evodb.gep.karva import read_chromosome
from evodb.jit import kernel

_ROW_SHIFT, _OPERATION_SHIFT = 32, 54
_PLACE, _ORIGIN = (1 << _ROW_SHIFT) - 1, (1 << _OPERATION_SHIFT) - 1

# Columns of the log that `writes` makes. Its step is 0 for a write that is no mutation.
_WRITE_STEP, _WRITE_OLD, _WRITE_NEW, WRITE_COLUMNS = range(4)

# Columns of the mutations and the activations that `inherit` returns. Both start with a child
# and a locus of it; an activation then says where the dormant mutation was first written.
CHILD_ID, LOCUS = range(2)
MUTATION_STEP, OLD_VALUE, NEW_VALUE, CODING, MUTATION_COLUMNS = range(2, 7)
MUTATED_ID, MUTATED_LOCUS, ACTIVATION_STEP, ACTIVATION_COLUMNS = range(2, 6)


@lru_cache(4)
def _row_labels(rows: int) -> Array:
    return np.arange(1, rows + 1, dtype=np.min_scalar_type(rows))


def fresh(rows: int, length: int, whole: bool) -> Array:
    """Labels for untouched copies. Unless `whole`, they hold just the row, in the fewest bytes."""
    if not whole:
        return _row_labels(rows).repeat(length).reshape(rows, length)
    return _whole_labels(rows, length)


@kernel
def _whole_labels(rows: int, length: int) -> Ints:
    labels = np.empty((rows, length), np.int64)
    for row in range(rows):
        for locus in range(length):
            labels[row, locus] = ((row + 1) << _ROW_SHIFT) + locus
    return labels


def waker(label: int) -> int:
    """The operation, counted from 1, that made the locus coding; 0 if it does not code."""
    return label >> _OPERATION_SHIFT


@kernel
def blended(labels: Array, sites: Ints, offsets: Ints, loci: Ints) -> Array:
    """Labels for blended values, which count as having come from the partner."""
    found, rows, length = np.empty(len(loci), labels.dtype), len(labels), labels.shape[1]
    for k in range(len(sites)):
        theirs = labels[min(max(sites[k, PARTNER], 0), rows - 1)]  # `apply` refuses a misfit
        for entry in range(offsets[k], offsets[k + 1]):
            found[entry] = theirs[min(loci[entry], length - 1)]
    return found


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
            coding_label = label if label > _ORIGIN else label | (number << _OPERATION_SHIFT)
            row[locus] = coding_label if coding[locus] else label & _ORIGIN


@kernel
def other_parents(labels: Array, parent_ids: Ints, first_id: int) -> tuple[Ints, Ints]:
    """Each child's lowest other parent or 0, and rows of (child, parent) for any further ones."""
    second = np.empty(len(labels), np.int64)
    seen = np.empty(len(parent_ids) + 1, np.int64)  # by row: the last child that drew on it
    for index in range(len(seen)):
        seen[index] = -1
    found = np.empty(len(seen), np.int64)
    further = [0][:0]  # an empty list, whose type Numba can tell
    for child in range(len(labels)):
        seen[0], count = child, 0
        for label in labels[child]:
            row = np.uint64((label & _ORIGIN) >> _ROW_SHIFT if labels.itemsize == 8 else label)
            if seen[row] != child:
                seen[row], parent = child, parent_ids[int(row) - 1]
                new = parent != parent_ids[child]
                for index in range(count):
                    new &= found[index] != parent
                if new:
                    for index in range(count):  # an insertion that keeps `found` sorted
                        parent, found[index] = max(parent, found[index]), min(parent, found[index])
                    found[count] = parent
                    count += 1
        second[child] = found[0] if count else 0
        for index in range(1, count):
            further.append(first_id + child)
            further.append(found[index])
    pairs = np.empty((len(further) // 2, 2), np.int64)
    for index in range(len(further)):
        pairs[index // 2, index % 2] = further[index]
    return second, pairs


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
            place, operation = label & _PLACE, label >> _OPERATION_SHIFT
            if place < length:  # the value is inherited
                row = parent_rows[np.uint64(((label & _ORIGIN) >> _ROW_SHIFT) - 1)]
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
