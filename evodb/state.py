"""What the events of a run add up to. A state is never changed; the fold makes the next one."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from evodb.arrays import NO_INTS, Array, Floats, Ints
from evodb.errors import DamageError

Memory = dict[str, Any]  # arrays, or numbers on their way to becoming arrays


@dataclass(slots=True)
class Cohort:
    """Some individuals, with a row each in every array.

    For GEP, `tags` marks each locus that holds a copy of a mutation that was never yet expressed.
    """

    ids: Ints
    entered: Ints
    scores: Floats
    tags: Ints
    genomes: Array

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array | slice) -> Cohort:
        if isinstance(rows, slice) or rows.dtype == bool:
            rows = np.arange(len(self))[rows]
        return self.take(rows)

    def take(self, rows: Ints) -> Cohort:
        return Cohort(*[array.take(rows, 0) for array in _arrays(self)])

    def in_order(self) -> Cohort:
        return self.take(self.ids.argsort())

    def __add__(self, other: Cohort) -> Cohort:
        if not len(self.ids):
            return other
        if not len(other.ids):
            return self
        return Cohort(*map(np.concatenate, zip(_arrays(self), _arrays(other), strict=True)))


_arrays = attrgetter(*Cohort.__slots__)


def nobody() -> Cohort:
    return Cohort(NO_INTS, NO_INTS, np.empty((0, 0)), np.empty((0, 0), np.int64), np.empty((0, 0)))


@dataclass(slots=True)
class State:
    generation: int = -1  # the last that was closed
    draws: int = 0  # of founders that were not viable
    next_id: int = 1
    evaluations: int = 0
    failure_streak: int = 0  # individuals without a score since the last generation that had one
    epoch_start: int = 0  # the generation of the last restart
    epoch_loss: float = np.inf  # the best since then, and when it last improved
    epoch_generation: int = 0
    population: Cohort = field(default_factory=nobody)  # in the order of ids
    archive: Cohort = field(default_factory=nobody)  # the best ever, best first
    # Born, but not yet scored. Here `entered` is the generation of the birth.
    pending: Cohort = field(default_factory=nobody)
    front: Floats = field(default_factory=lambda: np.empty((0, 2)))  # by size: best loss and id
    memory: Memory = field(default_factory=dict)  # the strategy's

    def copy(self) -> State:
        return State(*_values(self))

    def folded_arrays(self) -> dict[str, Array]:
        """What the fold gives, less the genomes, which the births hold."""
        arrays: dict[str, Array] = {}
        for name in _FOLDED:
            value = getattr(self, name)
            if isinstance(value, Cohort):
                arrays |= {f"{name}.{part}": getattr(value, part) for part in _PARTS}
            else:
                arrays[name] = np.asarray(value)
        return arrays

    def dump(self) -> bytes:
        memory = {_MEMORY + name: array for name, array in self.memory.items()}
        if memory:  # replay cannot rebuild it exactly, so a digest vouches for it
            memory[_MEMORY_DIGEST] = np.array(_digest(self.memory))
        stream = io.BytesIO()
        np.savez(stream, allow_pickle=False, **self.folded_arrays(), **memory)
        return stream.getvalue()

    @classmethod
    def load(cls, dumped: bytes, genomes: Callable[[Ints], Array]) -> State:
        """A field that an older version did not store keeps its default."""
        arrays, state = np.load(io.BytesIO(dumped), allow_pickle=False), cls()
        for name in _FOLDED:
            if name in arrays:
                value = arrays[name]
                setattr(state, name, value if value.ndim else value.item())
            elif f"{name}.ids" in arrays:
                parts = {part: arrays[f"{name}.{part}"] for part in _PARTS}
                setattr(state, name, Cohort(**parts, genomes=genomes(parts["ids"])))
        remembered = (name for name in arrays if name.startswith(_MEMORY))
        state.memory = {name.removeprefix(_MEMORY): arrays[name] for name in remembered}
        if str(arrays.get(_MEMORY_DIGEST, _digest({}))) != _digest(state.memory):
            raise DamageError(state.generation, None, "the strategy's stored memory was changed")
        return state


def _digest(memory: Memory) -> str:
    return xxh3_64_hexdigest(
        b"".join(key.encode() + memory[key].tobytes() for key in sorted(memory))
    )


_values = attrgetter(*State.__slots__)
_FOLDED = [each.name for each in fields(State) if each.name != "memory"]
_PARTS = ("ids", "entered", "scores", "tags")
_MEMORY, _MEMORY_DIGEST = "memory.", "memory_digest"
