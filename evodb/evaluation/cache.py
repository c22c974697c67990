"""A bounded cache of scores by phenotype, in front of any executor."""

import numpy as np

from evodb.arrays import Array, Flags, Ints
from evodb.evaluation.executors import Executor, Report
from evodb.events import Detail, Results, Status, Task, has_score, is_failure
from evodb.genomes.base import Genome
from evodb.jit import kernel

_ENTRIES = 1 << 16


class Cached(Executor):
    """Scores each phenotype once. A full cache starts afresh; failures are not kept."""

    def __init__(self, executor: Executor, genome: Genome, width: int, population: int) -> None:
        self.executor, self.genome = executor, genome
        self.width, self.count = width, 0
        self._allot(max(_ENTRIES, 1 << (4 * population).bit_length()))
        self._unreported: dict[int, int] = {}  # where tasks overlap: by id, a slot or else -1

    @property
    def workers(self) -> int:
        return self.executor.workers

    @property
    def capacity(self) -> int:
        return self.executor.capacity

    def wind_down(self) -> None:
        self.executor.wind_down()

    def close(self) -> None:
        self.executor.close()

    def score(self, task: Task, report: Report, leave: int = 0) -> None:
        if self.count + len(task) > len(self.keys):
            self._empty(room=len(task))
        keys = self.genome.fingerprints(task.genomes)
        slots, new, self.count = _look_up(keys, self.keys, self.index, self.count)
        if overlapping := bool(leave or self._unreported):
            self._unreported |= zip(task.ids.tolist(), slots.tolist(), strict=True)

        def keep(results: Results) -> None:
            if overlapping:
                found = np.array([self._unreported.pop(each, -1) for each in results.ids.tolist()])
                self._keep(results[found >= 0], found[found >= 0])
            else:
                self._keep(results, slots[task.ids.searchsorted(results.ids)])
            report(results)

        if overlapping or new.any():
            self.executor.score(task[new], keep, leave)
        hits = ~new & self.known[slots]
        if hits.any():
            (keep if overlapping else report)(self._served(task.ids[hits], slots[hits]))
        if (twins_without_a_score := ~(new | hits)).any():
            self.executor.score(task[twins_without_a_score], keep, leave)

    def _allot(self, entries: int) -> None:
        self.keys = np.zeros(entries, np.uint64)
        self.index = np.full(2 * entries, -1, np.int32)
        self.known = np.zeros(entries, bool)
        self.scores = np.empty((entries, self.width))
        self.measurements: dict[int, dict[str, float]] = {}
        self.details: dict[int, list[Detail]] = {}
        self.count = 0

    def _empty(self, room: int) -> None:
        self._allot(max(len(self.keys), 1 << room.bit_length()))
        self._unreported = dict.fromkeys(self._unreported, -1)

    def _keep(self, results: Results, slots: Ints) -> None:
        self.scores[slots] = results.scores
        self.known[slots] = ~is_failure(results.statuses)
        if results.measurements or results.details:
            slot_of = dict(zip(results.ids.tolist(), slots.tolist(), strict=True))
            for individual, name, value in results.measurements:
                self.measurements.setdefault(slot_of[individual], {})[name] = value
            self.details |= {slot: [] for slot in slot_of.values()}
            for each in results.details:
                self.details[slot_of[each.individual_id]].append(each)

    def recall(self, genomes: Array, results: Results) -> None:
        """Take in what is known of these genomes, if there is room."""
        if self.count + len(genomes) <= len(self.keys):
            keys = self.genome.fingerprints(genomes)
            slots, _, self.count = _look_up(keys, self.keys, self.index, self.count)
            self._keep(results, slots)

    def _served(self, ids: Ints, slots: Ints) -> Results:
        results = Results.of(ids, self.scores[slots])
        results.statuses[has_score(results.statuses)] = int(Status.CACHED)  # invalid stays so
        if self.measurements or self.details:
            for individual, slot in zip(ids.tolist(), slots.tolist(), strict=True):
                named = self.measurements.get(slot, {}).items()
                results.measurements += [(individual, name, value) for name, value in named]
                details = self.details.get(slot, ())
                results.details += [each._replace(individual_id=individual) for each in details]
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
