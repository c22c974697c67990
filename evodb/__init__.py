"""Genetic algorithms and gene expression programming, with every event recorded in SQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evodb.api import Candidate, ask, evolve, fit, fork, resume, tell
    from evodb.audit.individuals import Individual
    from evodb.engine.progress import Progress
    from evodb.errors import EvodbError, RunStopped
    from evodb.genomes.mixed import Choice, Integer, Mixed, Real
    from evodb.genomes.vectors import Bits, Integers, Permutation, Reals
    from evodb.gep.chromosome import GEP
    from evodb.gep.formula import Formula
    from evodb.gep.primitives import Primitive
    from evodb.operators.protocol import Operator
    from evodb.problems.table.metrics import Metric
    from evodb.run import Run, Store, open
    from evodb.store.reader import DamageError

__all__ = [
    "GEP",
    "Bits",
    "Candidate",
    "Choice",
    "DamageError",
    "EvodbError",
    "Formula",
    "Individual",
    "Integer",
    "Integers",
    "Metric",
    "Mixed",
    "Operator",
    "Permutation",
    "Primitive",
    "Progress",
    "Real",
    "Reals",
    "Run",
    "RunStopped",
    "Store",
    "ask",
    "evolve",
    "fit",
    "fork",
    "open",
    "resume",
    "tell",
]

# Cheapest first: a name is looked for in each, so `--help` and reading never load Numba.
_HOMES = (
    "errors",
    "operators.protocol",
    "genomes.vectors",
    "genomes.mixed",
    "gep.chromosome",
    "problems.table.metrics",
    "store.reader",
    "run",
    "engine.progress",
    "api",
)


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if found := getattr(import_module(f"evodb.{home}"), name, None):
            return found
    if name == "sklearn":
        return import_module("evodb.sklearn")
    raise AttributeError(f"module 'evodb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
