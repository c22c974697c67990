"""Stored individuals and operations, in the user's own terms."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from evodb.arrays import Array, Ints
from evodb.audit.answers import Rows, as_json
from evodb.events import DRAWN, SEEDED, Effect, Status
from evodb.genomes.base import Genome
from evodb.genomes.mixed import Mixed
from evodb.gep.chromosome import GEP
from evodb.gep.formula import Formula
from evodb.store.reader import Reader


@dataclass(frozen=True)
class Operation:
    """One operator's act on one child. `expressed`: whether it changed the phenotype."""

    individual_id: int
    step: int
    operator: str
    expressed: bool
    partner_id: int | None
    site: str


@dataclass(eq=False)
class Individual:
    """`fitness` is the latest score: a list under several objectives, None if there is none."""

    id: int
    generation: int
    origin: str  # "drawn", "seeded" or "bred"
    parents: list[int]  # the one that it was copied from comes first
    _row: Array = field(repr=False)
    _encoding: Genome = field(repr=False)
    operations: list[Operation] = field(default_factory=list, repr=False)
    fitness: Any = None
    status: str = "unscored"
    violation: float = 0.0
    measurements: dict[str, float] = field(default_factory=dict, repr=False)
    weights: list[float] = field(default_factory=list, repr=False)
    message: str | None = field(default=None, repr=False)
    scored_in: int = field(default=-1, repr=False)  # the generation of its latest score

    @property
    def genome(self) -> Any:
        """A NumPy vector; for a mixed genome a dict, and for GEP a list of symbols."""
        if isinstance(self._encoding, GEP | Mixed):
            return self.phenotype if isinstance(self._encoding, Mixed) else self.listed
        return self._row.astype(np.result_type(self._row.dtype, np.int64))

    @property
    def listed(self) -> Any:
        """The genome as a flat list."""
        return self._encoding.listed(self._row)

    @property
    def phenotype(self) -> Any:
        """What the fitness function was given; for GEP, the formula just as it was scored."""
        if isinstance(gep := self._encoding, GEP):
            return Formula(gep.expression(self._row, self.weights), gep.terminals)
        return self._encoding.decode(self._row[None])[0]

    @cached_property
    def formula(self) -> Formula | None:
        """The simplified formula of a GEP individual."""
        return self.phenotype.simplified if isinstance(self._encoding, GEP) else None

    @property
    def first_objective(self) -> float | None:
        return self.fitness[0] if isinstance(self.fitness, list) else self.fitness  # type: ignore[no-any-return]

    @cached_property
    def identity(self) -> Hashable:
        """Equal for the same phenotype. Genes that have no weight, and under a commutative
        linker the order of genes, make no difference."""
        if not isinstance(gep := self._encoding, GEP):
            return self._row.tobytes()
        trees = gep.trees(self._row)
        if len(self.weights) == len(trees) + 1:
            trees = [tree for tree, weight in zip(trees, self.weights[1:], strict=True) if weight]
        return frozenset(Counter(trees).items()) if gep.commutes else tuple(trees)

    def operators(self, expressed: bool = True) -> list[str]:
        """Those that changed what is expressed at its birth, or else those that did not."""
        return [each.operator for each in self.operations if each.expressed == expressed]

    def repeats(self, parent: "Individual") -> bool:
        """Whether it has a parent's phenotype. Weights alone may differ among equal genes."""
        copied = parent.id == self.parents[0] and not self.operators()
        return copied or self.identity == parent.identity

    def as_json(self) -> dict[str, Any]:
        document = {"id": self.id, "generation": self.generation, "parents": self.parents}
        document |= {"fitness": self.fitness, "genome": self.listed, "formula": self.formula}
        document |= {"origin": self.origin, "status": self.status, "violation": self.violation}
        if not isinstance(self._encoding, GEP):
            described = self._encoding.described(self._row)
            document |= {"phenotype": described} if described != document["genome"] else {}
        optional = {
            "measurements": self.measurements,
            "weights": self.weights,
            "message": self.message,
        }
        document |= {name: value for name, value in optional.items() if value}
        return dict(as_json(document | {"operations": self.operations}))


def _site(effect: Effect, start: int, stop: int, target: int) -> str:
    span = f"{start}-{stop - 1}" if stop - start > 1 else str(start)
    return (
        span
        if effect in (Effect.REVERSE, Effect.EXCHANGE)
        else f"{span} to {target}" * (effect < Effect.MASK)
    )


def operation(reader: Reader, row: Sequence[Any]) -> Operation:
    """From the columns OPERATION."""
    individual, partner, start, stop, target, _, expressed, number = row[:8]
    step = reader.steps[number]
    site = _site(step.effect, start, stop, target)
    return Operation(individual, number, step.operator, bool(expressed), partner or None, site)


OPERATION = "individual_id, partner_id, start, stop, target, boundary, expressed, step"


def load(
    reader: Reader, ids: Sequence[int] | Ints, generation: int | None = None
) -> Rows[Individual]:
    """Individuals in the order given, with their scores as of a generation or of now."""
    ids = [int(each) for each in ids]
    rows, found = dict(zip(ids, reader.genomes(ids), strict=True)), {}

    def select(
        columns: str, table: str, key: str = "individual_id", order: str = ""
    ) -> Iterable[Any]:
        where = f"run_id = ? and {key} in ({{}})"
        sql = f"select {columns} from {table} where {where} order by {key}{order}"
        return reader.rows_of(sql, list(rows))

    for id, born, parent, second in select(
        "id, generation, parent_id, second_parent_id", "births", "id"
    ):
        origin = {DRAWN: "drawn", SEEDED: "seeded"}.get(parent, "bred")
        parents = [each for each in (parent, second) if each > 0]
        found[id] = Individual(id, born, origin, parents, rows[id], reader.genome)
    for id, parent in select("child_id, parent_id", "further_parents", "child_id", ", parent_id"):
        found[id].parents.append(parent)
    for row in select(OPERATION, "edits", order=", step"):
        found[row[0]].operations.append(operation(reader, row))
    latest: dict[int, tuple[int, int]] = defaultdict(lambda: (-1, 0))
    columns = "individual_id, generation, attempt, status, fitness, violation, weights"
    for id, scored, attempt, status, *score in select(
        columns, "attempts", order=", generation, attempt"
    ):
        if generation is None or scored <= generation:
            each, latest[id] = found[id], (scored, attempt)
            each.status, each.scored_in = Status(status).name.lower(), scored
            each.fitness, each.violation, weights = score
            each.weights = [] if each.fitness is None else np.frombuffer(weights, "<f8").tolist()
    for id, scored, value in select(
        "individual_id, generation, value", "further_objectives", order=", objective"
    ):
        if scored == latest[id][0]:
            fitness = found[id].fitness
            found[id].fitness = [*fitness, value] if isinstance(fitness, list) else [fitness, value]
    for id, scored, name, value in select("individual_id, generation, name, value", "measurements"):
        if scored == latest[id][0]:
            found[id].measurements[name] = value
    for id, scored, attempt, message in select(
        "individual_id, generation, attempt, message", "messages"
    ):
        if (scored, attempt) == latest[id]:
            found[id].message = message
    return Rows(found[each] for each in ids)
