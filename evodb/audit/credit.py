"""What each operator did for a run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evodb.arrays import Ints
from evodb.audit import pedigree
from evodb.audit.answers import Rows
from evodb.audit.lineage import champions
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


def _outcomes(reader: Reader) -> Iterator[tuple[int, int, Ints]]:
    """For each stretch of ids, whether each is better (1) or worse (-1) than its first parent.

    Feasibility counts first, then the first objective; each is judged by its first score.
    """
    last = reader.record.individuals
    violation, loss = np.zeros(last + 1, np.float32), np.zeros(last + 1)
    kinds = {"individual_id": int, "generation": int, "violation": float, "fitness": float}
    starts = [regime.generation for regime in reader.regimes]
    signs = np.array([regime.ranking.signs[0] for regime in reader.regimes])
    for low, high in pedigree.stretches(reader, 1, last):
        births = read(
            reader, "births", dict.fromkeys(("id", "generation", "parent_id"), int), low, high
        )
        ids, generations, parents = in_order(births, "id").values()
        scored, when, violations, fitness = read(reader, "attempts", kinds, low, high).values()
        first = (when == generations[scored - low]) & ~np.isnan(fitness)
        violation[ids], violation[scored[first]] = np.inf, violations[first]
        loss[scored[first]] = (
            fitness[first] * signs[np.searchsorted(starts, when[first], "right") - 1]
        )
        feasibility, gain = (
            1 * (merit[ids] < merit[parents]) - (merit[ids] > merit[parents])
            for merit in (violation, loss)
        )
        yield low, high, np.where(feasibility, feasibility, gain) * (parents > 0)


def operator_credit(reader: Reader) -> Rows[Credit]:
    ancestry, records = np.zeros((2, reader.record.individuals + 1), bool)
    if best := reader.record.best_id:
        ancestry[: best + 1], records[champions(reader)] = pedigree.ancestry(reader, best), True
    names = list(dict.fromkeys(step.operator for step in reader.steps.values()))
    operator = np.array([0, *(names.index(step.operator) for step in reader.steps.values())])
    totals = np.zeros((7, len(names)))
    for low, high, outcomes in _outcomes(reader):
        kinds = dict.fromkeys(("individual_id", "step", "expressed"), int)
        child, step, expressed = read(reader, "edits", kinds, low, high).values()
        outcome = outcomes[child - low] * expressed
        sharers = np.bincount(child - low, expressed)[child - low].clip(1)
        counts = (None, outcome == 0, outcome > 0, outcome < 0, (outcome > 0) / sharers)
        counts += (expressed * records[child], ancestry[child])  # type: ignore[assignment]
        totals += [np.bincount(operator[step], weights, len(names)) for weights in counts]
    return Rows(
        Credit(
            name,
            int(applied),
            int(neutral),
            int(improved),
            int(harmed),
            credit,
            int(new),
            int(kept),
        )
        for name, (applied, neutral, improved, harmed, credit, new, kept) in zip(
            names, totals.T.tolist(), strict=True
        )
    )
