"""From rows back to scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evodb.arrays import Array, Flags, Floats, Ints, first_true
from evodb.errors import DamageError
from evodb.events import FITNESS, POLE, SIZE, VIOLATION, has_score, is_failure
from evodb.store import lookups
from evodb.store.columns import in_order
from evodb.store.history import damage, read
from evodb.store.reader import Reader
from evodb.store.schema import attempts
from evodb.store.weights import unpacked_weights

_COLUMNS = [column.name for column in attempts.c if column.name != "run_id"]
_SCORES = {VIOLATION: "violation", SIZE: "size", POLE: "pole", FITNESS: "fitness"}
_OBJECTIVE = ("individual_id", "generation", "objective", "value")


@dataclass(slots=True)
class LatestAttempts:
    """The last attempt at each of some individuals in one generation."""

    ids: Ints
    numbers: Ints
    statuses: Ints
    scores: Floats

    def __getitem__(self, rows: Array | slice) -> LatestAttempts:
        return LatestAttempts(
            self.ids[rows], self.numbers[rows], self.statuses[rows], self.scores[rows]
        )

    def __add__(self, other: LatestAttempts) -> LatestAttempts:
        pairs = ((getattr(self, name), getattr(other, name)) for name in self.__slots__)
        return LatestAttempts(*map(np.concatenate, pairs))


class StoredAttempts:
    """Every attempt at individuals `low` to `high`, as `columns`."""

    def __init__(self, reader: Reader, low: int, high: int) -> None:
        self.reader, self.low, self.high = reader, low, high
        found = read(reader, "attempts", _COLUMNS, low, high)
        self.columns: dict[str, Any] = in_order(found, "generation", "individual_id", "attempt")

    def latest(self) -> dict[int, LatestAttempts]:
        """By generation."""
        reader, last, generations = self.reader, self._last(), self.columns["generation"]
        ends = [rules.generation for rules in reader.all_rules[1:]] + [np.inf]
        by_generation = {}
        for rules, end in zip(reader.all_rules, ends, strict=True):
            rows = (last & (generations >= rules.generation) & (generations < end)).nonzero()[0]
            if not len(rows):
                continue
            found = LatestAttempts(
                ids=self.columns["individual_id"][rows],
                numbers=self.columns["attempt"][rows],
                statuses=self.columns["status"][rows],
                scores=self._scores(rows, len(rules.ranking.signs)),
            )
            numbers, cuts = np.unique(generations[rows], return_index=True)
            stops = [*cuts[1:], len(rows)]
            for number, start, stop in zip(numbers.tolist(), cuts, stops, strict=True):
                by_generation[number] = found[start:stop]
        return by_generation

    def _last(self) -> Flags:
        """Which rows are an individual's last attempt in a generation."""
        ids, generations = self.columns["individual_id"], self.columns["generation"]
        numbers = self.columns["attempt"]
        last = np.ones(len(ids), bool)
        last[:-1] = (ids[1:] != ids[:-1]) | (generations[1:] != generations[:-1])
        wrong = numbers != np.where(np.roll(last, 1), 1, np.roll(numbers, 1) + 1)
        wrong |= generations < 0
        wrong[~last] |= ~is_failure(self.columns["status"][~last])  # only a failure is retried
        if (row := first_true(wrong)) is not None:
            problem = "one of its attempts is missing, or was added"
            raise DamageError(int(generations[row]), int(ids[row]), problem)
        return last

    def _scores(self, rows: Ints, objectives: int) -> Floats:
        try:
            weights = unpacked_weights(self.columns["weights"].take(rows))
        except ValueError:
            first = self.columns["individual_id"][rows[0]]
            problem = "weights have the wrong length, here or soon after"
            raise damage(self.reader, first, problem) from None
        scores = np.full((len(rows), FITNESS + objectives + weights.shape[1]), np.nan)
        for column, name in _SCORES.items():
            scores[:, column] = self.columns[name][rows]
        scores[:, FITNESS + objectives :] = weights
        if objectives > 1:
            scored = has_score(self.columns["status"][rows])
            values = self._further_objectives(self.columns["generation"][rows])
            if len(values) != scored.sum() * (objectives - 1):
                problem = "an objective's value is missing, here or soon after"
                raise damage(self.reader, self.low, problem)
            scores[scored, FITNESS + 1 : FITNESS + objectives] = values.reshape(-1, objectives - 1)
        return scores

    def _further_objectives(self, generations: Ints) -> Floats:
        found = read(self.reader, "further_objectives", _OBJECTIVE, self.low, self.high)
        found = in_order(found, "generation", "individual_id", "objective")
        during = (found["generation"] >= generations[0]) & (found["generation"] <= generations[-1])
        return np.asarray(found["value"][during])


def scores_as_of(reader: Reader, ids: list[int], generation: int) -> Floats:
    """The scores that these individuals had in a generation, without fitted weights."""
    objectives = len(reader.rules(generation).ranking.signs)
    scores = {individual: np.zeros(FITNESS + objectives) for individual in ids}
    for row in lookups.attempt_rows(reader, list(scores)):
        if row.generation <= generation and row.fitness is not None:
            for column, name in _SCORES.items():
                scores[row.individual_id][column] = getattr(row, name)
    for row in lookups.further_objective_rows(reader, list(scores)):
        if row.generation <= generation and row.objective < objectives:
            scores[row.individual_id][FITNESS + row.objective] = row.value
    return np.array([scores[individual] for individual in ids])
