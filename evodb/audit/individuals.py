"""Stored individuals and operations, in the user's own terms."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from evodb.arrays import Array, Flags, Ints
from evodb.audit.answers import Rows, as_json
from evodb.audit.digits import Probe, probe_of
from evodb.events import ISLAND, DetailKind, Effect, Founding, Status
from evodb.genomes.base import Genome
from evodb.gep.formula import Formula
from evodb.store import lookups
from evodb.store.reader import Reader
from evodb.store.weights import listed_weights
from evodb.text import brief


@dataclass(frozen=True)
class Operation:
    """What one operator did to one child. `expressed`: whether it changed the phenotype."""

    individual_id: int
    step: int
    operator: str
    expressed: bool
    partner_id: int | None
    site: str


def first_of(fitness: float | list[float] | None) -> float | None:
    """The first objective of a fitness that may have several."""
    return fitness[0] if isinstance(fitness, list) else fitness


def founding_writer(origin: str) -> str:
    """Who is said to have written the values of a founder of this origin."""
    return "founder" if origin == "drawn" else origin


@dataclass(eq=False, repr=False)
class Individual:
    """`fitness` is the latest score: a list under several objectives, None if there is none."""

    id: int
    generation: int
    origin: str  # "drawn", "seeded", "imported" or "bred"
    parents: list[int]  # the one that it was copied from comes first
    _row: Array
    _encoding: Genome
    operations: list[Operation] = field(default_factory=list)
    fitness: Any = None
    status: str = "unscored"
    violation: float = 0.0
    measurements: dict[str, float | str] = field(default_factory=dict)
    constraints: dict[str, float] = field(default_factory=dict)  # met at or below 0
    equalities: dict[str, float] = field(default_factory=dict)  # met near 0
    objectives: dict[str, float] = field(default_factory=dict)  # if they have names
    weights: list[float] = field(default_factory=list)
    message: str | None = None
    scored_in: int = -1  # the generation of its latest score
    pole: bool = False  # whether its formula may run wild between rows
    annotations: dict[str, float] = field(default_factory=dict)  # by its strategy
    island: int | None = None  # where it was born
    _fit_failed: bool = False  # whether it was to get weights, and has no score
    _probe: Probe | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no rows of the table."""
        return vars(self) | ({"formula": self.formula, "_probe": None} if self._probe else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An estimator that 0.1.0 pickled holds individuals without these.
        newer = ("annotations", "constraints", "equalities", "objectives")
        vars(self).update({name: {} for name in newer} | state)

    def __repr__(self) -> str:
        fitness = self.status if self.fitness is None else brief(self.objectives or self.fitness)
        infeasible = f" (infeasible by {self.violation:.6g})" if self.violation else ""
        return f"<Individual {self.id}: fitness {fitness}{infeasible}; {self._solution}>"

    def _repr_html_(self) -> str:
        facts = {"fitness": self.status if self.fitness is None else self.fitness}
        facts |= {"violation": self.violation} if self.violation else {}
        solution = {"formula": self.formula} if self.formula else self.parameters
        parts = (
            facts,
            self.objectives,
            solution,
            self.constraints,
            self.equalities,
            self.measurements,
        )
        rows = Rows({"": name, "value": value} for part in parts for name, value in part.items())
        return rows.html(f"Individual {self.id}, born in generation {self.generation}")

    @property
    def _solution(self) -> str:
        if self._encoding.kind in ("bits", "permutation"):
            return brief(self._encoding.described(self._row), width=400)
        return brief(self.formula or self.parameters, width=400)

    @property
    def parameters(self) -> dict[str, Any]:
        """Its decoded values by name: a named gene's, or x0, x1 and so on. A formula has none."""
        return {} if self._encoding.kind == "gep" else self._encoding.parameters(self._row)

    @property
    def genes_that_count(self) -> list[bool]:
        """For GEP, whether each gene is in the formula that was scored: its weight is not 0."""
        return self._encoding.genes_that_count(self._fitted)

    @property
    def counting(self) -> Flags:
        """Whether each locus codes in a gene that counts."""
        return self._encoding.counting(self._row, self._fitted)

    @property
    def structure(self) -> Hashable:
        return self._encoding.structure(self._row, self.weights)

    @property
    def _fitted(self) -> list[float]:
        return [np.nan] * 2 if self._fit_failed else self.weights

    @property
    def genome(self) -> Any:
        """A NumPy vector; for a mixed genome a dict, and for GEP a list of symbols."""
        return self._encoding.presented(self._row)

    @property
    def genes(self) -> list[str]:
        """For GEP, each gene: its ORF, its unused symbols in brackets, and the constants read."""
        return self._encoding.gene_texts(self._row)

    @property
    def listed(self) -> Any:
        """The genome as a flat list."""
        return self._encoding.listed(self._row)

    @property
    def phenotype(self) -> Any:
        """What the fitness function was given; for GEP, the formula just as it was scored."""
        return self._encoding.phenotype(self._row, self.weights)

    @cached_property
    def formula(self) -> Formula | None:
        """The simplified formula of a GEP individual."""
        scored: Formula | None = self._encoding.formula(self._row, self.weights)
        if scored and self._probe:
            simplified = scored.simplified
            simplified.least_digits = partial(self._probe.least_digits, simplified.expression)
        return scored and scored.simplified

    @property
    def first_objective(self) -> float | None:
        return first_of(self.fitness)

    @cached_property
    def identity(self) -> Hashable:
        """Equal for the same phenotype."""
        return self._encoding.identity(self._row, self.weights)

    def operators(self, expressed: bool = True) -> list[str]:
        """Those that changed what is expressed at its birth, or else those that did not."""
        return [each.operator for each in self.operations if each.expressed == expressed]

    def repeats(self, parent: Individual) -> bool:
        """Whether it has a parent's phenotype. Weights alone may differ among equal genes."""
        copied = parent.id == self.parents[0] and not self.operators()
        return copied or self.identity == parent.identity

    def as_json(self) -> dict[str, Any]:
        document = {"id": self.id, "generation": self.generation, "parents": self.parents}
        document |= {"fitness": self.fitness, "genome": self.listed, "formula": self.formula}
        document |= {"origin": self.origin, "status": self.status, "violation": self.violation}
        if self.formula is None:
            described = self._encoding.described(self._row)
            document |= {"phenotype": described} if described != document["genome"] else {}
        optional = {
            "objectives": self.objectives,
            "constraints": self.constraints,
            "equalities": self.equalities,
            "measurements": self.measurements,
            "weights": self.weights,
            "message": self.message,
            "annotations": self.annotations,
        }
        document |= {name: value for name, value in optional.items() if value}
        if self.weights:
            document["genes_that_count"] = self.genes_that_count
        if self.island is not None:
            document["island"] = self.island
        return dict(as_json(document | {"operations": self.operations}))


def _site(effect: Effect, start: int, stop: int, target: int) -> str:
    span = f"{start}-{stop - 1}" if stop - start > 1 else str(start)
    if effect in (Effect.REVERSE, Effect.EXCHANGE):
        return span
    return f"{span} to {target}" if effect in (Effect.INSERT, Effect.MOVE) else ""


def operation(reader: Reader, row: Any) -> Operation:
    """From a row of `lookups.operation_rows`."""
    individual, number, partner, start, stop, target, _, expressed, *_ = row
    step = reader.steps[number]
    site = _site(step.effect, start, stop, target)
    return Operation(individual, number, step.operator, bool(expressed), partner or None, site)


def load(
    reader: Reader, ids: Sequence[int] | Ints, generation: int | None = None
) -> Rows[Individual]:
    """Individuals in the order given, with their scores as of a generation or the last."""
    wanted = list(map(int, ids))
    found = _born(reader, wanted)
    distinct = list(found)
    mixed = [each.id for each in found.values() if len(each.parents) > 1]
    for child, parent in lookups.further_parent_rows(reader, mixed):
        found[child].parents.append(parent)
    for row in lookups.operation_rows(reader, distinct, with_data=False):
        made = operation(reader, row)
        found[made.individual_id].operations.append(made)
    for individual, name, value in lookups.annotation_rows(reader, distinct):
        each = found[individual]
        each.annotations[name] = value
        if name == ISLAND and reader.rules(each.generation).has_islands:
            each.island = int(value)
    _add_scores(reader, found, generation)
    probes = {when: probe_of(reader, when) for when in {each.scored_in for each in found.values()}}
    for each in found.values():
        each._probe = probes[each.scored_in]
    return Rows(found[each] for each in wanted)


def _born(reader: Reader, ids: list[int]) -> dict[int, Individual]:
    births = list(lookups.birth_rows(reader, ids))
    genomes, found = lookups.genomes_of(reader, births), {}
    for (id, generation, first, second, *_), genome in zip(births, genomes, strict=True):
        origin = "bred" if first > 0 else Founding(first).name.lower()
        parents = [each for each in (first, second) if each > 0]
        found[id] = Individual(id, generation, origin, parents, genome, reader.genome)
    reader.require_individuals(ids, found)
    return found


def _add_scores(reader: Reader, found: dict[int, Individual], generation: int | None) -> None:
    """Later attempts come later, and so replace earlier ones."""
    ids, last = list(found), reader.record.generation if generation is None else generation
    for row in lookups.attempt_rows(reader, ids):
        id, scored_in, _, status, fitness, violation, _, pole, _, weights, message = row
        each = found[id]
        # A first score counts as soon as it is there, though its generation may still be open.
        is_first = generation is None and each.fitness is None and scored_in == last + 1
        if is_first or scored_in <= max(last, each.generation):
            each.status, each.scored_in = Status(status).name.lower(), scored_in
            each.fitness, each.violation, each.pole = fitness, violation, bool(pole)
            each.weights = [] if fitness is None else listed_weights(weights)
            each.message, each._fit_failed = message, fitness is None and len(weights) > 0
    for id, scored_in, _, value in lookups.further_objective_rows(reader, ids):
        each = found[id]
        if scored_in == each.scored_in:
            earlier = each.fitness if isinstance(each.fitness, list) else [each.fitness]
            each.fitness = [*earlier, value]
    for id, scored_in, name, value in lookups.measurement_rows(reader, ids):
        if scored_in == found[id].scored_in:
            found[id].measurements[name] = value
    for id, scored_in, kind, name, value, text in lookups.detail_rows(reader, ids):
        each = found[id]
        if scored_in == each.scored_in and kind != DetailKind.ANSWER:
            listed = {DetailKind.CONSTRAINT: each.constraints, DetailKind.EQUALITY: each.equalities}
            listed.get(kind, each.measurements)[name] = value if text is None else text
    if any(rules.ranking.settings.problem.objectives for rules in reader.all_rules):
        for each in filter(lambda each: each.fitness is not None, found.values()):
            names = reader.rules(each.scored_in).ranking.settings.problem.objectives
            each.objectives = dict(zip(names, np.atleast_1d(each.fitness).tolist(), strict=False))
