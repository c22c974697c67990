"""The base class of users' own operators."""

from collections.abc import Callable
from typing import Any


class Operator:
    """Subclass this with two methods, each over a matrix that has a row for each chosen copy.

    `draw(rng, genomes)` makes every random choice, and every choice that looks at the values.
    `apply(genomes, drawn)` returns the new matrix and does nothing else. It is also called with
    labels in place of genomes, which is how evodb learns where each locus came from.

    With `parents = 2` they are `draw(rng, first, second)` and `apply(first, second, drawn)`,
    which returns both new matrices. If it computes its values from both, as an average does,
    set `blends = True`: labels cannot show that the partner is a parent then.
    """

    rate: float = 0.1
    parents: int = 1
    blends: bool = False
    draw: Callable[..., Any]
    apply: Callable[..., Any]

    def __init__(self, rate: float | None = None) -> None:
        if rate is not None:
            self.rate = rate
