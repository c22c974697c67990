"""What a strategy sees: the generation that it is making, and then that generation's children."""

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from evodb.arrays import Array, Flags, Floats, Ints, first_true
from evodb.errors import EvodbError, require, unknown
from evodb.events import FITNESS, ROW, VIOLATION, Brood, Step
from evodb.floats import as_floats
from evodb.genomes.base import Genome
from evodb.operators.ranking import Ranking
from evodb.recording.brood import BroodBuilder
from evodb.state import Memory, State
from evodb.strategies.seen import Seen


def _read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


class Generation:
    """The generation being made. Its arrays have a row for each member of the one before it."""

    def __init__(
        self,
        genome: Genome,
        ranking: Ranking,
        state: State,
        steps: Mapping[str, Step],
        seen: Seen | None = None,
    ) -> None:
        self.genome, self.ranking, self.state, self.steps = genome, ranking, state, steps
        self.number = state.generation + 1
        self.size = ranking.settings.evolution.population  # how many members there are to be
        self.room = sys.maxsize  # the most children that the budget allows
        self._seen = seen

    @property
    def memory(self) -> Memory:
        """What `observe` last returned; empty at the start, and after a restart."""
        return {name: array.copy() for name, array in self.state.memory.items()}

    @property
    def ids(self) -> Ints:
        return _read_only(self.state.population.ids)

    @property
    def genomes(self) -> Array:
        return _read_only(self.state.population.genomes)

    @property
    def fitness(self) -> Floats:
        """In the user's own units, or NaN. With several objectives, each has a column."""
        return _fitness(self.state.population.scores, self.ranking)

    @property
    def scores(self) -> Floats:
        """The members' whole score matrix, as `ranking` takes it."""
        return self.state.population.scores

    @property
    def violations(self) -> Floats:
        return _read_only(self.state.population.scores[:, VIOLATION])

    @property
    def costs(self) -> Floats:
        """One number that orders the members: lower is better, and inf is no score. It takes in
        the direction, the constraints and any further objectives."""
        return self.ranking.costs(self.state.population.scores)

    @property
    def pending(self) -> Array:
        """In an asynchronous run, the genomes of those who are still being scored."""
        return _read_only(self.state.pending.genomes.reshape(-1, self.genome.length))

    def turns(self, rows: Ints) -> Ints:
        """These rows, in the order in which they are to get a child if there is no room for all."""
        return np.roll(rows, -self.state.next_id) if self.room < len(rows) else rows

    def is_new(self, genomes: Array) -> Flags:
        """Under `distinct`, whether each was never bred and is the first of its kind here."""
        if self._seen is None:
            return np.ones(len(genomes), bool)
        rows: Array = np.ascontiguousarray(genomes, self.genome.dtype)
        return self._seen.is_new(self.genome.fingerprints(rows))

    def children(
        self,
        genomes: ArrayLike,
        parents: ArrayLike,
        step: str | Sequence[str],
        annotations: Mapping[str, ArrayLike] | None = None,
    ) -> BroodBuilder:
        """Children with these genomes, a row each.

        `parents` holds each child's parent's id, or a row of ids with the main parent first. `step`
        is one of the strategy's `steps`, or one for each child. An annotation is a number to store
        for each child, such as the size of its step. Those for whom the budget has no `room` are
        left out.
        """
        new = self._checked(genomes)
        given, size = len(new), min(len(new), self.room)
        parent_ids = self._parent_ids(parents, given)[:size]
        builder = BroodBuilder(self.genome, self.state, parent_ids[:, 0].copy(), size)
        for name, rows in self._rows_by_step(step, given, size).items():
            builder.set(rows, new.take(rows, axis=0), self.steps[name])
        builder.declared = np.empty((parent_ids[:, 1:].size, 2), np.int64)
        builder.declared[:, 0] = builder.brood.ids.repeat(parent_ids.shape[1] - 1)
        builder.declared[:, 1] = parent_ids[:, 1:].ravel()
        for name, values in (annotations or {}).items():
            builder.brood.annotations[name] = _annotation(name, values, given)[:size]
        return builder

    def _rows_by_step(self, step: str | Sequence[str], given: int, size: int) -> dict[str, Ints]:
        if isinstance(step, str) and step in self.steps:
            return {step: np.arange(size)}
        names = np.array(step, ndmin=1)
        require(len(names) in (1, given), "give one step, or one for each child")
        used, names = set(names.tolist()), np.resize(names, size)
        if strangers := used - self.steps.keys():
            raise unknown("step", str(min(strangers)), self.steps)
        return {name: (names == name).nonzero()[0] for name in self.steps if name in used}

    def _checked(self, genomes: ArrayLike) -> Array:
        genome, new = self.genome, as_floats(genomes, "a strategy's genomes")
        fits = new.ndim == 2 and len(new) and new.shape[1] == genome.length
        require(fits, f"a strategy's genomes are rows of {genome.length} values, not {new.shape}")
        if (row := first_true(~genome.valid(new))) is not None:
            raise EvodbError(
                f"the strategy made a genome that is not valid: {genome.misfit(new[row])}"
            )
        return np.ascontiguousarray(new, genome.dtype)

    def _parent_ids(self, parents: ArrayLike, count: int) -> Ints:
        given = as_floats(parents, "a strategy's parents")
        given = given[:, None] if given.ndim == 1 else given
        fits = given.ndim == 2 and len(given) == count and given.size
        require(fits, "give one parent, or one row of parents, for each child")
        members = self.state.population.ids
        found = members.take(members.searchsorted(given), mode="clip")
        if (place := first_true((found != given).ravel())) is not None:
            raise EvodbError(
                f"a parent is one of `generation.ids`, and {given.flat[place]:g} is not"
            )
        return np.asarray(found)


class Children:
    """A generation's children, once they are scored. The arrays have a row for each child.

    In an asynchronous run they are those whose scores have come, whenever they were born.
    """

    def __init__(
        self, generation: Generation, brood: Brood, scores: Floats, ids: Ints | None = None
    ) -> None:
        self._generation, self._brood, self._ids = generation, brood, ids
        self.all_scores = scores  # the latest of the members, then the children's
        self._members = len(generation.state.population)
        self._costs: Floats | None = None

    @property
    def ids(self) -> Ints:
        return self._brood.ids if self._ids is None else self._ids

    @property
    def genomes(self) -> Array:
        return _read_only(self._brood.genomes)

    @cached_property
    def parent_rows(self) -> Ints:
        """Where each child's main parent is among the members. The worst stands in for one that
        has left meanwhile."""
        members, parents = self._generation.ids, self._brood.parent_ids[: len(self._brood.genomes)]
        rows = members.searchsorted(parents)
        if self._ids is not None:
            rows[members.take(rows, mode="clip") != parents] = self.member_costs.argmax()
        return _read_only(rows)

    @property
    def changed_rows(self) -> dict[str, Ints]:
        """For each of the strategy's steps that acted, in their order, the children it acted on."""
        names = {step.number: name for name, step in self._generation.steps.items()}
        acted = (each for each in self._brood.operations if each.step in names)
        return {names[each.step]: each.sites[:, ROW] for each in acted}

    @property
    def annotations(self) -> dict[str, Floats]:
        return {name: _read_only(values) for name, values in self._brood.annotations.items()}

    @property
    def fitness(self) -> Floats:
        return _fitness(self.all_scores[self._members :], self._generation.ranking)

    @property
    def costs(self) -> Floats:
        """As `Generation.costs`, on one scale with `member_costs`."""
        return self._all_costs()[self._members :]

    @property
    def member_costs(self) -> Floats:
        return self._all_costs()[: self._members]

    def _all_costs(self) -> Floats:
        if self._costs is None:
            self._costs = _read_only(self._generation.ranking.costs(self.all_scores))
        return self._costs


def _fitness(scores: Floats, ranking: Ranking) -> Floats:
    objectives = len(ranking.signs)
    return _read_only(
        scores[:, FITNESS : FITNESS + objectives] if objectives > 1 else scores[:, FITNESS]
    )


def _annotation(name: str, values: ArrayLike, count: int) -> Floats:
    numbers = as_floats(values, f"the annotation {name!r}")
    fits = numbers.shape in ((), (count,)) and np.isfinite(numbers).all()
    named = isinstance(name, str) and name.isprintable()
    require(fits and named, f"the annotation {name!r} needs a finite number for each child")
    return numbers + np.zeros(count)  # SQLite has no negative zero
