"""A search along each axis, for a loss that is a sum of one term for each gene.

Each axis has its own global search, by STEP (Langerman, Sebag and Bersini, 1994) and by parabolas,
as in Baudiš and Pošík (2015). The first generation tests whether the loss is such a sum.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evodb.arrays import Flags, Floats, Ints
from evodb.jit import helper, kernel
from evodb.strategies.continuous.phase import Phase, Proposal, Sample

AXIS, MERGE, SUM_TEST = "axis", "merge", "sum_test"

_MOST_PROBES = 400  # on one axis
_PATIENCE = 150  # probes on each axis, without a gain
_BROKEN_PROMISES = 3  # merges that gain less than half of what their parts did
_TRIPLES, _MOST_TESTS = 3, 1000  # that an asynchronous test waits for
_NEAREST = 1e-12


@dataclass
class Axes(Phase):
    """A probe is the base with one value changed. A merge has the best value yet of each axis."""

    base: Sample  # of one individual
    merged: Sample  # the last merge, or the base
    positions: Floats  # a row for each axis, in rising order; empty until the test is passed
    rises: Floats  # of the loss over the base's
    counts: Ints  # how much of each row is in use
    holders: Ints  # for each axis, the individual that has its best value
    tests: Sample  # those that have arrived, until they are judged
    promise: float = 0.0  # the loss that the last merge should have had, less the base's
    broken_promises: int = 0
    idle_probes: int = 0
    has_gained: bool = False  # in the last generation, so that a merge is due
    finished: bool = False

    @classmethod
    def starting(cls, base: Sample) -> Axes:
        dimensions = base.points.shape[1]
        empty, counts = np.empty((dimensions, 0)), np.ones(dimensions, np.int64)
        return cls(base, base, empty, empty, counts, base.ids.repeat(dimensions), base[:0])

    def parents(self) -> Ints:
        return np.concatenate((self.base.ids, self.merged.ids, self._gainers()))

    def _gainers(self) -> Ints:
        """The probes whose values the last merge lacks."""
        if not self.positions.size:
            return self.holders[:0]
        return np.asarray(self.holders[self._best() != self.merged.points[0]])

    def propose(self, count: int, rng: Generator, pending: Floats) -> Proposal:
        if not self.positions.size:
            return Proposal(self._triples(count, rng), self.base.ids, SUM_TEST)
        merges, refining = int(self.has_gained), rng.random(len(self.counts)) < 0.75
        axes, positions = _next_probes(*self._tables_with(pending), refining, count - merges)
        points = self.base.points.repeat(count, axis=0)
        points[np.arange(merges, count), axes] = positions
        if not merges:
            return Proposal(points, self.base.ids, AXIS)
        points[0], gainers = self._best(), self._gainers()
        parents = np.full((count, 1 + len(gainers)), self.base.ids[0])
        parents[0] = np.append(self.merged.ids, gainers)
        return Proposal(points, parents, [MERGE] + [AXIS] * (count - 1))

    def _tables_with(self, pending: Floats) -> tuple[Floats, Floats, Ints]:
        """The probes so far and those under way, taken to lie between their neighbours."""
        if not len(pending):
            return self.positions, self.rises, self.counts
        _, axes, new = self._on_an_axis(pending)
        guesses = [
            np.interp(position, self.positions[axis, :used], self.rises[axis, :used])
            for axis, used, position in zip(axes, self.counts[axes], new, strict=True)
        ]
        return self._inserted(axes, new, np.array(guesses))

    def observe(self, children: Sample, rng: Generator) -> None:
        if not children.all_feasible:
            self.finished = True
        elif not self.positions.size:
            self._judge_test(children[: len(children) // 3 * 3])
        else:
            self._enter(children)

    def gather(self, arrivals: Sample, count: int, rng: Generator) -> None:
        if self.positions.size or not arrivals.all_feasible:
            self.observe(arrivals, rng)
            return
        self.tests += arrivals
        if len(triples := _whole_triples(self.base.points[0], self.tests.points)) >= _TRIPLES:
            self._judge_test(self.tests[triples.ravel()])
            self.tests = arrivals[:0]
        self.finished |= len(self.tests) > _MOST_TESTS

    def _triples(self, count: int, rng: Generator) -> Floats:
        """In threes: half of the values changed, the other half changed, and all changed."""
        base, triples = self.base.points[0], (count + 2) // 3
        others = rng.random((triples, len(base)))
        halves = rng.random(others.shape).argsort(axis=1) < len(base) / 2
        parts = (np.where(halves, others, base), np.where(halves, base, others), others)
        return np.stack(parts, axis=1).reshape(-1, len(base))[:count]

    def _judge_test(self, children: Sample) -> None:
        rises = children.losses - self.base.losses
        one, other, both = rises.reshape(-1, 3).T
        adds_up = abs(one + other - both) < 0.01 * np.minimum(abs(one), abs(other))
        self.finished = int(adds_up.sum()) <= len(adds_up) / 2
        if not self.finished:
            self.positions = self.base.points.T.repeat(_MOST_PROBES, axis=1)
            self.rises = np.where(np.arange(_MOST_PROBES), np.inf, np.zeros(self.positions.shape))

    def _judge_merge(self, merge: Sample, promise: float) -> None:
        gain = self.merged.losses[0] - merge.losses[0]
        scale = abs(self.base.losses[0]) + abs(promise)
        if gain < (self.promise - promise) / 2 - 1e-12 * scale:
            self.broken_promises += 1
        if gain > -1e-6 * promise:
            self.idle_probes = 0
        self.merged, self.promise = merge, promise

    def _enter(self, children: Sample) -> None:
        rows, axes, new = self._on_an_axis(children.points)
        for row in np.delete(np.arange(len(children)), rows):
            # It is a merge if each of its values was probed; else it was moved off a repeat.
            found = np.where(self.positions == children.points[row, :, None], self.rises, np.inf)
            if (promise := float(found.min(axis=1).sum())) < self.promise:
                self._judge_merge(children[row : row + 1], promise)
        self.idle_probes += len(children)
        rises, before = children.losses[rows] - self.base.losses, self.rises.min(axis=1)
        self.positions, self.rises, self.counts = self._inserted(axes, new, rises)
        gained = (rises < before[axes]) & (rises == self.rises.min(axis=1)[axes])
        self.holders, self.has_gained = self.holders.copy(), bool(gained.any())
        is_best = new == self._best()[axes]  # a tie may become the best without a gain
        self.holders[axes[is_best]] = children.ids[rows[is_best]]
        self.finished = (
            self.broken_promises > _BROKEN_PROMISES
            or self.idle_probes > _PATIENCE * len(self.counts)
            or self.counts.min() == _MOST_PROBES
        )

    def _on_an_axis(self, points: Floats) -> tuple[Ints, Ints, Floats]:
        """The rows that differ from the base in one value; and of each, its axis and that value."""
        changed = points != self.base.points
        rows = (changed.sum(axis=1) == 1).nonzero()[0]
        axes = changed[rows].argmax(axis=1)
        return rows, axes, points[rows, axes]

    def _inserted(self, axes: Ints, new: Floats, rises: Floats) -> tuple[Floats, Floats, Ints]:
        tables = self.positions.copy(), self.rises.copy(), self.counts.copy()
        _insert(*tables, axes, new, rises)
        return tables

    def _best(self) -> Floats:
        """The best position on each axis."""
        return np.asarray(self.positions[np.arange(len(self.counts)), self.rises.argmin(axis=1)])


def _whole_triples(base: Floats, points: Floats) -> Ints:
    """Rows of those of `Axes._triples` that are all among these points."""
    changed = points != base
    triples = []
    for both in changed.all(axis=1).nonzero()[0]:
        is_half = ((points == points[both]) == changed).all(axis=1) & ~changed.all(axis=1)
        if np.count_nonzero(is_half) == 2:
            triples.append((*is_half.nonzero()[0], both))
    return np.array(triples, np.int64)


@kernel
def _insert(
    positions: Floats, rises: Floats, counts: Ints, axes: Ints, new: Floats, new_rises: Floats
) -> None:
    for probe, axis in enumerate(axes):
        place = counts[axis]
        if place == positions.shape[1]:
            continue
        while place and positions[axis, place - 1] > new[probe]:
            positions[axis, place] = positions[axis, place - 1]
            rises[axis, place] = rises[axis, place - 1]
            place -= 1
        positions[axis, place], rises[axis, place] = new[probe], new_rises[probe]
        counts[axis] += 1


@kernel
def _next_probes(
    positions: Floats, rises: Floats, counts: Ints, refining: Flags, count: int
) -> tuple[Ints, Floats]:
    """Axes and positions for `count` probes. The axis that has had the fewest goes first."""
    axes, chosen, planned = np.empty(count, np.int64), np.empty(count), counts.copy()
    for probe in range(count):
        axes[probe] = planned.argmin()
        planned[axes[probe]] += 1
    for axis in range(len(counts)):
        if planned[axis] > counts[axis]:
            used = counts[axis]
            found = _on_axis(
                positions[axis, :used], rises[axis, :used], refining[axis], planned[axis] - used
            )
            taken = 0
            for probe in range(count):
                if axes[probe] == axis:
                    chosen[probe] = found[taken]
                    taken += 1
    return axes, chosen


@helper
def _on_axis(positions: Floats, rises: Floats, refining: bool, count: int) -> Floats:
    """A bound or the vertex of the best parabola, then the middles of the most promising gaps."""
    found, taken = np.empty(count), 0
    lowest, highest = rises.min(), rises.max()
    found[0] = _best_vertex(positions, rises, lowest)
    if refining and found[0] > 0:
        taken = 1
    # Halving would only ever come near an optimum that lies on a bound.
    if len(positions) > 3 and rises[0] < rises[1:].min() and positions[0] > 0:
        found[0], taken = 0.0, 1
    elif len(positions) > 3 and rises[-1] < rises[:-1].min() and positions[-1] < 1:
        found[0], taken = 1.0, 1
    # STEP rates a gap by the curvature that would be needed to hide a new best in it.
    gaps = len(positions) + 1
    starts, ends, needs = np.zeros(gaps + count), np.ones(gaps + count), np.empty(gaps + count)
    for place, position in enumerate(positions):
        ends[place] = starts[place + 1] = position
    floor = lowest - 1e-3 * (highest - lowest)
    for gap in range(gaps):
        left, right = rises[max(gap - 1, 0)] - floor, rises[min(gap, gaps - 2)] - floor
        needs[gap] = (np.sqrt(left) + np.sqrt(right) + 1e-150) / (ends[gap] - starts[gap])
    for place in range(taken, count):
        gap = int(needs[:gaps].argmin())
        found[place] = (starts[gap] + ends[gap]) / 2
        starts[gaps], ends[gaps], ends[gap] = found[place], ends[gap], found[place]
        needs[gaps] = needs[gap] = 2 * needs[gap]
        gaps += 1
    return found


@helper
def _best_vertex(positions: Floats, rises: Floats, lowest: float) -> float:
    """Of the parabolas through three neighbours that dip below `lowest`; 0 if there is none."""
    best = 0.0
    for middle in range(1, len(positions) - 1):
        if rises[middle] < min(rises[middle - 1], rises[middle + 1]):
            left, here, right = positions[middle - 1], positions[middle], positions[middle + 1]
            falling = (rises[middle] - rises[middle - 1]) / (here - left)
            bend = ((rises[middle + 1] - rises[middle]) / (right - here) - falling) / (right - left)
            vertex = (left + here) / 2 - falling / (2 * bend)
            bottom = rises[middle] - bend * (vertex - here) ** 2
            if bottom < lowest - 1e-14 * abs(lowest) and abs(vertex - here) > _NEAREST:
                best, lowest = vertex, bottom
    return best
