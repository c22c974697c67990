"""Genomes of numbers as points of the unit cube, in which a search can ignore their scales."""

import numpy as np

from evodb.arrays import Array, Floats
from evodb.genomes.base import Genome


class UnitCube:
    """A logarithmic gene is spread by its logarithm. A whole number owns the stretch of its axis
    that rounds to it, so the lowest and the highest get their full share."""

    def __init__(self, genome: Genome) -> None:
        self.dtype = genome.dtype
        self.low, self.high, continuous, logarithmic = genome.scales.T
        self.whole, self.logarithmic = continuous == 0, logarithmic > 0
        self._any_whole, self._any_logarithmic = self.whole.any(), self.logarithmic.any()
        margin = np.where(self.whole, 0.5, 0)
        self._origin = self._scaled(self.low - margin)
        self._extent = self._scaled(self.high + margin) - self._origin
        self._extent[self._extent == 0] = 1  # a pinned gene

    def points(self, genomes: Array) -> Floats:
        return (self._scaled(genomes) - self._origin) / self._extent

    def genomes(self, points: Floats) -> Array:
        """The nearest valid genomes."""
        values = self._origin + points * self._extent
        if self._any_logarithmic:
            with np.errstate(over="ignore"):
                values[..., self.logarithmic] = np.exp(values[..., self.logarithmic])
        if self._any_whole:
            values[..., self.whole] = values[..., self.whole].round() + 0.0  # never -0.0
        return np.asarray(np.minimum(np.maximum(values, self.low), self.high), self.dtype)

    def _scaled(self, genomes: Array) -> Floats:
        values = np.array(genomes, float)
        if self._any_logarithmic:
            values[..., self.logarithmic] = np.log(values[..., self.logarithmic])
        return values
