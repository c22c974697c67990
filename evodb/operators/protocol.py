"""The base class of users' own operators."""

from collections.abc import Callable
from typing import Any


class Operator:
    """Subclass this with two methods, each over a matrix that has a row for each chosen copy.

    `draw(rng, genomes)` makes every random choice, and every choice that looks at the values.
    `apply(genomes, drawn)` returns the new matrix and does nothing else. It is also called with
    labels in place of genomes, which is how evodb learns where each locus came from.

    With `parents = 2` they are `draw(rng, first, second)` and `apply(first, second, drawn)`,
    which returns both new matrices.
    """

    rate: float = 0.1
    parents: int = 1
    draw: Callable[..., Any]
    apply: Callable[..., Any]
