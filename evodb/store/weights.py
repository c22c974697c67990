"""How the fitted weights of an attempt are stored.

About half are 0, so the sparse form is their count in two bytes, a bit for each that says whether
it is there, and those that are, as float64. One more byte follows if the length would be a multiple
of 8, since that marks plain float64s. Those are for a few weights, and are all that 0.1.0 stored.
"""

import numpy as np

from evodb.arrays import Floats
from evodb.store.columns import Blobs

COUNT_BYTES = 2
_SPARSE_COUNTS = range(6, 1 << 8 * COUNT_BYTES)


def packed_weights(weights: Floats) -> Blobs:
    """A row for each attempt."""
    (rows, count), values = weights.shape, np.ascontiguousarray(weights, "<f8")
    if count not in _SPARSE_COUNTS:
        return Blobs.of_rows(values)
    is_there, counts = values != 0, np.full((rows, 1), count, "<u2").view(np.uint8)
    head = np.hstack((counts, np.packbits(is_there, axis=1, bitorder="little")))
    end = np.zeros((rows, int(head.shape[1] % 8 == 0)), np.uint8)
    cells = np.hstack((head, values.view(np.uint8), end))
    kept = np.ones(cells.shape, bool)
    kept[:, head.shape[1] :][:, : 8 * count] = is_there.repeat(8, axis=1)
    return Blobs.joined(cells[kept], kept.sum(axis=1))


def unpacked_weights(stored: Blobs) -> Floats:
    """Those of attempts that have equally many. It raises ValueError if they do not."""
    is_sparse = stored.lengths % 8 != 0
    if not is_sparse.any():
        if np.ptp(stored.lengths):
            raise ValueError("the lengths differ")
        return stored.flat().copy().view("<f8").reshape(len(is_sparse), -1)
    sparse = _from_sparse(stored.take(is_sparse))
    weights = np.empty((len(is_sparse), sparse.shape[1]))
    weights[is_sparse] = sparse
    weights[~is_sparse] = stored.take(~is_sparse).flat().view("<f8").reshape(-1, sparse.shape[1])
    return weights


def _from_sparse(stored: Blobs) -> Floats:
    data, first, lengths = stored
    count = int.from_bytes(data[first[0] : first[0] + COUNT_BYTES], "little")
    width = COUNT_BYTES + (count + 7) // 8
    if (lengths < width).any():
        raise ValueError("some are too short")
    heads = data[first[:, None] + np.arange(width)]
    is_there = np.unpackbits(heads[:, COUNT_BYTES:], axis=1, count=count, bitorder="little") > 0
    sizes = 8 * is_there.sum(axis=1)
    has_other_count = (heads[:, :COUNT_BYTES] != heads[0, :COUNT_BYTES]).any()
    if has_other_count or (lengths != width + sizes + (width % 8 == 0)).any():
        raise ValueError("the lengths are wrong")
    weights = np.zeros(is_there.shape)
    weights[is_there] = Blobs(data, first + width, sizes).flat().view("<f8")
    return weights


def listed_weights(stored: bytes) -> list[float]:
    """Those of one attempt."""
    if len(stored) % 8 == 0:
        return list(np.frombuffer(stored, "<f8").tolist())
    return list(_from_sparse(Blobs.of_list([stored]))[0].tolist())
