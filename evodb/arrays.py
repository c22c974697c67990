"""Names for the arrays that a generation is made of."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

NO_INTS: Ints = np.empty(0, np.int64)
NO_FLOATS: Floats = np.empty(0)
NO_BYTES: Array = np.empty((0, 0), np.uint8)


@cache
def narrowest(largest: int) -> str:
    """The smallest little-endian unsigned type that holds 0 to `largest`."""
    return np.min_scalar_type(largest).newbyteorder("<").str


def first_true(flags: Flags) -> int | None:
    """The first row whose flag is set, if any is."""
    return int(flags.argmax()) if np.count_nonzero(flags) else None


def starts(counts: Ints) -> Ints:
    """Where each of several runs of entries begins when they are laid end to end, then the end."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def ranges(first: Ints, counts: Ints) -> Ints:
    """The ranges that begin at `first` and have these lengths, end to end."""
    offsets = starts(counts)
    return np.asarray(np.arange(offsets[-1]) + (first - offsets[:-1]).repeat(counts))


def stretches(ascending: Ints, gap: int = 1) -> list[Ints]:
    """Split wherever a number is more than `gap` above the last. No stretch is empty."""
    breaks = (np.diff(ascending) > gap).nonzero()[0] + 1
    return np.split(ascending, breaks) if len(ascending) else []


def is_among(values: Ints, ascending: Ints) -> Flags:
    """As `np.isin`, but quicker, for a second array that is in order and not empty."""
    return np.asarray(ascending.take(ascending.searchsorted(values), mode="clip") == values)


def spread(count: int, most: int) -> Ints:
    """At most `most` of `count` places, evenly apart, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def none_for_nan(values: Array) -> list[Any]:
    """As `tolist`, with None for each NaN."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), np.array(None), values)
    return list(values.tolist())


def standardised(columns: Floats) -> Floats:
    """Those that vary, each with the mean 0 and the variance 1."""
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    return np.asarray((columns - columns.mean(axis=0)) / columns.std(axis=0))
