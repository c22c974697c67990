"""What each operator did for a run."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from evodb.arrays import NO_FLOATS, NO_INTS, Floats, Ints
from evodb.audit import pedigree
from evodb.audit.answers import Rows
from evodb.store import summaries
from evodb.store.columns import in_order
from evodb.store.history import read
from evodb.store.reader import Reader
from evodb.store.scores import ROUNDING, scorings, without_retried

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
            found = scorings(reader, low, high)
            ids, when, _, fitness, violation = without_retried(reader, found).values()
            loss = fitness * signs[np.searchsorted(starts, when, "right") - 1]
            parts.append(
                (ids * self.span + when, np.where(np.isnan(loss), np.inf, violation), loss)
            )
        self.keys, self.violations, self.losses = map(np.concatenate, zip(*parts, strict=True))

    def outcomes(self, ids: Ints, generations: Ints, parents: Ints) -> Ints:
        """Whether each child was born better (1) or worse (-1) than its first parent then was."""
        child = self.keys.searchsorted(ids * self.span + generations).clip(max=len(self.keys) - 1)
        is_scored = self.keys[child] // self.span == ids  # or else it is still pending
        parent = self.keys.searchsorted(parents * self.span + generations) - 1
        feasibility = _compared(self.violations[child], self.violations[parent])
        gain = _compared(self.losses[child], self.losses[parent])
        gain[np.isclose(self.losses[child], self.losses[parent], rtol=ROUNDING, atol=0)] = 0
        return np.where(is_scored & (parents > 0), np.where(feasibility, feasibility, gain), 0)


def _compared(child: Floats, parent: Floats) -> Ints:
    """1 where the child's is lower, -1 where it is higher, and 0 where it is neither."""
    return np.select([child < parent, child > parent], [1, -1])


def operator_credit(reader: Reader) -> Rows[Credit]:
    return credit_by_period(reader, np.array([reader.record.generation]))[0]


def credit_by_period(reader: Reader, ends: Ints) -> tuple[Rows[Credit], Floats]:
    """Also a row of credit for each operator, over periods that end with these generations."""
    last = reader.record.individuals
    in_ancestry, was_best = np.zeros((2, last + 1), bool)
    if best := reader.record.best_id:
        ancestry = pedigree.ancestry(reader, best)[: last + 1]
        in_ancestry[: len(ancestry)] = ancestry
        was_best[summaries.champion_ids(reader)] = True
    names = list(dict.fromkeys(step.operator for step in reader.steps.values()))
    operator_of_step = np.array(
        [0, *(names.index(step.operator) for step in reader.steps.values())]
    )
    merits = _Merits(reader)
    totals: dict[str, Floats] = defaultdict(lambda: np.zeros(len(names)))
    by_period = np.zeros((len(names), len(ends)))
    for low, high in pedigree.stretches(reader, 1, last):
        births = in_order(
            read(reader, "births", ("id", "generation", "parent_id"), low, high), "id"
        )
        operations = read(reader, "edits", ("individual_id", "step", "expressed"), low, high)
        child, operator = operations["individual_id"], operator_of_step[operations["step"]]
        expressed = operations["expressed"] > 0
        outcomes = merits.outcomes(births["id"], births["generation"], births["parent_id"])
        outcome = np.where(expressed, outcomes[child - low], 0)
        sharers = np.bincount(child - low, expressed)[child - low].clip(1)
        counted = {
            "applied": None,
            "neutral": outcome == 0,
            "improved": outcome > 0,
            "harmed": outcome < 0,
            "credit": np.where(outcome > 0, 1 / sharers, 0),
            "new_best": expressed & was_best[child],
            "in_ancestry": in_ancestry[child],
        }
        for column, weights in counted.items():
            totals[column] += np.bincount(operator, weights, len(names))
        places = operator * len(ends) + ends.searchsorted(births["generation"])[child - low]
        by_period += np.bincount(places, counted["credit"], by_period.size).reshape(by_period.shape)
    counts = ("applied", "neutral", "improved", "harmed", "new_best", "in_ancestry")
    credits = Rows(
        Credit(
            operator=name,
            credit=float(totals["credit"][place]),
            **{column: int(totals[column][place]) for column in counts},
        )
        for place, name in enumerate(names)
    )
    return credits, by_period
