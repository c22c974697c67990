"""The genes of a `Mixed` genome, each with the numbers that stand for its values.

Any numbers within a gene's bounds stand for a value, provided that they are whole where the gene
is not continuous. So operators and strategies need to know nothing else about it.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Real as RealNumber
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct

from evodb.arrays import Array, Floats
from evodb.errors import EvodbError, require
from evodb.genomes.grid import Grid
from evodb.genomes.options import (
    OPTION_TYPES,
    Option,
    are_options,
    as_python,
    in_fixed_order,
    is_collection,
    position,
    positions,
)
from evodb.genomes.vectors import LARGEST_INTEGER, Permutation
from evodb.settings import Tree, plain


class Gene(
    Struct,
    tag_field="type",
    forbid_unknown_fields=True,
    omit_defaults=True,
    kw_only=True,
    dict=True,
):
    """One gene of a `Mixed` genome. With `when={"kernel": ["rbf", "poly"]}`, it exists only
    while the gene `kernel` has one of those values."""

    when: dict[str, Any] | None = None

    is_ordered: ClassVar[bool] = True
    basic_fields: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        require(
            self.when is None or isinstance(self.when, dict),
            f'when is a dict such as {{"kernel": ["rbf", "poly"]}}, not {self.when!r}',
        )
        self.when = {
            name: _wanted(name, given) for name, given in (self.when or {}).items()
        } or None

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Stored runs hold digests of this, if their fitness function refers to the genome.
        basic = tuple(getattr(self, name) for name in self.basic_fields)
        return (type(self), basic) if basic and self == type(self)(*basic) else super().__reduce__()

    @property
    def width(self) -> int:
        """How many loci it has."""
        return 1

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest number at each of its loci."""
        raise NotImplementedError

    @property
    def is_continuous(self) -> bool:
        return False

    @property
    def is_logarithmic(self) -> bool:
        return False

    @property
    def is_pinned(self) -> bool:
        """Whether the search leaves it alone."""
        return False

    def value(self, stored: Any) -> Any:
        """What the number at its locus stands for, or the list of those at its loci."""
        raise NotImplementedError

    def stored(self, value: Any, old: Floats) -> Any:
        """The inverse of `value`, to be written over `old`. An error says what the gene is."""
        raise NotImplementedError

    def numbers_of(self, value: Any) -> list[float]:
        """Each number that stands for a value."""
        return [self.stored(value, np.empty(0))]

    def stored_form(self) -> Any:
        return plain(self)


def _wanted(name: str, given: Any) -> list[Option]:
    values = list(map(as_python, in_fixed_order(given) if is_collection(given) else [given]))
    require(values and are_options(values), f"when needs a value of {name}, or a list of them")
    return values


class Number(Gene):
    """A gene from `low` to `high`. With steps, it is stored as the number of its step."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    is_whole: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.log in (True, False), f"log is true or false; for steps, say step={self.log}")
        require(self.low > 0 or not self.log, "a gene on a log scale needs low > 0")
        if self.step is not None:
            is_positive = isinstance(self.step, RealNumber) and 0 < float(self.step) <= 1e300
            require(is_positive, f"a step is a number above 0, not {self.step!r}")
            steps = (self.high - self.low) / self.step
            span = f"from {self.low} to {self.high}"
            require(steps <= LARGEST_INTEGER, f"a step of {self.step} is too fine {span}")
            low, high = self.bounds
            require(low < high or not steps, f"a step of {self.step} does not fit {span}")

    @cached_property
    def grid(self) -> Grid | None:
        if self.step is None and not self.is_pinned:
            return None
        return Grid(self.low, self.high, self.step or 1, self.log, self.is_whole)

    @property
    def bounds(self) -> tuple[float, float]:
        return (self.grid.first, self.grid.last) if self.grid else (self.low, self.high)

    @property
    def is_logarithmic(self) -> bool:
        return self.log and not self.is_pinned

    def stored(self, value: Any, old: Floats) -> float:
        value = as_python(value)
        if not isinstance(value, str):
            with suppress(TypeError, ValueError, OverflowError):  # it is no number at all
                if (number := self._number(float(value))) is not None:
                    return number
        kind = "a whole number" if self.is_whole else "a number"
        steps = f" in steps of {self.step}" if self.step else ""
        raise EvodbError(f"{kind} from {self.low} to {self.high}{steps}, not {value!r}")

    def _number(self, value: float) -> float | None:
        if self.grid:
            return self.grid.number(value)
        fits = self.low <= value <= self.high and not (self.is_whole and value % 1)
        return value if fits else None


class Real(Number, tag="real"):
    """A float: any from `low` to `high`, or with `step` one of `low`, `low + step` and so on.

    With `log`, it is drawn and varied on a logarithmic scale.
    """

    is_whole = False
    basic_fields = ("low", "high", "log")

    def __post_init__(self) -> None:
        low, high = as_python(self.low), as_python(self.high)  # 1e300 overflows a float32
        require(-1e300 <= low <= high <= 1e300, "a real gene needs finite low <= high")
        super().__post_init__()

    @property
    def is_continuous(self) -> bool:
        return self.grid is None

    @property
    def is_pinned(self) -> bool:
        return self.low == self.high

    def value(self, stored: float) -> float:
        return self.grid.value(stored) if self.grid else stored

    def stored_form(self) -> Tree:
        return dict(plain(self), log=bool(self.log))  # stored runs spell this default out


class Integer(Number, tag="integer"):
    """A whole number from `low` to `high`, both included. `log` and `step` are as for `Real`."""

    low: int
    high: int
    step: int | None = None

    is_whole = True
    basic_fields = ("low", "high")

    def __post_init__(self) -> None:
        whole = self.low % 1 == self.high % 1 == 0
        if not (whole and -LARGEST_INTEGER <= self.low <= self.high <= LARGEST_INTEGER):
            raise EvodbError("an integer gene needs whole numbers with low <= high")
        super().__post_init__()
        require((self.step or 1) % 1 == 0, f"an integer gene needs a whole step, not {self.step}")

    def value(self, stored: float) -> float:
        return self.grid.value(stored) if self.grid else int(stored)


class Choice(Gene, tag="choice"):
    """One of some options: text, numbers, booleans or None. It is stored as its position."""

    options: list[Option]

    is_ordered = False
    basic_fields = ("options",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.options = list(map(as_python, in_fixed_order(self.options)))
        simple = self.options and are_options(self.options)
        require(simple, f"a choice needs options that are {OPTION_TYPES}")

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, len(self.options) - 1

    def value(self, stored: float) -> Option:
        return self.options[int(stored)]

    def stored(self, value: Any, old: Floats) -> int:
        if (place := position(self.options, value)) is None:
            raise EvodbError(f"one of {self.options}, not {value!r}")
        return place

    def numbers_of(self, value: Any) -> list[float]:
        (first,) = super().numbers_of(value)
        wanted = repr(self.value(first))  # an option may be listed twice
        return [place for place, option in enumerate(self.options) if repr(option) == wanted]


class Pinned(Choice):
    """What a plain value among the genes becomes: a choice of one."""

    @property
    def is_pinned(self) -> bool:
        return True

    def stored(self, value: Any, old: Floats) -> int:
        require(position(self.options, value) == 0, f"pinned at {self.value(0)!r}, not {value!r}")
        return 0

    def stored_form(self) -> Option:
        return self.value(0)


class Order(Gene, tag="permutation"):
    """What a `Permutation` among the genes becomes. Each item has a locus with a key from 0 to 1,
    and the items come in the order of their keys: Bean's random keys."""

    n: int | None = None
    items: list[Option] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checked = Permutation(self.n, self.items)
        self.n, self.items = None if checked.items else checked.n, checked.items

    @property
    def width(self) -> int:
        return self.n or len(self.items or ())

    @cached_property
    def members(self) -> Sequence[Option]:
        return self.items or range(self.width)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    @property
    def is_continuous(self) -> bool:
        return True

    def value(self, stored: list[float]) -> list[Option]:
        members = self.members
        return [members[index] for index in sorted(range(len(stored)), key=stored.__getitem__)]

    def stored(self, value: Any, old: Floats) -> Floats:
        """The old keys are dealt out again, so an item that keeps its place keeps its key."""
        order = positions(self.members, value)
        if order == old.argsort(kind="stable").tolist():
            return old
        keys = np.unique(old)
        if len(keys) < self.width:  # equal keys cannot tell one order from another
            keys = (np.arange(self.width) + 0.5) / self.width
        return keys[np.argsort(order)]

    @staticmethod
    def places(keys: Floats) -> Array:
        """Where each item comes in its order, for each row of keys."""
        return keys.argsort(kind="stable").argsort()
