"""Labels say where each locus of a brood came from; operations move them as they move genomes.

A label is the row of the copy that the locus came from, plus one, or 0 for a written value. A label
of eight bytes holds more around that row; see `gep.labels`.
"""

from functools import lru_cache

import numpy as np

from evodb.arrays import Array, Ints
from evodb.events import PARTNER
from evodb.jit import kernel

ROW_SHIFT, OPERATION_SHIFT = 32, 54
ORIGIN = (1 << OPERATION_SHIFT) - 1


@lru_cache(4)
def _row_labels(rows: int) -> Array:
    return np.arange(1, rows + 1, dtype=np.min_scalar_type(rows))


def fresh(rows: int, length: int) -> Array:
    """Labels for untouched copies, in the fewest bytes."""
    return _row_labels(rows).repeat(length).reshape(rows, length)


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
            row = np.uint64((label & ORIGIN) >> ROW_SHIFT if labels.itemsize == 8 else label)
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
