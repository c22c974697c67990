"""What a stored run is: its settings, its table, its state and its population."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import Executable, Select, bindparam, func, select, union_all

from evodb.arrays import Array, Ints, first_true
from evodb.encodings import parse_genome
from evodb.errors import EvodbError
from evodb.events import Effect, Round, Step
from evodb.genomes.base import Genome
from evodb.gep.primitives import Primitive
from evodb.operators.ranking import Ranking
from evodb.settings import RECORDED, Settings, is_own, parse_settings, split_named
from evodb.state import State
from evodb.store import schema
from evodb.store.columns import Blobs
from evodb.store.database import Database
from evodb.store.runs import RunRecord, RunStatus, find_run, run_by_id, still_stored
from evodb.store.schema import births, datasets, members, of_run, regimes, rounds, stays
from evodb.store.sharing import DamagedGenome, GeneSharing
from evodb.tables.dataset import Columns, Dataset

OnProgress = Callable[[float], None]  # is told what share of a long job is done

IDS: Any = bindparam("ids", expanding=True)  # what `Reader.rows_of` fills in
_IDS_A_QUERY = 500  # some builds of SQLite take no more than 999 parameters

_GENERATION: Any = bindparam("generation")
_STEPS = select(schema.steps).where(of_run(schema.steps)).order_by(schema.steps.c.step)
_RULES = select(regimes).where(of_run(regimes)).order_by(regimes.c.generation)
_CELLS = (
    select(datasets.c.cells)
    .where(of_run(datasets), datasets.c.generation == _GENERATION)
    .where(datasets.c.part == bindparam("part"))
    .order_by(datasets.c.position)
)
_GENOMES = select(births.c.id, births.c.genome).where(of_run(births), births.c.id.in_(IDS))
_LAST_BORN = select(func.max(births.c.id)).where(
    of_run(births), births.c.id > bindparam("first"), births.c.generation == _GENERATION
)
_CHECKPOINT = select(schema.checkpoints.c.state).where(of_run(schema.checkpoints))
_ROUNDS = (
    select(*(rounds.c[name] for name in Round._fields))
    .where(of_run(rounds), rounds.c.generation.between(bindparam("first"), bindparam("last")))
    .order_by(rounds.c.generation, rounds.c.draw)
)
_MEMBERS = union_all(
    select(stays.c.first_id, stays.c.last_id).where(
        of_run(stays), stays.c.exited > _GENERATION, stays.c.entered <= _GENERATION
    ),
    select(members.c.first_id, members.c.last_id).where(
        of_run(members), members.c.entered <= _GENERATION
    ),
)


def unwatched(done: float) -> None:
    """The `OnProgress` of a job that nobody watches."""


@dataclass(frozen=True)
class Rules:
    """The rules from one generation on. A run has one; a fork also has those that it inherited."""

    generation: int
    ranking: Ranking
    rescore: bool  # whether a new fitness begins here, so that older scores no longer count
    recipe: Columns | None  # of the table, if the problem is one

    @cached_property
    def is_asynchronous(self) -> bool:
        return self.ranking.settings.evolution.asynchronous

    @cached_property
    def is_recorded(self) -> bool:
        """Whether an outside optimiser made the search."""
        return self.ranking.settings.evolution.strategy == RECORDED

    @cached_property
    def has_own_strategy(self) -> bool:
        return is_own(self.ranking.settings.evolution.strategy)

    @cached_property
    def has_islands(self) -> bool:
        name, _ = split_named(self.ranking.settings.evolution.strategy)
        return name == "islands"


class Reader:
    """Reads a run as far as `record` goes, whatever has been written since."""

    def __init__(
        self, database: Database, record: RunRecord, primitives: Sequence[Primitive] = ()
    ) -> None:
        self.database, self.record, self.primitives = database, record, primitives
        self.progress: OnProgress = unwatched
        self.checkpoint: bytes | None = None  # as it was when `record` was read, if that was kept
        self._checked_on = database.openings if database.driver else -1

    @classmethod
    def of(
        cls, database: Database, run: str | int | None, primitives: Sequence[Primitive] = ()
    ) -> Reader:
        """A run as it stands, with the state that goes with it."""

        return cls._opened(database, lambda: find_run(database, run), primitives)

    @classmethod
    def by_id(cls, database: Database, run_id: int) -> Reader:
        """The same, whatever other run may have that number for its name."""

        def find() -> RunRecord:
            if not (record := run_by_id(database, run_id)):
                raise EvodbError(f"{database.label} has no run {run_id}")
            return record

        return cls._opened(database, find, ())

    @classmethod
    def _opened(
        cls, database: Database, find: Callable[[], RunRecord], primitives: Sequence[Primitive]
    ) -> Reader:
        def read() -> Reader:
            with database.snapshot():
                reader = cls(database, find(), primitives)
                reader.keep_checkpoint()
                return reader

        return database.patiently(read)

    def rows(self, statement: Executable, **parameters: Any) -> list[Any]:
        """The rows of a statement, whose parameter `run` is this run's id."""
        found = self.database.rows(statement, {"run": self.record.id, **parameters})
        self._require_run()
        return found

    def columns(self, statement: Select[Any], **parameters: Any) -> dict[str, Any]:
        """The same as arrays; see `Database.columns`."""
        found = self.database.columns(statement, {"run": self.record.id, **parameters})
        self._require_run()
        return found

    def _require_run(self) -> None:
        """While the connection was closed, another file may have taken the database's name."""
        if self._checked_on == self.database.openings:
            return
        if not still_stored(self.database, self.record):
            raise EvodbError(f"{self.database.label} no longer has run {self.record.name!r}")
        self._checked_on = self.database.openings

    def rows_of(
        self, statement: Executable, ids: Sequence[int] | Ints, **parameters: Any
    ) -> Iterator[Any]:
        """The same for a statement that has `in_(IDS)`."""
        for start in range(0, len(ids), _IDS_A_QUERY):
            some = list(map(int, ids[start : start + _IDS_A_QUERY]))
            yield from self.rows(statement, ids=some, **parameters)

    @cached_property
    def settings(self) -> Settings:
        return parse_settings(self.record.settings)

    @cached_property
    def genome(self) -> Genome:
        return parse_genome(self.settings.genome, self.primitives)

    @cached_property
    def steps(self) -> dict[int, Step]:
        return {
            row.step: Step(row.step, row.operator, Effect(row.effect), bool(row.mutates))
            for row in self.rows(_STEPS)
        }

    @cached_property
    def all_rules(self) -> list[Rules]:
        return [
            Rules(
                row.generation,
                Ranking(parse_settings(json.loads(row.settings)), row.ideal, row.tolerance),
                rescore=bool(row.rescore),
                recipe=row.recipe and msgspec.json.decode(row.recipe, type=Columns),
            )
            for row in self.rows(_RULES)
        ]

    def rules(self, generation: int | None = None) -> Rules:
        """The rules of a generation; by default, the latest."""
        if generation is None:
            return self.all_rules[-1]
        after = bisect_right(self.all_rules, generation, key=lambda rules: rules.generation)
        return self.all_rules[max(after - 1, 0)]

    def scored_from(self, generation: int | None = None) -> int:
        """The generation at which the fitness of this generation, or the latest, took effect."""
        start = self.rules(generation).generation
        return max(
            each.generation for each in self.all_rules if each.rescore and each.generation <= start
        )

    def dataset(self, part: str = "train", generation: int | None = None) -> Dataset | None:
        """The "train" or "test" rows of a run on a table."""
        recipe = self.rules(generation).recipe
        columns = self.rows(_CELLS, generation=self.scored_from(generation), part=part)
        if recipe is None or not columns:
            return None
        cells, width = (
            [np.frombuffer(column.cells, "<f8") for column in columns],
            len(recipe.inputs),
        )
        weights = cells[-1] if len(cells) > width + 1 else None
        return Dataset(np.array(cells[:width]).T, cells[width], recipe, weights=weights)

    def genomes(self, ids: Sequence[int] | Ints) -> Array:
        return self.unpacked(ids, self._stored_genomes(ids))

    def _stored_genomes(self, ids: Sequence[int] | Ints) -> Blobs:
        found = dict(self.rows_of(_GENOMES, ids))
        self.require_individuals(ids, found)
        return Blobs.of_list([found[individual] for individual in ids])

    def packed(self, ids: Sequence[int] | Ints, stored: Blobs) -> Array:
        """Genomes as `Genome.pack` gives them, from what these individuals' births hold."""
        if sharing := GeneSharing.of(self.genome):
            return sharing.restored(np.asarray(ids), stored, self._stored_genomes)
        if (row := first_true(stored.lengths != self.genome.packed_width)) is not None:
            raise DamagedGenome(int(ids[row]))
        return stored.flat().reshape(len(ids), -1)

    def unpacked(self, ids: Sequence[int] | Ints, stored: Blobs) -> Array:
        if not len(ids):
            return np.empty((0, self.genome.length), self.genome.dtype)
        return self.genome.unpack(self.packed(ids, stored))

    def require_individuals(self, ids: Sequence[int] | Ints, found: dict[int, Any]) -> None:
        if missing := [individual for individual in ids if individual not in found]:
            raise EvodbError(f"run {self.record.name!r} has no individual {missing[0]}")

    def keep_checkpoint(self) -> None:
        """Call this in the snapshot that gave the record, if the run may go on."""
        self.checkpoint = self._stored_checkpoint()
        _ = self.last_born

    @cached_property
    def last_born(self) -> int:
        """The highest id, with those of the open generation."""
        if self.record.status == RunStatus.FINISHED:
            return self.record.individuals
        parameters = {"first": self.record.individuals, "generation": self.record.generation + 1}
        return int(self.rows(_LAST_BORN, **parameters)[0][0] or self.record.individuals)

    def _stored_checkpoint(self) -> bytes | None:
        found = self.rows(_CHECKPOINT)
        return found[0].state if found else None

    def checkpointed_state(self) -> State:
        """The state in the checkpoint. Unless that was kept, it may be later than the record."""
        checkpoint = self.checkpoint or self._stored_checkpoint()
        return State.load(checkpoint, self.genomes) if checkpoint else State()

    def rounds(self, first: int, last: int) -> list[Round]:
        return list(map(Round._make, self.rows(_ROUNDS, first=first, last=last)))

    def require_generation(self, generation: int) -> None:
        last = self.record.generation
        if last < 0:
            raise EvodbError(f"run {self.record.name!r} has no scored generation yet")
        if not (isinstance(generation, int | np.integer) and 0 <= generation <= last):
            raise EvodbError(
                f"run {self.record.name!r} has generations 0 to {last}, not {generation!r}"
            )

    def members(self, generation: int) -> Ints:
        """The ids of a generation's population."""
        self.require_generation(generation)
        found = sorted(self.rows(_MEMBERS, generation=int(generation)))
        return np.array([each for first, last in found for each in range(first, last + 1)])
