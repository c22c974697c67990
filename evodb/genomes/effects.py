"""`apply`: the one definition of what recorded operations do.

Applied to genomes it breeds, or replays. Applied to labels it says where each locus came from.
"""

import numpy as np

from evodb.arrays import Array, Ints
from evodb.errors import EvodbError, spelled
from evodb.events import END, EXPRESSED, PARTNER, ROW, START, STOP, TARGET, Effect, Operations
from evodb.jit import helper, kernel

# The kernel takes plain numbers. Any other effect writes values at listed loci.
_REVERSE, _INSERT, _MOVE = int(Effect.REVERSE), int(Effect.INSERT), int(Effect.MOVE)
_EXCHANGE, _MASK, _MAP = int(Effect.EXCHANGE), int(Effect.MASK), int(Effect.MAP)


class MisfitError(EvodbError):
    """An operation reaches outside its genome, which only a damaged record can cause."""

    def __init__(self, row: int) -> None:
        super().__init__(
            f"a recorded operation does not fit its genome; use {spelled('run.replay()')}"
        )
        self.row = row


def apply(operations: Operations, matrix: Array, values: Array, compare: bool = False) -> None:
    """Change `matrix` in place, writing `values` wherever the operations write.

    With `compare`, each operation is marked as EXPRESSED or not by whether its row changed.
    """
    if matrix.itemsize == 8:  # floats move as integers, so one compiled version serves both
        matrix, values = matrix.view(np.int64), values.view(np.int64)
    elif not len(values):
        values = np.empty(0, matrix.dtype)
    masks = operations.masks
    if len(masks):
        masks = np.unpackbits(masks, axis=1, count=matrix.shape[1], bitorder="little")
    misfit = _apply(
        int(operations.effect),
        operations.sites,
        operations.offsets,
        operations.loci,
        operations.sources,
        masks,
        values,
        matrix,
        compare,
    )
    if misfit >= 0:
        raise MisfitError(int(operations.sites[misfit, ROW]))


@helper
def _copy(source: Array, start: int, target: Array, at: int, count: int) -> None:
    for index in range(count):  # unsigned indices need no wrap-around, so this vectorises
        target[np.uint64(at + index)] = source[np.uint64(start + index)]


@helper
def _fits(effect: int, site: Ints, rows: int, length: int) -> bool:
    inside = 0 <= site[ROW] < rows and -1 <= site[PARTNER] < rows
    inside &= 0 <= site[START] <= site[STOP] <= length and site[TARGET] >= 0
    if effect == _MOVE:
        return bool(inside and site[TARGET] <= length - site[STOP] + site[START])
    return bool(inside and (effect != _INSERT or site[TARGET] <= site[END] <= length))


@kernel
def _apply(
    effect: int,
    sites: Ints,
    offsets: Ints,
    loci: Ints,
    sources: Ints,
    masks: Array,
    values: Array,
    matrix: Array,
    compare: bool,
) -> int:
    rows, length = matrix.shape
    for k in range(len(sites)):
        if not _fits(effect, sites[k], rows, length):
            return k
    # Partners are read as they were before the step.
    paired = effect in (_EXCHANGE, _MASK, _MAP)
    partners = np.empty((len(sites) if paired else 0, length), matrix.dtype)
    for k in range(len(partners)):
        _copy(matrix[sites[k, PARTNER]], 0, partners[k], 0, length)
    old = np.empty(length, matrix.dtype)
    for k in range(len(sites)):
        row = matrix[sites[k, ROW]]
        start, stop, target = sites[k, START], sites[k, STOP], sites[k, TARGET]
        span = stop - start
        if compare or effect in (_REVERSE, _INSERT, _MOVE, _MAP):
            _copy(row, 0, old, 0, length)
        if effect == _REVERSE:
            for index in range(span):
                row[start + index] = old[stop - 1 - index]
        elif effect == _INSERT:
            room = sites[k, END] - target
            _copy(old, start, row, target, min(span, room))
            _copy(old, target, row, target + span, room - span)
        elif effect == _MOVE:
            _copy(old, target, row, target + span, start - target)
            _copy(old, stop, row, start, target - start)
            _copy(old, start, row, target, span)
        elif effect == _EXCHANGE:
            _copy(partners[k], start, row, start, span)
        elif effect == _MASK:
            for locus in range(length):
                own, other = row[locus], partners[k, locus]
                row[locus] = other if masks[k, locus] else own
        else:
            for entry in range(offsets[k], offsets[k + 1]):
                source = sources[entry] if effect == _MAP else -1
                if not (0 <= loci[entry] < length and source < 2 * length):
                    return k
                if source < 0:
                    row[loci[entry]] = values[entry]
                else:
                    row[loci[entry]] = (
                        old[source] if source < length else partners[k, source - length]
                    )
        if compare:
            changed = False
            for locus in range(length):
                changed |= row[locus] != old[locus]
            sites[k, EXPRESSED] = changed
    return -1
