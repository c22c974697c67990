"""How many digits a formula must be printed with, to score as the figure beside it says."""

from collections.abc import Hashable
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from evodb.arrays import Floats
from evodb.errors import EvodbError
from evodb.gep.expression import Call, Constant, Expression, evaluate
from evodb.gep.weights import class_scores
from evodb.store.reader import Reader
from evodb.tables.dataset import Dataset

_ROWS = 2000  # that are looked at, evenly spread
_FEWEST, _EXACT = 3, 17
_HARM = 0.002  # the share by which rounding may raise a squared error
_ROUNDING = 1e-20  # of the target's own square, which even a perfect formula may be off by


class Probe:
    """Some rows of the training table."""

    def __init__(self, table: Dataset) -> None:
        rows = slice(None, None, len(table.target) // _ROWS + 1)
        self.columns, self.target = list(table.inputs[rows].T.copy()), table.target[rows].copy()
        self.has_classes = bool(table.columns.labels)

    def least_digits(self, expression: Expression) -> int:
        if scores := class_scores(expression):
            return max(map(self.least_digits, scores))
        try:
            exact = evaluate(expression, self.columns)
        except EvodbError:  # it calls a primitive whose code was not given
            return _EXACT
        for digits in range(_FEWEST, _EXACT):
            if self._is_as_good(evaluate(_rounded(expression, digits), self.columns), exact):
                return digits
        return _EXACT

    def agree(self, one: Expression, other: Expression) -> bool:
        """Whether two formulas differ only by rounding. Two choices among classes never do."""
        try:
            first, second = (evaluate(each, self.columns) for each in (one, other))
        except EvodbError:
            return False
        floor = 1e-12 * np.median(np.abs(first))
        return not class_scores(one) and bool(np.allclose(first, second, rtol=1e-10, atol=floor))

    def _is_as_good(self, printed: Floats, exact: Floats) -> bool:
        """By the absolute and by the relative error, since a metric may be either."""
        target, largest = self.target, np.abs(self.target).max() or 1.0
        if self.has_classes:
            return bool(np.allclose(printed, exact, rtol=_HARM, atol=_HARM, equal_nan=True))
        with np.errstate(all="ignore"):
            for unit in (largest, np.where(target == 0, np.inf, target)):
                # The change itself is bounded, so that a lucky rounding does not pass.
                change, error = (np.mean(((it - exact) / unit) ** 2) for it in (printed, target))
                worse = np.mean(((printed - target) / unit) ** 2) - error
                if not max(change, worse) <= _HARM * error + _ROUNDING:
                    return False
        return True


def _rounded(node: Expression, digits: int) -> Expression:
    if isinstance(node, Call):
        return Call(node.primitive, tuple(_rounded(each, digits) for each in node.arguments))
    return Constant(float(f"{node.value:.{digits}g}")) if isinstance(node, Constant) else node


def _identity(reader: Reader, first: int) -> Hashable:
    record = reader.record
    return reader.database.location, record.id, record.created, str(record.fingerprint), first


# Each new reader of a live run would otherwise read its whole table again.
@cached(LRUCache(8), _identity, Lock())
def _probe(reader: Reader, first: int) -> Probe | None:
    table = reader.dataset("train", first)
    return Probe(table) if table else None


def probe_of(reader: Reader, generation: int) -> Probe | None:
    """Of the table that a generation was scored on, if there was one."""
    if generation < 0 or not reader.all_rules[-1].recipe:
        return None
    return _probe(reader, reader.scored_from(generation))
