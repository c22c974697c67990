"""One birth bred again from its record, to see the child after each operation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evodb.arrays import Array, Ints
from evodb.audit.individuals import OPERATION, Operation, operation
from evodb.events import PARTNER, ROW, Operations
from evodb.record import labels
from evodb.record.brood import BroodBuilder
from evodb.state import Cohort, State
from evodb.store.database import Blobs
from evodb.store.history import unpacked
from evodb.store.reader import Reader


def edits(reader: Reader, individual: int) -> list[tuple[Any, ...]]:
    """An individual's operations in order: the columns OPERATION, then the data."""
    sql = (
        f"select {OPERATION}, data from edits where run_id = ? and individual_id = ? order by step"
    )
    return reader.rows(sql, individual)


def as_operations(
    reader: Reader, rows: list[tuple[Any, ...]], places: dict[int, int]
) -> Operations:
    """Rows of one step, with ids turned into the rows of a matrix by `places`."""
    sites = np.array([row[:7] for row in rows])
    sites[:, ROW] = [places[row[0]] for row in rows]
    sites[:, PARTNER] = [places[row[1]] if row[1] else -1 for row in rows]
    data = np.frombuffer(b"".join(row[8] for row in rows), np.uint8)
    return unpacked(
        reader, rows[0][7], sites, Blobs.joined(data, np.array([len(row[8]) for row in rows]))
    )


def birth_of(reader: Reader, individual: int) -> tuple[int, int]:
    """An individual's generation and first parent."""
    sql = "select generation, parent_id from births where run_id = ? and id = ?"
    return reader.rows(sql, individual)[0]


@dataclass
class Birth:
    """`genomes` has the parent's, then the child's after each of `operations`."""

    operations: list[Operation]
    genomes: list[Array]
    _operators: list[str]  # of each step in turn, whether it acted on the child or on a sibling
    _labels: Ints

    def waker(self, locus: int) -> str:
        """The operator since whose act a locus that codes has been coding."""
        return self._operators[labels.waker(int(self._labels[locus])) - 1]


def regrow(reader: Reader, child: int) -> Birth:
    """Breed a child again, along with the siblings whose material may have reached it."""
    generation, _ = birth_of(reader, child)
    family, copied, rows = [child], [], []
    for member in family:
        born, parent = birth_of(reader, member)
        mine = edits(reader, member) if born == generation else []  # or else it is a donor
        copied.append(parent if born == generation else member)
        rows += mine
        family += {row[1] for row in mine if row[1] and row[1] not in family}
    ids = np.unique(copied)
    parents = Cohort(ids, ids, np.empty((0, 0)), np.empty((0, 0), np.int64), reader.genomes(ids))
    builder = BroodBuilder(reader.genome, State(population=parents), np.array(copied), len(family))
    places = {member: place for place, member in enumerate(family)}
    operations, genomes = [], [builder.genomes[0].copy()]
    steps = [reader.steps[number] for number in sorted({row[7] for row in rows})]
    for step in steps:
        now = [row for row in rows if row[7] == step.number]
        builder.apply(as_operations(reader, now, places), step)
        if now[0][0] == child:
            operations.append(operation(reader, now[0]))
            genomes.append(builder.genomes[0].copy())
    return Birth(operations, genomes, [step.operator for step in steps], builder.labels[0])
