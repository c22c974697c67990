"""What the members' scores foretell of points that were never tried, and which to try."""

import numpy as np
import scipy  # which loads each of its parts at first use
from numpy.random import Generator

from evodb.arrays import Flags, Floats, Ints
from evodb.events import VIOLATION
from evodb.operators.ranking import Ranking
from evodb.state import Memory
from evodb.strategies.modelling.gaussian_process import GaussianProcess, Observations, Prediction

_HIGHEST = 2.3  # where the logarithm of a loss is cut off, at about 9 times the median gap
_DISTRUST = 10.0  # how quickly the noise grows with the loss, so that bad outliers bend no model
_FAILURE_NOISINESS = 30.0  # a failure counts as a middling loss, but loosely
_CAUTION = 4  # the power of the chance of no trouble; at 1, most children end in trouble
_LARGEST = np.finfo(float).max


class Warp:
    """Losses as the logarithm of their gap to the least, which tames any scale and any outlier."""

    def __init__(self, losses: Floats) -> None:
        self._half_least = losses.min() / 2
        gaps = losses / 2 - self._half_least  # a whole gap could overflow
        self._unit = _middle(gaps[gaps > 0]) if gaps.any() else 1.0
        logarithms = _logarithms(gaps, self._unit)
        self._spread = logarithms.std() or 1.0
        self.targets = logarithms / self._spread

    def losses(self, targets: Floats) -> Floats:
        with np.errstate(over="ignore"):
            losses = 2 * (self._half_least + self._unit * np.expm1(targets * self._spread))
        return np.asarray(losses.clip(-_LARGEST, _LARGEST))


class Forecast:
    """A model of each objective; and one of trouble, once a member has failed or is infeasible."""

    def __init__(
        self, points: Floats, choices: Flags, scores: Floats, ranking: Ranking, memory: Memory
    ) -> None:
        losses, violations = ranking.objectives(scores), scores[:, VIOLATION]
        scored = ~np.isnan(losses[:, 0])
        feasible = scored & (violations == 0)
        self.is_flat = feasible.all() and (losses == losses[0]).all()
        self._signs = ranking.signs
        self._warps = [Warp(column) for column in losses[scored].T] if scored.any() else []
        observed = {}
        for place, warp in enumerate(self._warps):
            # Left out, the failed would mark unknown ground, which always looks promising.
            targets = np.full(len(points), _middle(warp.targets))
            targets[scored] = warp.targets
            noisiness = np.where(scored, 1 + _DISTRUST * targets**2, _FAILURE_NOISINESS)
            observed[f"objective_{place}"] = Observations(points, choices, targets, noisiness)
        if not feasible.all():
            trouble = _trouble(scored, violations)
            observed["trouble"] = Observations(points, choices, trouble, np.ones(len(points)))
        self._models = {
            name: GaussianProcess(it, memory.get(name)) for name, it in observed.items()
        }
        self._objectives = [model for name, model in self._models.items() if name != "trouble"]
        # Under noise the luckiest score is too hard to beat, so the fitted ones are the mark.
        self._reached = np.array([model.fitted[feasible] for model in self._objectives]).T

    def learnt(self) -> Memory:
        return {name: model.better_hyperparameters() for name, model in self._models.items()}

    def promise(self, points: Floats) -> Floats:
        """The logarithm of the expected improvement, times a power of the chance of no trouble."""
        predictions = [model.predict(points) for model in self._objectives]
        return _CAUTION * self._log_chances(points) + _log_improvements(predictions, self._reached)

    def downhill(self, rng: Generator, points: Floats) -> Floats:
        """From each point, the direction in which a random blend of the objectives gains."""
        directions = np.zeros(points.shape)
        for model in self._objectives:
            directions += rng.exponential(size=(len(points), 1)) * model.downhill(points)
        return directions

    def choose(self, points: Floats, count: int, pending: Floats) -> tuple[Ints, dict[str, Floats]]:
        """The rows of the most promising, and what is predicted of them. Each is believed to have
        been tried before the next is chosen, as are the `pending` points, to keep them apart."""
        taken = list(range(len(points), len(points) + len(pending)))
        points = np.concatenate((points, pending))
        predictions = [model.predict(points) for model in self._objectives]
        log_chances, reached = self._log_chances(points), self._reached
        for turn in range(len(pending) + count):
            if turn >= len(pending):
                promise = _CAUTION * log_chances + _log_improvements(predictions, reached)
                promise[taken] = -np.inf
                taken.append(int(promise.argmax()))
            row = taken[turn]
            for prediction in predictions:
                prediction.believe(row)
            if reached.size and log_chances[row] > np.log(0.5):
                reached = np.vstack((reached, [each.means[row] for each in predictions]))
        rows = taken[len(pending) :]
        annotations = {"chance": np.exp(log_chances[rows])}
        for place, (warp, prediction) in enumerate(zip(self._warps, predictions, strict=True)):
            name = f"predicted_{place}" if len(predictions) > 1 else "predicted"
            annotations[name] = self._signs[place] * warp.losses(prediction.means[rows])
        return np.array(rows), annotations

    def _log_chances(self, points: Floats) -> Floats:
        if "trouble" not in self._models:
            return np.zeros(len(points))
        trouble = self._models["trouble"].predict(points)
        return np.asarray(scipy.special.log_ndtr(-trouble.means / trouble.deviations))


def _trouble(scored: Flags, violations: Floats) -> Floats:
    """Below 0 for the feasible, and above it for the others, the more so the further they miss."""
    trouble = np.where(scored, -1.0, 2.0)
    infeasible = scored & (violations > 0)
    if infeasible.any():
        misses = np.minimum(violations[infeasible], _LARGEST)
        trouble[infeasible] = 0.5 + 2 * _logarithms(misses, _middle(misses))
    return trouble


def _middle(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 2])


def _logarithms(values: Floats, unit: float) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(np.minimum(np.log1p(values / unit), _HIGHEST))


def _log_improvements(predictions: list[Prediction], reached: Floats) -> Floats:
    """The logarithm of each point's expected lead over the row of `reached` that it leads least,
    in the objective in which it leads that row most. With one objective, that is over the best."""
    if not reached.size:  # until something is feasible, only trouble counts
        return np.zeros(1)
    means = np.array([each.means for each in predictions])
    deviations = np.array([each.deviations for each in predictions])
    leads = reached.T[:, None, :] - means[:, :, None]  # by objective, point and row of `reached`
    points = np.arange(means.shape[1])
    leads = leads[:, points, leads.max(axis=0).argmin(axis=1)]
    deciding = leads.argmax(axis=0)
    deviation = deviations[deciding, points]
    lead = np.maximum(leads[deciding, points] / deviation, -30)  # further down it would underflow
    density = np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray(np.log(deviation * (lead * scipy.special.ndtr(lead) + density)))
