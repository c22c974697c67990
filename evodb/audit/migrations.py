"""Who moved from island to island, and which of those moves led to an individual."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from evodb.audit import pedigree
from evodb.audit.answers import Rows
from evodb.audit.individuals import load
from evodb.store import lookups
from evodb.store.reader import Reader


@dataclass(frozen=True)
class Migration:
    """A member moved at the start of `generation`, so it could be a parent there in that one."""

    id: int
    generation: int
    from_island: int
    to_island: int

    def describe(self) -> str:
        return (
            f"id {self.id} migrated from island {self.from_island} to {self.to_island} "
            f"in generation {self.generation}"
        )


@dataclass(frozen=True)
class Migrant(Migration):
    """A migration, and what came of it for some individual.

    `children` were born to the migrant from then on. It is an `ancestor` through any child, even
    one from before the move; an individual counts as its own. The move `mattered` if the descent
    is through a later child, and is on the `main_line` if that child is.
    """

    fitness: Any
    children: int
    ancestor: bool
    mattered: bool
    main_line: bool


def migrations(reader: Reader) -> list[Migration]:
    """All of a run's, oldest first."""
    return [
        Migration(int(migrant), generation, int(origin), int(destination))
        for generation, migrant, origin, destination in lookups.migration_rows(reader)
    ]


def by_migrant(reader: Reader) -> dict[int, list[Migration]]:
    grouped = defaultdict(list)
    for each in migrations(reader):
        grouped[each.id].append(each)
    return dict(grouped)


def migrants(reader: Reader, individual: int) -> Rows[Migrant]:
    """Every migration, as it bears on this individual."""
    found: Rows[Migrant] = Rows(kind=Migrant)
    if not (moves := migrations(reader)):
        return found
    ids = sorted({move.id for move in moves})
    fitness = {each.id: each.fitness for each in load(reader, ids)}
    offspring = pedigree.children(reader, ids)
    ancestry = set(pedigree.ancestry(reader, individual).nonzero()[0].tolist())
    heirs = {row.parent_id: row.id for row in lookups.first_parent_lines(reader, [individual])}
    rounds = reader.rounds(moves[0].generation, moves[-1].generation)
    first_ids = {each.generation: each.first_id for each in rounds}
    for move in moves:
        later = [child for child in offspring[move.id] if child >= first_ids[move.generation]]
        itself = move.id == individual
        found.append(
            Migrant(
                **vars(move),
                fitness=fitness[move.id],
                children=len(later),
                ancestor=move.id in ancestry,
                mattered=itself or not ancestry.isdisjoint(later),
                main_line=itself or heirs.get(move.id) in later,
            )
        )
    return found
