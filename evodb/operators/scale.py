"""Numeric genes as shares of their range, so that one operator serves every type and scale."""

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.genomes.base import Genome
from evodb.genomes.mixed import Mixed
from evodb.genomes.vectors import Reals

NUMERIC = ("integers", "reals", "mixed")


def to_unit(genome: Genome, loci: Ints, values: Array) -> Floats:
    """How far along its range each value lies."""
    low, high = genome.bounds[0][loci], genome.bounds[1][loci]
    if isinstance(genome, Mixed):
        scaled = genome.logarithmic[loci]
        values, low, high = (np.log(x, out=x.copy(), where=scaled) for x in (values, low, high))
    return np.asarray((values - low) / np.maximum(high - low, np.finfo(float).tiny))


def from_unit(genome: Genome, loci: Ints, old: Array, shifts: Floats, least: int = 0) -> Array:
    """Values moved by shares of their range, within bounds. Integers move by `least` or more."""
    low, high = genome.bounds[0][loci], genome.bounds[1][loci]
    steps = shifts * (high - low)
    if not isinstance(genome, Reals):
        whole = np.sign(steps) * np.maximum(np.rint(np.abs(steps)), least)
        steps = np.where(genome.spans[loci] > 0, steps, whole) if len(genome.spans) else whole
    if isinstance(genome, Mixed):
        scaled = genome.logarithmic[loci]
        spread = np.log(high[scaled]) - np.log(low[scaled])
        steps[scaled] = old[scaled] * np.expm1(shifts[scaled].clip(-1, 1) * spread)
    return np.asarray(np.minimum(np.maximum(old + steps, low), high), genome.dtype)
