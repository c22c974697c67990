"""A bounded cache of scores by phenotype, in front of any executor."""

from collections.abc import Callable

import numpy as np

from evodb.arrays import Array, Flags, Ints
from evodb.evaluation.executors import Executor
from evodb.events import Results, Status, Task, has_score, is_failure
from evodb.genomes.base import Genome
from evodb.jit import kernel

_ENTRIES = 1 << 16


class Cached:
    """Scores each phenotype once. A full cache starts afresh; failures are not kept."""

    def __init__(self, executor: Executor, genome: Genome, width: int, population: int) -> None:
        self.executor, self.genome = executor, genome
        capacity = max(_ENTRIES, 1 << (4 * population).bit_length())
        self.keys = np.zeros(capacity, np.uint64)
        self.index = np.full(2 * capacity, -1, np.int32)
        self.known = np.zeros(capacity, bool)
        self.scores = np.empty((capacity, width))
        self.measurements: dict[int, dict[str, float]] = {}
        self.count = 0

    def close(self) -> None:
        self.executor.close()

    def score(self, task: Task, report: Callable[[Results], None]) -> None:
        if self.count + len(task) > len(self.keys):
            self.index.fill(-1)
            self.known.fill(False)
            self.measurements.clear()
            self.count = 0
        keys = self.genome.fingerprints(task.genomes)
        slots, new, self.count = _look_up(keys, self.keys, self.index, self.count)

        def keep(results: Results) -> None:
            self._keep(task.ids, slots, results)
            report(results)

        if new.any():
            self.executor.score(task[new], keep)
        hits = ~new & self.known[slots]
        if hits.any():
            report(self._served(task.ids[hits], slots[hits]))
        if (twins_of_failures := ~(new | hits)).any():
            self.executor.score(task[twins_of_failures], keep)

    def recall(self, genomes: Array, results: Results) -> None:
        """Take in what an earlier process found for these genomes. They must fit."""
        keys = self.genome.fingerprints(genomes)
        slots, _, self.count = _look_up(keys, self.keys, self.index, self.count)
        self._keep(results.ids, slots, results)

    def _keep(self, ids: Ints, slots: Ints, results: Results) -> None:
        scored = slots[ids.searchsorted(results.ids)]
        self.scores[scored] = results.scores
        self.known[scored] = ~is_failure(results.statuses)
        for individual, name, value in results.measurements:
            slot = int(slots[ids.searchsorted(individual)])
            self.measurements.setdefault(slot, {})[name] = value

    def _served(self, ids: Ints, slots: Ints) -> Results:
        results = Results.of(ids, self.scores[slots])
        results.statuses[has_score(results.statuses)] = int(Status.CACHED)  # invalid stays so
        if self.measurements:
            for individual, slot in zip(ids.tolist(), slots.tolist(), strict=True):
                named = self.measurements.get(slot, {}).items()
                results.measurements += [(individual, name, value) for name, value in named]
        return results


@kernel
def _look_up(wanted: Array, keys: Array, index: Array, count: int) -> tuple[Ints, Flags, int]:
    """Each key's slot, and whether it was added just now."""
    slots, new = np.empty(len(wanted), np.int64), np.empty(len(wanted), np.bool_)
    last = np.uint64(len(index) - 1)
    for k in range(len(wanted)):
        place = wanted[k] & last
        while index[place] >= 0 and keys[index[place]] != wanted[k]:
            place = (place + np.uint64(1)) & last
        new[k] = index[place] < 0
        if new[k]:
            index[place], keys[count] = count, wanted[k]
            count += 1
        slots[k] = index[place]
    return slots, new, count
