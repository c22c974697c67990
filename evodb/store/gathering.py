"""Puts byte strings end to end."""

import numpy as np

from evodb.arrays import Array, Ints
from evodb.jit import kernel


@kernel
def gathered(data: Array, first: Ints, lengths: Ints, total: int) -> Array:
    flat, used = np.empty(total, np.uint8), 0
    for row in range(len(first)):
        start = first[row]
        for index in range(min(lengths[row], len(data) - start)):
            flat[np.uint64(used + index)] = data[np.uint64(start + index)]
        used += lengths[row]
    return flat
