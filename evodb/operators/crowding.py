"""NSGA-II's order of points, all of whose objectives are minimised."""

import moocore
import numpy as np

from evodb.arrays import Floats, Ints
from evodb.jit import kernel


def non_dominated(points: Floats) -> Ints:
    if not len(points):
        return np.empty(0, np.int64)
    return np.flatnonzero(moocore.is_nondominated(points, keep_weakly=True))


def crowded_fronts(points: Floats) -> Floats:
    """The index of each point's front, plus up to a half that grows with its crowding."""
    if not len(points):
        return np.empty(0)
    fronts = moocore.pareto_rank(points).astype(np.int64)
    return _crowded(points, fronts, points.argsort(axis=0, kind="stable"))


@kernel
def _crowded(points: Floats, fronts: Ints, orders: Ints) -> Floats:
    distances = np.zeros(len(points))
    first, last = np.empty((2, len(points) + 1), np.int64)  # of each front, along one objective
    below, above = np.empty((2, len(points)), np.int64)
    for objective in range(points.shape[1]):
        values = points[:, objective]
        for front in fronts:
            last[front] = -1
        for point in orders[:, objective]:
            front = fronts[point]
            below[point], above[point] = last[front], -1
            if last[front] < 0:
                first[front] = point
            else:
                above[last[front]] = point
            last[front] = point
        for point, front in enumerate(fronts):
            extent = max(values[last[front]] / 2 - values[first[front]] / 2, 1e-300)
            gap = (values[above[point]] / 2 - values[below[point]] / 2) / extent
            distances[point] += gap if min(below[point], above[point]) >= 0 else np.inf
    for point, front in enumerate(fronts):
        distances[point] = front + 0.5 / (1 + distances[point])
    return distances
