"""What a phase of a search over numbers is, and how its state is kept in a strategy's memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from evodb.arrays import Array, Floats, Ints
from evodb.state import Memory


class Remembered:
    """A dataclass of numbers, arrays and others of its kind, which a memory can hold."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def memory(self, prefix: str) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Remembered):
                flat |= value.memory(f"{prefix}_{name}")
            else:
                flat[f"{prefix}_{name}"] = value
        return flat

    @classmethod
    def recalled(cls, memory: Memory, prefix: str) -> Self:
        values: dict[str, Any] = {}
        for name, declared in cls.__dataclass_fields__.items():
            if (value := memory.get(f"{prefix}_{name}")) is None:
                values[name] = declared.type.recalled(memory, f"{prefix}_{name}")
            else:
                values[name] = value if value.ndim else value.item()
        return cls(**values)


@dataclass
class Sample(Remembered):
    """Scored individuals. A loss is to be minimised, and is infinite where there is no score."""

    ids: Ints
    points: Floats
    losses: Floats
    violations: Floats

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array | slice) -> Sample:
        return Sample(self.ids[rows], self.points[rows], self.losses[rows], self.violations[rows])

    def __add__(self, other: Sample) -> Sample:
        return Sample(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def ranked(self) -> Sample:
        """Best first: the feasible by loss, then the others by violation, then the unscored."""
        return self[np.lexsort((self.losses, self.violations, self.losses == np.inf))]

    @property
    def all_feasible(self) -> bool:
        return not self.violations.any() and bool(np.isfinite(self.losses).all())


@dataclass
class Proposal:
    """Children to be born. `parents` is one row of ids for them all, or a row for each."""

    points: Floats
    parents: ArrayLike
    steps: str | Sequence[str]
    annotations: Mapping[str, ArrayLike] = field(default_factory=dict)


class Phase(Remembered):
    """One way of searching, which goes on for some generations until it is `finished`.

    `observe` may rebind its fields, but changes no array in place: they belong to an older state.
    """

    finished: bool

    def propose(self, count: int, rng: np.random.Generator, pending: Floats) -> Proposal:
        """About `count` children. The `pending` points are still being scored."""
        raise NotImplementedError

    def gather(self, arrivals: Sample, count: int, rng: np.random.Generator) -> None:
        """`observe` for an asynchronous run, in which any children may arrive in any order."""
        raise NotImplementedError

    def observe(self, children: Sample, rng: np.random.Generator) -> None:
        """The children may be fewer than were proposed, and repair may have moved them."""
        raise NotImplementedError

    def parents(self) -> Ints:
        """The ids of those that it may yet breed from, who must stay members."""
        raise NotImplementedError
