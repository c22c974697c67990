"""Labels say where each locus of a brood came from; operations move them as they move genomes.

From the low bits up, a label holds: a locus or, past the genome's length, the number of a write;
the row of the copy that it came from, plus one; and for GEP the operation, counted from 1, since
which it has been coding, or 0 while it is not.
"""

from functools import lru_cache

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.events import EXPRESSED, PARTNER, ROW
from evodb.gep.chromosome import Layout
from evodb.gep.karva import read_chromosome
from evodb.jit import kernel

_ROW_SHIFT, _WAKER_SHIFT = 32, 54
_PLACE, _ORIGIN = (1 << _ROW_SHIFT) - 1, (1 << _WAKER_SHIFT) - 1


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
    return label >> _WAKER_SHIFT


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
    log = np.empty((len(values), 3))
    for k in range(len(sites)):
        for entry in range(offsets[k], offsets[k + 1]):
            log[entry, 0], log[entry, 2] = step, values[entry]
            log[entry, 1] = genomes[sites[k, ROW], min(loci[entry], genomes.shape[1] - 1)]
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
            awake = label if label > _ORIGIN else label | (number << _WAKER_SHIFT)
            row[locus] = awake if coding[locus] else label & _ORIGIN


@kernel
def other_parents(labels: Array, parent_ids: Ints, first_id: int) -> tuple[Ints, Ints]:
    """Each child's lowest other parent or 0, and rows of (child, parent) for any further ones."""
    second = np.empty(len(labels), np.int64)
    seen = np.empty(len(parent_ids) + 1, np.int64)  # by row: the last child that drew on it
    for index in range(len(seen)):
        seen[index] = -1
    found, further = np.empty(len(seen), np.int64), [0][:0]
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
                    for index in range(count):  # keep them in order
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
    mutations, woken = np.empty((room, 6)), np.empty((room, 5), np.int64)
    mutated = awake = 0
    for child in range(count):
        for locus in range(length):
            label, tag = labels[child, locus], 0
            place, waker = label & _PLACE, label >> _WAKER_SHIFT
            if place < length:
                row = parent_rows[np.uint64(((label & _ORIGIN) >> _ROW_SHIFT) - 1)]
                tag = old_tags[np.uint64(row), np.uint64(place)]
                if min(tag, waker):
                    at = min(awake, room - 1)
                    woken[at, 0], woken[at, 1], woken[at, 4] = (
                        first_id + child,
                        locus,
                        steps[waker - 1],
                    )
                    woken[at, 2], woken[at, 3] = tag // length, tag % length
                    awake += 1
            elif log[place - length, 0]:
                at = min(mutated, room - 1)
                mutations[at, 0], mutations[at, 1], mutations[at, 5] = (
                    first_id + child,
                    locus,
                    waker > 0,
                )
                for column in range(3):
                    mutations[at, 2 + column] = log[place - length, column]
                mutated += 1
                tag = 0 if waker else (first_id + child) * length + locus
            tags[child, locus] = tag
    return tags, mutations[:mutated], woken[:awake], max(mutated, awake)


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
