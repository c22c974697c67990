"""A quadratic model of the loss, fitted to the scored points that are nearest to the search."""

from dataclasses import dataclass

import numpy as np

from evodb.arrays import Floats
from evodb.strategies.continuous.gaussian import Gaussian
from evodb.strategies.continuous.phase import Remembered

_MOST_POINTS = 300  # which bounds the cost of a fit
_RIDGE = 1e-3


def points_wanted(dimensions: int) -> int:
    """Half as many again as the model has coefficients."""
    return min(_MOST_POINTS, max(8, 3 * (dimensions + 1) * (dimensions + 2) // 4))


@dataclass
class Quadratic(Remembered):
    """It orders points as the loss would, but its values are not on the loss's scale."""

    centre: Floats
    whitening: Floats
    slope: Floats
    curvature: Floats

    @classmethod
    def flat(cls) -> Quadratic:
        """No model yet."""
        return cls(*np.zeros((4, 0)))

    @classmethod
    def fitted(cls, gaussian: Gaussian, points: Floats, losses: Floats) -> Quadratic:
        """By kernel ridge regression, so that too few points give the simplest model that fits.

        Distances are those of the Gaussian, in whose terms the loss should be a round bowl.
        """
        dimensions, normal = points.shape[1], gaussian.whitened(points)
        squares = (normal**2).sum(axis=1)
        nearest = squares.argsort()[: points_wanted(dimensions)]
        radius = np.sqrt(squares[nearest].mean()) + 1e-100
        normal, squares = normal[nearest] / radius, squares[nearest] / radius**2
        excesses = losses[nearest] - losses[nearest].min()
        typical = np.median(excesses) + 1e-300
        # A huge value, such as marks a failure, says only that its point is bad.
        targets = np.minimum(excesses, 1e3 * typical) / typical

        products = normal @ normal.T
        kernel = 1 + products + products**2 + squares[:, None] * squares
        kernel[np.diag_indices(len(kernel))] += _RIDGE
        weights = np.linalg.solve(kernel, targets - targets.mean())
        return cls(
            centre=gaussian.mean,
            whitening=gaussian.inverse_root / gaussian.scales[:, None] / radius,
            slope=weights @ normal,
            curvature=(normal.T * weights) @ normal + (weights @ squares) * np.eye(dimensions),
        )

    def __bool__(self) -> bool:
        return len(self.centre) > 0

    def __call__(self, points: Floats) -> Floats:
        normal = (points - self.centre) @ self.whitening
        return np.asarray(((normal @ self.curvature + self.slope) * normal).sum(axis=1))


def agreement(one: Floats, other: Floats) -> float:
    """Kendall's τ: 1 if they order every pair alike, and -1 if they order none alike."""
    signs = [np.sign(values[:, None] - values) for values in (one, other)]
    return float((signs[0] * signs[1]).sum() / (len(one) * (len(one) - 1)))
