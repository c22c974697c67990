"""What each operator did for a run."""

from dataclasses import dataclass

import numpy as np

from evodb.arrays import NO_FLOATS, NO_INTS, Ints
from evodb.audit import pedigree
from evodb.audit.answers import Rows
from evodb.audit.lineage import champions
from evodb.audit.scores import ROUNDING, scorings
from evodb.store.history import in_order, read
from evodb.store.reader import Reader

RULE = (
    "An operation is neutral if it changed nothing that is expressed, or the child scored as its "
    "first parent did. Otherwise it counts as improved or harmed by how the child compares with "
    "that parent, in full for each operation that was expressed. Credit splits each improved "
    "child evenly among those operations."
)


@dataclass(frozen=True)
class Credit:
    """Counts of one operator's operations; see RULE. `new_best` counts those that were expressed
    in a child that became the best of the run, and `in_ancestry` those on the elite and its
    ancestors."""

    operator: str
    applied: int
    neutral: int
    improved: int
    harmed: int
    credit: float
    new_best: int
    in_ancestry: int


class _Merits:
    """Every score of a run, as a violation and a loss in the first objective."""

    def __init__(self, reader: Reader) -> None:
        self.span = reader.record.generation + 1
        starts = [rules.generation for rules in reader.all_rules]
        signs = np.array([rules.ranking.signs[0] for rules in reader.all_rules])
        parts = [(NO_INTS, NO_FLOATS, NO_FLOATS)]
        for low, high in pedigree.stretches(reader, 1, reader.record.individuals):
            ids, when, _, fitness, violation = scorings(reader, low, high).values()
            loss = fitness * signs[np.searchsorted(starts, when, "right") - 1]
            parts.append(
                (ids * self.span + when, np.where(np.isnan(loss), np.inf, violation), loss)
            )
        self.keys, self.violations, self.losses = map(np.concatenate, zip(*parts, strict=True))

    def outcomes(self, ids: Ints, generations: Ints, parents: Ints) -> Ints:
        """Whether each child was born better (1) or worse (-1) than its first parent then was."""
        child = self.keys.searchsorted(ids * self.span + generations)
        parent = self.keys.searchsorted(parents * self.span + generations) - 1
        feasibility, gain = (
            1 * (merit[child] < merit[parent]) - (merit[child] > merit[parent])
            for merit in (self.violations, self.losses)
        )
        gain *= ~np.isclose(self.losses[child], self.losses[parent], rtol=ROUNDING, atol=0)
        return np.asarray(np.where(feasibility, feasibility, gain) * (parents > 0))


def operator_credit(reader: Reader) -> Rows[Credit]:
    ancestry, records = np.zeros((2, reader.record.individuals + 1), bool)
    if best := reader.record.best_id:
        ancestry[: best + 1], records[champions(reader)] = pedigree.ancestry(reader, best), True
    names = list(dict.fromkeys(step.operator for step in reader.steps.values()))
    operator = np.array([0, *(names.index(step.operator) for step in reader.steps.values())])
    merits, totals = _Merits(reader), np.zeros((7, len(names)))
    for low, high in pedigree.stretches(reader, 1, reader.record.individuals):
        kinds = dict.fromkeys(("id", "generation", "parent_id"), int)
        births = in_order(read(reader, "births", kinds, low, high), "id")
        kinds = dict.fromkeys(("individual_id", "step", "expressed"), int)
        child, step, expressed = read(reader, "edits", kinds, low, high).values()
        outcome = merits.outcomes(*births.values())[child - low] * expressed
        sharers = np.bincount(child - low, expressed)[child - low].clip(1)
        counts = [None, outcome == 0, outcome > 0, outcome < 0, (outcome > 0) / sharers]
        counts += [expressed * records[child], ancestry[child]]
        totals += [np.bincount(operator[step], weights, len(names)) for weights in counts]
    return Rows(
        Credit(name, int(applied), int(neutral), int(better), int(worse), part, int(new), int(kept))
        for name, (applied, neutral, better, worse, part, new, kept) in zip(
            names, totals.T.tolist(), strict=True
        )
    )
