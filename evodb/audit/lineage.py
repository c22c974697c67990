"""The main line of descent: from each individual to the one that it was copied from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from evodb.audit import pedigree
from evodb.audit.answers import Rows
from evodb.audit.changes import Change, Rewiring, parameter_changes, rewiring
from evodb.audit.individuals import Individual, first_of, load
from evodb.audit.migrations import Migration, by_migrant
from evodb.gep.formula import Formula
from evodb.store import lookups
from evodb.store.reader import Reader

_BATCH, _BATCH_LOCI = 2000, 1_000_000  # in memory at a time


@dataclass
class Descent:
    """A birth that changed the phenotype, with the copies after it that did not.

    `operators` changed what is expressed, and `silent` ones did not. `change` is in the first
    objective, since the step before; None if a fork changed the fitness between the two.
    `island` is where it was born. `migrations` are those that had brought its other parents
    there, and then those by which it, or a copy, carried the line to another island. `changes`
    or `edges` say what moved, and `restart` marks a founder that a restart drew.
    """

    id: int
    generation: int
    origin: str
    operators: list[str]
    silent: list[str]
    other_parents: list[int]
    fitness: Any
    change: float | None
    formula: Formula | None
    changed_loci: int
    copies: list[int] = field(default_factory=list)
    island: int | None = None
    migrations: tuple[Migration, ...] = ()
    changes: Sequence[Change] = ()
    edges: Rewiring | None = None
    restart: bool = False
    violation: float = 0.0

    @property
    def first_objective(self) -> float | None:
        return first_of(self.fitness)


def is_restarter(reader: Reader, individual: Individual) -> bool:
    is_late = individual.origin == "drawn" and individual.generation > 0
    return is_late and not reader.rules(individual.generation).is_recorded


def main_line(reader: Reader, individual: int) -> list[int]:
    """Ids from a founder down to `individual`."""
    return [row.id for row in lookups.first_parent_lines(reader, [individual])]


def loaded(reader: Reader, ids: list[int]) -> Iterator[Individual]:
    size = min(_BATCH, _BATCH_LOCI // reader.genome.length + 1)
    for start in range(0, len(ids), size):
        reader.progress(start / len(ids))
        yield from load(reader, ids[start : start + size])


def lineage(reader: Reader, individual: int) -> Rows[Descent]:
    steps: Rows[Descent] = Rows()
    last: Individual | None = None
    moves = by_migrant(reader)

    def moves_before(child: Individual, parents: list[int]) -> tuple[Migration, ...]:
        made = (move for parent in parents for move in moves.get(parent, ()))
        return tuple(move for move in made if move.generation <= child.generation)

    for each in loaded(reader, main_line(reader, individual)):
        if last:
            steps[-1].migrations += moves_before(each, [last.id])
        if last and each.repeats(last):
            steps[-1].copies.append(each.id)
        else:
            steps.append(_descent(reader, each, last))
            steps[-1].migrations = moves_before(each, each.parents[1:])
        last = each
    steps[-1].migrations += tuple(moves.get(individual, ()))
    return steps


def _descent(reader: Reader, child: Individual, parent: Individual | None) -> Descent:
    return Descent(
        child.id,
        child.generation,
        child.origin,
        operators=child.operators(),
        silent=child.operators(expressed=False),
        other_parents=child.parents[1:],
        fitness=child.fitness,
        change=_change(reader, child, parent) if parent else None,
        formula=child.formula,
        changed_loci=int((child._row != parent._row).sum()) if parent else 0,
        island=child.island,
        changes=parameter_changes(reader.genome, parent._row, child._row) if parent else [],
        edges=rewiring(reader.genome, parent._row, child._row) if parent else None,
        restart=is_restarter(reader, child),
        violation=child.violation,
    )


def _change(reader: Reader, child: Individual, parent: Individual) -> float | None:
    before, after = parent.first_objective, child.first_objective
    alike = reader.scored_from(parent.scored_in) == reader.scored_from(child.scored_in)
    return after - before if alike and before is not None and after is not None else None


def ancestors(reader: Reader, individual: int) -> Iterator[Individual]:
    """Every ancestor through any parent, oldest first, and last the individual itself."""
    return loaded(reader, pedigree.ancestry(reader, individual).nonzero()[0].tolist())
