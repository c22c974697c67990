"""A Gaussian process over points of the unit cube, some of whose axes are choices.

Its covariance is Matérn 5/2. Its *hyperparameters* are one array of logarithms: the weight of each
axis, which is one over its squared length scale, and then the noise as a share of the variance.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # which loads each of its parts at first use

from evodb.arrays import Flags, Floats

# The prior of the hyperparameters is normal. The weights are shared out among the axes.
_NUMBER_WEIGHT, _CHOICE_WEIGHT, _WEIGHT_SPREAD = 20.0, 2.0, 2.0
_NOISE, _NOISE_SPREAD = 1e-3, 4.0
_POOLING = 0.6  # how far the prior of each weight follows the mean of them all
_DAMPING = 0.3
_LEAST, _MOST = -16.0, 16.0  # so much noise keeps the covariance safely positive definite
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True)
class Observations:
    points: Floats
    choices: Flags  # the axes along which all different values are equally far apart
    targets: Floats  # of about unit spread; lower is better
    noisiness: Floats  # what the noise is multiplied by at each point


class GaussianProcess:
    def __init__(self, observed: Observations, hyperparameters: Floats | None = None) -> None:
        self.observed = observed
        points, choices, targets = observed.points, observed.choices, observed.targets
        usual_weights = np.where(choices, _CHOICE_WEIGHT, _NUMBER_WEIGHT) / len(choices)
        self._usual = np.log(np.append(usual_weights, _NOISE))
        self._hyperparameters = self._usual if hyperparameters is None else hyperparameters
        self._weights = np.exp(self._hyperparameters[:-1])
        self.noise = float(np.exp(self._hyperparameters[-1]))
        self._noises = self.noise * observed.noisiness
        self._own_distances = self._distances(points, points)
        covariance = _matern(self._own_distances) + np.diag(self._noises)
        lower = scipy.linalg.cholesky(covariance, lower=True, check_finite=False)
        self._whitener, _ = scipy.linalg.lapack.dtrtri(lower, lower=True)
        # Expecting the worst of unknown ground keeps a search from touring the cube's corners.
        self._far_mean = targets.max()
        residuals = self._whitener @ (targets - self._far_mean)
        self.variance = (residuals @ residuals + 1e-3) / len(points)
        self._coefficients = residuals @ self._whitener

    @property
    def fitted(self) -> Floats:
        """The targets without their noise."""
        return np.asarray(self.observed.targets - self._noises * self._coefficients)

    def better_hyperparameters(self) -> Floats:
        """One Newton step towards the most probable ones, with the average information matrix
        (Gilmour, Thompson and Cullis, 1995) in place of the Hessian."""
        if not np.ptp(self.observed.targets):  # equal targets would make every axis irrelevant
            return self._hyperparameters
        inverse, coefficients = _product(self._whitener.T, self._whitener), self._coefficients
        slopes, observed = _matern_slope(self._own_distances), self.observed
        # Of the covariance's derivative by each hyperparameter, only these two products matter.
        shifts, traces = np.empty((len(self._usual), len(inverse))), np.empty(len(self._usual))
        for axis, values in enumerate(observed.points.T):
            gaps = values[:, None] - values
            derivative = slopes * (gaps != 0 if observed.choices[axis] else gaps * gaps)
            shifts[axis] = self._weights[axis] * (derivative @ coefficients)
            traces[axis] = self._weights[axis] * np.vecdot(derivative, inverse).sum()
        shifts[-1], traces[-1] = self._noises * coefficients, self._noises @ inverse.diagonal()
        fits = shifts @ coefficients / self.variance
        information = _product(_product(shifts, inverse), shifts.T) / self.variance
        information -= np.outer(fits, fits) / len(inverse)  # the variance is fitted too

        departures = self._hyperparameters - self._usual
        departures[:-1] -= _POOLING * departures[:-1].mean()
        precisions = np.append(np.full(len(self._weights), _WEIGHT_SPREAD), _NOISE_SPREAD) ** -2
        gradient = (fits - traces) / 2 - precisions * departures
        step = np.linalg.solve(information / 2 + np.diag(precisions + _DAMPING), gradient)
        return np.asarray((self._hyperparameters + step.clip(-1, 1)).clip(_LEAST, _MOST))

    def predict(self, points: Floats) -> Prediction:
        correlations = self.correlations(points, self.observed.points)
        means = self._far_mean + correlations @ self._coefficients
        return Prediction(self, points, means, _product(correlations, self._whitener.T))

    def downhill(self, points: Floats) -> Floats:
        """From each point, the direction in which the mean falls. Choices stay as they are."""
        known = self.observed.points
        pulls = _matern_slope(self._distances(points, known)) * self._coefficients
        directions = _product(pulls, known) - pulls.sum(axis=1)[:, None] * points
        return np.where(self.observed.choices, 0, directions * np.sqrt(self._weights))

    def correlations(self, these: Floats, those: Floats) -> Floats:
        return _matern(self._distances(these, those))

    def _distances(self, these: Floats, those: Floats) -> Floats:
        """Between each of these and each of those, in length scales, times the root of 5."""
        cdist, choices = scipy.spatial.distance.cdist, self.observed.choices
        stretch = np.sqrt(self._weights[~choices])
        squares = cdist(these[:, ~choices] * stretch, those[:, ~choices] * stretch, "sqeuclidean")
        if choices.any():
            weights = self._weights[choices]
            unlike = cdist(these[:, choices], those[:, choices], "hamming", w=weights)
            squares += unlike * weights.sum()
        return np.asarray(np.sqrt(5 * squares))


class Prediction:
    """What a model expects at some points."""

    def __init__(
        self, model: GaussianProcess, points: Floats, means: Floats, explained: Floats
    ) -> None:
        self.means, self._model, self._points = means, model, points
        self._explained = explained  # its rows' products are the covariance that data took away
        self._unexplained = 1 - np.einsum("ij,ij->i", explained, explained)

    @property
    def deviations(self) -> Floats:
        variances = self._model.variance * np.maximum(self._unexplained, _LEAST_VARIANCE)
        return np.asarray(np.sqrt(variances))

    def believe(self, row: int) -> None:
        """Be as sure as if this point had been observed, and had come out as expected."""
        model, explained = self._model, self._explained
        prior = model.correlations(self._points[row, None], self._points)[0]
        spread = np.sqrt(max(self._unexplained[row], 0) + model.noise)
        newly_explained = (prior - explained @ explained[row]) / spread
        self._explained = np.column_stack((explained, newly_explained))
        self._unexplained -= newly_explained**2


def _product(left: Floats, right: Floats) -> Floats:
    """`left @ right`, a row at a time. Whole, it would wake the threads of BLAS, whose spinning
    takes five times the CPU that the search does, and takes it from the user's workers."""
    return np.asarray(np.matvec(right.T, left))


def _matern(distances: Floats) -> Floats:
    return np.asarray((1 + distances + distances * distances / 3) * np.exp(-distances))


def _matern_slope(distances: Floats) -> Floats:
    """The derivative by the weighted sum of squared gaps."""
    return np.asarray(-5 / 6 * (1 + distances) * np.exp(-distances))
