"""What a stored run is: its settings, its table, its state and its individuals."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from evodb.arrays import Array, Ints
from evodb.encodings import parse_genome
from evodb.errors import EvodbError
from evodb.events import Effect, Round, Step
from evodb.genomes.base import Genome
from evodb.gep.primitives import Primitive
from evodb.operators.ranking import Ranking
from evodb.settings import Settings, parse_settings
from evodb.state import State
from evodb.store.database import Database
from evodb.store.runs import RunRecord
from evodb.tables.dataset import Columns, Dataset

_IDS_A_QUERY = 500


class DamageError(EvodbError):
    """The record contradicts itself, from this generation and perhaps this individual on."""

    def __init__(self, generation: int, individual: int | None, problem: str) -> None:
        who = "" if individual is None else f", individual {individual}"
        super().__init__(f"generation {generation}{who}: {problem}")
        self.generation, self.individual = generation, individual


@dataclass(frozen=True)
class Rules:
    """The rules from one generation on. A run has one; a fork also has those that it inherited."""

    generation: int
    ranking: Ranking
    rescore: bool  # whether a new fitness begins here, so that older scores no longer count
    recipe: Columns | None  # of the table, if the problem is one


class Reader:
    def __init__(
        self, database: Database, record: RunRecord, primitives: Sequence[Primitive] = ()
    ) -> None:
        self.database, self.record, self.primitives = database, record, primitives
        self.progress: Callable[[float], None] = lambda done: None  # told how far a long read is

    def rows(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """The rows of a query whose first parameter is the run's id."""
        return self.database.rows(sql, self.record.id, *parameters)

    def rows_of(self, sql: str, ids: Sequence[int] | Ints) -> Iterator[tuple[Any, ...]]:
        """The same for a query that has `in ({})` for some ids."""
        for start in range(0, len(ids), _IDS_A_QUERY):
            some = ", ".join(str(int(each)) for each in ids[start : start + _IDS_A_QUERY])
            yield from self.rows(sql.format(some))

    @cached_property
    def settings(self) -> Settings:
        return parse_settings(self.record.settings)

    @cached_property
    def genome(self) -> Genome:
        return parse_genome(self.settings.genome, self.primitives)

    @cached_property
    def steps(self) -> dict[int, Step]:
        sql = "select step, operator, effect, mutates from steps where run_id = ? order by step"
        return {
            step: Step(step, operator, Effect(effect), bool(mutates))
            for step, operator, effect, mutates in self.rows(sql)
        }

    @cached_property
    def all_rules(self) -> list[Rules]:
        sql = """select generation, settings, ideal, tolerance, rescore, recipe from regimes
            where run_id = ? order by generation"""
        return [
            Rules(
                generation,
                Ranking(parse_settings(json.loads(settings)), ideal, tolerance),
                bool(rescore),
                recipe and msgspec.json.decode(recipe, type=Columns),
            )
            for generation, settings, ideal, tolerance, rescore, recipe in self.rows(sql)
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
        sql = """select cells from datasets where run_id = ? and generation = ? and part = ?
            order by position"""
        columns = self.rows(sql, self.scored_from(generation), part)
        if recipe is None or not columns:
            return None
        *inputs, target = (np.frombuffer(cells, "<f8") for (cells,) in columns)
        return Dataset(np.array(inputs).T, target, recipe)

    def genomes(self, ids: Sequence[int] | Ints) -> Array:
        found = dict(
            self.rows_of("select id, genome from births where run_id = ? and id in ({})", ids)
        )
        if not len(ids):
            return np.empty((0, self.genome.length), self.genome.dtype)
        for missing in (each for each in ids if each not in found):
            raise EvodbError(f"run {self.record.name!r} has no individual {missing}")
        packed = np.frombuffer(b"".join(found[each] for each in ids), np.uint8)
        return self.genome.unpack(packed.reshape(len(ids), -1))

    def state(self) -> State:
        """The state after the last closed generation, from the checkpoint."""
        found = self.rows("select state from checkpoints where run_id = ?")
        return State.load(found[0][0], self.genomes) if found else State()

    def rounds(self, first: int, last: int) -> list[Round]:
        sql = f"""select {", ".join(Round._fields)} from rounds
            where run_id = ? and generation between ? and ? order by generation, draw"""
        return list(map(Round._make, self.rows(sql, first, last)))

    def members(self, generation: int) -> Ints:
        """The ids of a generation's population."""
        last = self.record.generation
        if not (isinstance(generation, int | np.integer) and 0 <= generation <= last):
            has = f"generations 0 to {last}, not {generation!r}"
            raise EvodbError(
                f"run {self.record.name!r} has {has if last >= 0 else 'no scored generation yet'}"
            )
        generation = int(generation)
        sql = """select first_id, last_id from stays
            where run_id = ? and exited > ? and entered <= ?
            union all select first_id, last_id from members where run_id = ? and entered <= ?"""
        found = self.rows(sql, generation, generation, self.record.id, generation)
        return np.array([each for first, last in sorted(found) for each in range(first, last + 1)])
