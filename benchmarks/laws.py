"""Laws at real magnitudes: the equations of SRSD-Feynman (Matsubara and others, 2024).

A law is accurate if 95% of fresh rows are within 1e-4 of the truth, relatively, or else within the
noise. It is also short with at most 1.5 times the law's SymPy nodes, plus 4.
"""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sympy

import evodb
from evodb.arrays import Floats

from .harness import on_own_cores, scratch, table

ROWS, SECONDS, SEED = 500, 5, 1


@dataclass(frozen=True)
class Law:
    number: int
    name: str
    formula: str
    inputs: str

    def rows(self, rng: np.random.Generator, dummies: int) -> tuple[Floats, Floats]:
        columns = [_column(rng, *each.split()) for each in self.inputs.split(";")]
        function = sympy.lambdify(sympy.symbols(f"x:{len(columns)}"), self.formula)
        with np.errstate(all="ignore"):
            target = function(*columns)
        for _ in range(dummies):
            low = 10.0 ** rng.integers(-20, 20)
            columns.append(_column(rng, "log", low, 100 * low, rng.choice(["both", "positive"])))
        kept = ((abs(target) >= 1e-100) & (abs(target) <= 1e100)).nonzero()[0][: 2 * ROWS]
        return np.column_stack(columns)[kept], target[kept]


@dataclass(frozen=True)
class Condition:
    noise: float = 0.0
    is_additive: bool = False  # and then a share of the target's median size
    dummies: int = 0


CONDITIONS = {
    "exact data": Condition(),
    "1% noise": Condition(0.01),
    "10% noise": Condition(0.1),
    "additive noise": Condition(0.01, is_additive=True),
    "1% noise, and 3 dummy columns": Condition(0.01, dummies=3),
}


def _column(rng: np.random.Generator, kind: str, low: Any, high: Any, sign: str) -> Floats:
    count, low, high = 100 * ROWS, float(low), float(high)
    if kind == "log":
        sizes = np.exp(rng.uniform(np.log(low), np.log(high), count))
    else:
        sizes = rng.uniform(low, high, count)
    signs = {"both": rng.choice([-1, 1], count), "negative": -1}.get(sign, 1)
    return np.asarray((np.floor(sizes) if kind == "integer" else sizes) * signs)


def _nodes(expression: Any) -> int:
    return sum(1 for _ in sympy.preorder_traversal(expression))


def read(data: Path) -> list[Law]:
    with (data / "srsd.csv").open() as file:
        rows = enumerate(csv.DictReader(file))
        return [Law(number, it["equation"], it["formula"], it["inputs"]) for number, it in rows]


def _verdicts(law: Law, condition: Condition) -> tuple[bool, bool]:
    """Whether the formula that is found is accurate, and whether it is also short."""
    rng = np.random.default_rng([law.number, SEED])
    inputs, truth = law.rows(rng, condition.dummies)
    scale = np.full(len(truth), np.median(abs(truth))) if condition.is_additive else abs(truth)
    target = truth + condition.noise * scale * rng.standard_normal(len(truth))
    with scratch() as db:
        run = evodb.fit(inputs[:ROWS], target[:ROWS], db=db, max_seconds=SECONDS, seed=SEED)
        formula, predictions = run.best.formula.sympy(), run.predict(inputs[ROWS:])
    errors = abs(predictions - truth[ROWS:]) / np.maximum(scale, abs(truth))[ROWS:]
    accurate = np.mean(errors <= (condition.noise or 1e-4)) >= 0.95
    short = accurate and _nodes(formula) <= 1.5 * _nodes(sympy.sympify(law.formula)) + 4
    return accurate, short


def _counts(laws: list[Law], condition: Condition) -> Any:
    return np.array(on_own_cores(_verdicts, [(law, condition) for law in laws]))


def _pair(found: Any) -> str:
    return "{}, {}".format(*found.sum(axis=0))


def srsd(data: Path) -> None:
    """The defaults were chosen on the first equation, the third, and so on."""

    def row(name: str) -> tuple[str, ...]:
        found = _counts(read(data), CONDITIONS[name])
        return name, _pair(found), _pair(found[::2]), _pair(found[1::2])

    names = ("accurate, and also short", "of 120", "of the 60 tuned on", "of the other 60")
    table("Laws at real magnitudes", names, map(row, list(CONDITIONS)[:2]))


def harder(data: Path) -> None:
    rows = (
        (name, _pair(_counts(read(data)[1::2], it))) for name, it in list(CONDITIONS.items())[2:]
    )
    table("Laws under harder conditions", ("accurate, and also short", "of the other 60"), rows)
