"""Some rows of the table of trials, filtered and sorted, without holding all of it."""

import operator
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from evodb.arrays import Array, Flags
from evodb.audit.trials import TrialColumns, Trials
from evodb.errors import EvodbError, require, unknown

_RELATIONS = {"<=": operator.le, ">=": operator.ge, "!=": operator.ne, "==": operator.eq}
_RELATIONS |= {"<": operator.lt, ">": operator.gt, "=": operator.eq}
_EQUALITIES = ("=", "==", "!=")
_RELATION = re.compile("|".join(_RELATIONS))
_CLAUSE = re.compile(r'(?:"[^"]*"|[^,])+')


def _numbers(column: Array) -> Array:
    if column.dtype != object:
        return column.astype(float)
    return np.array([it if isinstance(it, int | float) else np.nan for it in column], float)


def _is_text(column: Array) -> Flags:
    return np.array([isinstance(it, str) for it in column], bool)


def _holds_as_text(column: Array, relation: str, value: str) -> Flags:
    texts = np.array([str(it).casefold() for it in column.tolist()], object)
    return np.asarray(_RELATIONS[relation](texts, value.casefold()), bool)


class Selection:
    """`where` is conditions such as `fitness < 0.1, kernel = rbf`, which must all hold."""

    def __init__(self, trials: Trials, where: str) -> None:
        self.trials, self.conditions = trials, []
        for text in filter(str.strip, _CLAUSE.findall(where)):
            # A column's own name may hold a sign, so each sign in turn is tried.
            splits = [
                (text[: it.start()].strip(), it[0], text[it.end() :].strip().strip("'\""))
                for it in _RELATION.finditer(text)
            ]
            if not splits:
                raise EvodbError(f"a condition is such as fitness < 0.1, unlike {text.strip()!r}")
            name, relation, value = next((it for it in splits if it[0] in trials.names), splits[0])
            self.conditions.append((self._known(name), relation, value))

    def _known(self, name: str) -> str:
        if name not in self.trials.names:
            raise unknown("column", name, self.trials.names)
        return name

    def _holds(self, column: Array, relation: str, value: str) -> Flags:
        try:
            numbers, wanted = _numbers(column), float(value)
        except ValueError:
            require(relation in _EQUALITIES, f"{relation} takes a number, not {value!r}")
            return _holds_as_text(column, relation, value)
        holds = np.asarray(_RELATIONS[relation](numbers, wanted))
        if column.dtype == object and relation in _EQUALITIES:  # an option may be the text "1"
            is_text = _is_text(column)
            holds[is_text] = _holds_as_text(column[is_text], relation, value)
        return holds

    def stretches(self) -> Iterator[TrialColumns]:
        for columns in self.trials.stretches():
            for name, relation, value in self.conditions:
                kept = self._holds(columns[name], relation, value)
                columns = {key: column[kept] for key, column in columns.items()}
            yield columns

    def first(self, count: int, by: str, descending: bool) -> tuple[list[int], int]:
        """The ids of so many in the order of a column, and how many there are in all.

        Those that have no value come last. By fitness, the infeasible follow the feasible, and
        scores from before a fork changed the fitness follow all others.
        """
        by, total = self._known(by), 0
        kept: list[tuple[Any, ...]] = []
        for columns in self.stretches():
            total += len(columns["id"])
            numbers, texts = _numbers(columns[by]), np.full(len(columns["id"]), "", object)
            if columns[by].dtype == object:
                is_text = _is_text(columns[by])
                texts[is_text], numbers[is_text] = columns[by][is_text], np.inf
            late = np.isnan(numbers) * 2 + (by == "fitness") * (columns["violation"] > 0)
            late += (by == "fitness") * 4 * ~self.trials.are_current(columns["id"])
            # To sort one way only, everything but the value is negated for a falling order.
            sign = -1 if descending else 1
            keys = (sign * late, np.nan_to_num(numbers), texts, sign * columns["id"])
            ranks = np.unique(texts, return_inverse=True)[1] if texts.any() else keys[0]
            order = np.lexsort((keys[3], ranks, keys[1], keys[0]))[::sign][:count]
            kept += zip(*(key[order].tolist() for key in keys), strict=True)
            kept = sorted(kept, reverse=descending)[:count]
        return [abs(each[-1]) for each in kept], total
