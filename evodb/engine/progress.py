"""A run between two generations, as callbacks and stop rules see it."""

from dataclasses import dataclass
from typing import Any

from evodb.arrays import Floats, Ints
from evodb.events import FITNESS, Round
from evodb.genomes.base import Genome
from evodb.state import State


@dataclass(frozen=True, slots=True)
class Progress:
    """`best` is the best of the run so far; arrays are copies, with a row for each member."""

    run: str
    seconds: float
    done: float | None  # the share of the nearest budget that is spent, if there is one
    bytes_written: int  # how much the database has grown since this process began to write
    _round: Round
    _state: State
    _genome: Genome

    @property
    def generation(self) -> int:
        return self._round.generation

    @property
    def evaluations(self) -> int:
        return self._round.evaluations

    @property
    def best_id(self) -> int | None:
        return self._round.champion_id

    @property
    def best_fitness(self) -> float | None:
        return self._round.champion_fitness

    @property
    def best_phenotype(self) -> Any:
        archive = self._state.archive
        return self._genome.decode(archive.genomes[:1])[0] if len(archive) else None

    @property
    def mean_fitness(self) -> float | None:
        return self._round.mean_fitness

    @property
    def diversity(self) -> float | None:
        return self._round.diversity

    @property
    def ids(self) -> Ints:
        return self._state.population.ids.copy()

    @property
    def fitness(self) -> Floats:
        return self._state.population.scores[:, FITNESS].copy()

    @property
    def phenotypes(self) -> Any:
        return self._genome.decode(self._state.population.genomes)
