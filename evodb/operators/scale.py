"""Numeric genes as shares of their range, so that one operator serves every type and scale."""

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.jit import helper, kernel

NUMERIC = ("integers", "reals", "mixed")

LOW, HIGH, CONTINUOUS, LOGARITHMIC = range(4)  # the columns of `Genome.scales`


@helper
def to_unit(scales: Floats, locus: int, value: float) -> float:
    """How far along its range a value lies."""
    low, high = scales[locus, LOW], scales[locus, HIGH]
    if scales[locus, LOGARITHMIC]:
        value, low, high = np.log(value), np.log(low), np.log(high)
    return float((value - low) / max(high - low, 1e-300))


@kernel
def shifted(scales: Floats, loci: Ints, old: Array, shifts: Floats, least: int) -> Array:
    """Values moved by shares of their range, within bounds. Integers move by `least` or more."""
    new = np.empty(len(old), old.dtype)
    for k in range(len(old)):
        locus, shift = np.uint64(loci[k]), shifts[k]
        low, high = scales[locus, LOW], scales[locus, HIGH]
        step = shift * (high - low)
        if scales[locus, LOGARITHMIC]:
            step = old[k] * np.expm1(min(shift, 1.0) * (np.log(high) - np.log(low)))
        if not scales[locus, CONTINUOUS]:
            step = np.sign(step) * max(np.rint(abs(step)), least)
        new[k] = min(max(old[k] + step, low), high)
    return new
