"""NSGA-III's choice among points, all of whose objectives are minimised.

Each reference direction has a niche, which keeps its best point (Deb and Jain, 2014). The best is
judged by its distances along and from the direction, as in θ-DEA (Yuan and others, 2016). Where
NSGA-III fills the other places at random, here the most isolated points get them, by the shifted
distance of Li, Yang and Liu (2014). So a front that meets few directions is covered evenly too.
"""

import math
from contextlib import suppress
from functools import lru_cache
from itertools import combinations

import moocore
import numpy as np

from evodb.arrays import Flags, Floats, Ints
from evodb.jit import helper, kernel

_STRAYING = 5.0  # what the distance from a direction costs, beside the distance along it
_TRADE_OFF = 0.01  # what the distance along an axis costs a corner, beside the distance from it
_TYPICAL = 0.9  # the quantile that stands for an objective's range, so that outliers do not
_NARROWEST = 0.1  # share of that range, below which a front's extent is not believed
_FARTHEST = 1e50  # keeps squares of scaled objectives finite


@lru_cache(maxsize=8)
def directions(objectives: int, most: int) -> Floats:
    """Unit vectors through Das and Dennis's finest lattice that has at most so many points.

    A coarse lattice lies wholly on the simplex's edge, so it gets a second one inside it.
    """
    points = _lattice(objectives, most)
    if not points.all(axis=1).any():
        inner = _lattice(objectives, most - len(points))
        points = np.concatenate((points, (inner + 1 / objectives) / 2))
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def _lattice(objectives: int, most: int) -> Floats:
    divisions = 0
    while math.comb(divisions + objectives, objectives - 1) <= most:
        divisions += 1
    if not divisions:
        return np.empty((0, objectives))
    places = divisions + objectives - 1
    dividers = np.array(list(combinations(range(places), objectives - 1)))
    return np.asarray((np.diff(dividers, prepend=-1, append=places) - 1) / divisions)


def crowding(points: Floats) -> Floats:
    """Near 0 for an isolated point, and 1 for one that another dominates or equals."""
    return np.asarray(1 / (1 + _isolations(_scaled(points))))


def chosen(points: Floats, count: int, protected: Flags) -> Flags:
    """Which `count` of more points stay: the protected, whole fronts, and part of one more."""
    fronts = moocore.pareto_rank(points)
    order = np.where(protected, -1, fronts)
    last = np.partition(order, count - 1)[count - 1]
    stay = order <= last
    points = _scaled(points[stay])
    extents = _extents(points[fronts[stay] == 0])
    points /= np.where(extents > _NARROWEST, extents, 1)
    sure = order[stay] < last
    leaders = _leaders(points, fronts[stay], directions(points.shape[1], count))
    sure[leaders[~sure[leaders]][: count - np.count_nonzero(sure)]] = True
    stay[stay.nonzero()[0]] = _thinned(points, sure, count)
    return np.asarray(stay)


def _scaled(points: Floats) -> Floats:
    """The points in units in which most lie from 0 to 1 in each objective."""
    halves = points / 2  # whole differences could overflow
    lowest, typical, highest = np.sort(halves, axis=0)[[0, int(_TYPICAL * len(points)), -1]]
    units = np.where(typical > lowest, typical, highest) - lowest
    with np.errstate(over="ignore"):
        return np.asarray(np.minimum((halves - lowest) / np.where(units > 0, units, 1), _FARTHEST))


def _extents(front: Floats) -> Floats:
    """Where the plane through a front's corners cuts the axes, or else how far the corners go."""
    squares = front**2
    off_axis = np.sqrt(np.maximum(squares.sum(axis=1, keepdims=True) - squares, 0))
    corners = front[(off_axis + _TRADE_OFF * front).argmin(axis=0)]
    with suppress(np.linalg.LinAlgError):  # the corners may span no plane
        slopes = np.linalg.solve(corners, np.ones(len(corners)))
        if (slopes > 1 / _FARTHEST).all():
            return np.asarray(np.minimum(1 / slopes, front.max(axis=0)))
    # The corners of an inverted front are the points that are best in one objective each.
    lowest = front[(front + _TRADE_OFF * front.mean(axis=1, keepdims=True)).argmin(axis=0)]
    return np.asarray(np.maximum(corners, lowest).max(axis=0))


def _leaders(points: Floats, fronts: Ints, directions: Floats) -> Ints:
    """The best point of each niche that has any, the best of those first."""
    if not len(directions):
        return np.empty(0, np.int64)
    leaders, costs = _niches(points, fronts, directions)
    leaders = leaders[leaders >= 0]
    return np.asarray(leaders[costs[leaders].argsort(kind="stable")])


# The kernels look at every pair, but hold only a row of them at a time.


@kernel
def _niches(points: Floats, fronts: Ints, directions: Floats) -> tuple[Ints, Floats]:
    """The best point of each niche or -1, and each point's cost in its nearest direction."""
    columns, against = directions.T.copy(), np.empty(len(directions))
    leaders, costs = np.empty(len(directions), np.int64), np.empty(len(points))
    leaders[:] = -1
    for point in range(len(points)):
        against[:], square = 0, 0.0
        for objective in range(len(columns)):
            value = points[point, objective]
            square += value * value
            for direction in range(len(against)):
                against[direction] -= value * columns[objective, direction]
        niche = _lowest(against)
        along, leader = -against[niche], leaders[niche]
        costs[point] = along + _STRAYING * math.sqrt(max(square - along * along, 0.0))
        # Among equals the youngest leads, so that neutral changes can drift.
        if leader < 0 or (fronts[point], costs[point]) <= (fronts[leader], costs[leader]):
            leaders[niche] = point
    return leaders, costs


@helper
def _lowest(values: Floats) -> int:
    """As argmin, which is slower for looking out for NaN."""
    place, lowest = 0, values[0]
    for other in range(1, len(values)):
        if values[other] < lowest:
            place, lowest = other, values[other]
    return place


@helper
def _nearest(columns: Floats, point: int, distances: Floats) -> int:
    """The point's nearest neighbour; `distances` gets the squares of all.

    Only the objectives in which a neighbour is worse count. So a point that lags behind the
    others is near to them, however far it has strayed.
    """
    distances[:] = 0
    for objective in range(len(columns)):
        own = columns[objective, point]
        for other in range(len(distances)):
            excess = max(columns[objective, other] - own, 0.0)
            distances[other] += excess * excess
    distances[point] = np.inf
    return _lowest(distances)


@kernel
def _isolations(points: Floats) -> Floats:
    columns, distances = points.T.copy(), np.empty(len(points))
    isolations = np.empty(len(points))
    for point in range(len(points)):
        isolations[point] = distances[_nearest(columns, point, distances)]
    return isolations


@kernel
def _thinned(points: Floats, sure: Flags, count: int) -> Flags:
    """Who is left, when the least isolated that is not `sure` leaves until `count` remain."""
    columns, distances = points.T.copy(), np.empty(len(points))
    isolations, neighbours = np.empty(len(points)), np.empty(len(points), np.int64)
    stay = np.empty(len(points), np.bool_)
    for point in range(len(points)):
        stay[point], neighbours[point] = True, point
        isolations[point] = np.inf if sure[point] else -1.0
    remaining = len(points)
    while remaining > count:
        # An isolation only grows as others leave, so it is worked out again only when it is least.
        point = _lowest(isolations)
        if isolations[point] < 0 or not stay[neighbours[point]]:
            neighbours[point] = _nearest(columns, point, distances)
            isolations[point] = distances[neighbours[point]]
        else:
            stay[point], isolations[point], columns[0, point] = False, np.inf, np.inf
            remaining -= 1
    return stay
