"""Individuals that are born but have not arrived: their scores are not yet folded in."""

import numpy as np

from evodb.arrays import NO_INTS, Ints, stretches
from evodb.events import ROW, Brood, Operations, Task
from evodb.state import State
from evodb.store import history
from evodb.store.reader import Reader


def open_task(state: State, rescored: Ints, brood: Brood) -> Task:
    """All who may be scored in a generation: these rows of the members, the pending, and the
    brood."""
    ids, genomes, pending = brood.ids, brood.genomes, state.pending
    if len(rescored):
        elders = state.population[rescored]
        ids, genomes = np.concatenate((elders.ids, ids)), np.concatenate((elders.genomes, genomes))
    if not len(pending):
        return Task(brood.generation, ids, genomes)
    due = np.append(pending.entered, np.full(len(ids), brood.generation))
    ids, genomes = np.concatenate((pending.ids, ids)), np.concatenate((pending.genomes, genomes))
    return Task(brood.generation, ids, genomes, due)[ids.argsort()]


class PendingBroods:
    """Keeps the broods of the pending, so that a strategy can be told how each was made."""

    def __init__(self) -> None:
        self._broods: list[Brood] = []

    @classmethod
    def stored(cls, reader: Reader, state: State) -> PendingBroods:
        found = cls()
        for stretch in stretches(np.unique(state.pending.entered)):
            rounds = reader.rounds(int(stretch[0]), int(stretch[-1]))
            last_draws = {each.generation: each for each in rounds}.values()
            spans = [history.Span(it.generation, it.first_id, it.births) for it in last_draws]
            broods = history.broods(reader, spans)
            history.annotate(reader, broods)
            found._broods += broods
        return found

    def add(self, brood: Brood, state: State) -> None:
        """Take in the brood that is born after `state`, and forget those that had all arrived."""
        needed = set(state.pending.entered.tolist())
        self._broods = [each for each in self._broods if each.generation in needed] + [brood]

    def gathered(self, ids: Ints) -> Brood:
        """These children as if they were one brood. Its operations have only their sites."""
        parts = [(brood, ids[np.isin(ids, brood.ids)] - brood.first_id) for brood in self._broods]
        annotations = {
            name: np.concatenate(
                [
                    brood.annotations.get(name, np.full(len(brood.ids), np.nan))[rows]
                    for brood, rows in parts
                ]
            )
            for name in {name for brood in self._broods for name in brood.annotations}
        }
        return Brood(
            generation=self._broods[-1].generation,
            first_id=0,
            parent_ids=np.concatenate([brood.parent_ids[rows] for brood, rows in parts]),
            genomes=np.concatenate([brood.genomes[rows] for brood, rows in parts]),
            operations=self._operations(ids),
            second_parent_ids=NO_INTS,
            further_parents=NO_INTS,
            annotations=annotations,
        )

    def generations(self, ids: Ints) -> Ints:
        """In which each was born."""
        places = np.searchsorted([brood.first_id for brood in self._broods], ids, "right") - 1
        return np.array([brood.generation for brood in self._broods])[places]

    def founders_among(self, ids: Ints) -> Ints:
        founders = (brood.ids for brood in self._broods if (brood.parent_ids[:1] <= 0).any())
        return np.intersect1d(ids, np.concatenate((NO_INTS, *founders)))

    def _operations(self, ids: Ints) -> list[Operations]:
        by_step: dict[int, list[Operations]] = {}
        for brood in self._broods:
            for each in brood.operations:
                sites = each.sites[np.isin(brood.first_id + each.sites[:, ROW], ids)]
                sites[:, ROW] = ids.searchsorted(brood.first_id + sites[:, ROW])
                part = Operations(each.effect, sites, step=each.step)
                by_step.setdefault(each.step, []).append(part)
        return [Operations.joined(by_step[step]) for step in sorted(by_step)]
