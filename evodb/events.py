"""The events of a run, as plain typed values. Each holds a batch of them in arrays."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec
import numpy as np

from evodb.arrays import NO_BYTES, NO_FLOATS, NO_INTS, Array, Flags, Floats, Ints, starts

# Columns of a score matrix. The objectives start at FITNESS; fitted weights follow them.
VIOLATION, SIZE, POLE, FITNESS = range(4)

# Columns of `Operations.sites`. EXPRESSED is derived: whether the phenotype changed.
ROW, PARTNER, START, STOP, TARGET, END, EXPRESSED, SITE_COLUMNS = range(8)

# Columns of `Closing.mutations` and `Closing.activations`. Both start with a child
# and a locus of it; an activation then says where the dormant mutation was first written.
CHILD_ID, LOCUS = range(2)
MUTATION_STEP, OLD_VALUE, NEW_VALUE, CODING, MUTATION_COLUMNS = range(2, 7)
MUTATED_ID, MUTATED_LOCUS, ACTIVATION_STEP, ACTIVATION_COLUMNS = range(2, 6)

# What the strategy "islands" notes at a birth: its island, and perhaps a member that has just
# arrived there, with the island that it left.
ISLAND, MIGRANT, MIGRANT_FROM = "island", "migrant", "migrant_from"
SOURCE_ID = "source_id"  # noted on an individual that was imported from another run


class Founding(IntEnum):
    """How a founder came to be. It stands in place of a parent's id."""

    DRAWN = 0  # at random
    SEEDED = -1  # given by the user
    IMPORTED = -2  # given with its score


class Status(IntEnum):
    """How an attempt to score an individual ended. The numbers are stored."""

    OK = 0
    CACHED = 1
    INVALID = 2
    ERROR = 3
    TIMEOUT = 4
    CRASHED = 5
    IMPORTED = 6


SCORED = (Status.OK, Status.CACHED, Status.IMPORTED)
FAILURES = (Status.ERROR, Status.TIMEOUT, Status.CRASHED)
_SCORED = np.array([status in SCORED for status in Status])
_FAILED = np.array([status in FAILURES for status in Status])


def has_score(statuses: Ints) -> Flags:
    return _SCORED.take(statuses)


def is_failure(statuses: Ints) -> Flags:
    """Whether each attempt failed, so that another may do better. INVALID is a final answer."""
    return _FAILED.take(statuses)


class Effect(IntEnum):
    """What an operation does to a genome. Every operator comes down to one of these."""

    REVERSE = 0  # [start, stop) is reversed
    INSERT = 1  # [start, stop) is copied in at target, and what is pushed past end drops off
    MOVE = 2  # [start, stop) is taken out and put back so that it begins at target
    EXCHANGE = 3  # [start, stop) comes from the partner
    MASK = 4  # the loci whose bit is set come from the partner
    WRITE = 5  # the listed loci get new values
    BLEND = 6  # as WRITE, with values made from the partner's too
    MAP = 7  # each listed locus comes from its source, or gets a new value
    SET = 8  # as WRITE, but the values make a whole new genome, from parents that are declared


# What an operation's data is: none for those that act on a span, and entries for listed loci.
SPANNING_EFFECTS = frozenset({Effect.REVERSE, Effect.INSERT, Effect.MOVE, Effect.EXCHANGE})
LISTING_EFFECTS = frozenset({Effect.WRITE, Effect.BLEND, Effect.MAP, Effect.SET})


class Operations(msgspec.Struct, eq=False, gc=False):
    """What one operator did to one brood: a row of `sites` for each child that it touched.

    All of them happen at once, so each reads its partner as it was before this step. Operation
    `k` lists the entries `offsets[k]:offsets[k + 1]` of `loci`, `values` and `sources`. A source
    is a locus of the child, a locus of the partner plus the genome's length, or -1 for the value.
    `masks` has a row of bits for each operation, the lowest bit first.
    """

    effect: Effect
    sites: Ints
    offsets: Ints = NO_INTS
    loci: Ints = NO_INTS
    values: Array = NO_FLOATS
    sources: Ints = NO_INTS
    masks: Array = NO_BYTES
    step: int = 0

    def __getitem__(self, part: slice) -> Operations:
        """Some consecutive operations."""
        start, stop, _ = part.indices(len(self.sites))
        some = Operations(self.effect, self.sites[part], masks=self.masks[part], step=self.step)
        if len(self.offsets):
            entries = slice(self.offsets[start], self.offsets[stop])
            some.offsets = self.offsets[start : stop + 1] - entries.start
            some.loci, some.values = self.loci[entries], self.values[entries]
            some.sources = self.sources[entries]
        return some

    def shifted(self, rows: int) -> Operations:
        """The same operations, for copies that lie so many rows further on."""
        if not rows:
            return self
        sites = self.sites.copy()
        sites[:, ROW] += rows
        sites[sites[:, PARTNER] >= 0, PARTNER] += rows
        return replace(self, sites=sites)

    @classmethod
    def joined(cls, parts: Sequence[Operations]) -> Operations:
        """One operator's operations on successive parts of a brood."""
        if len(parts) == 1:
            return parts[0]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("sites", "loci", "values", "sources", "masks")
        }
        whole = replace(parts[0], **arrays)
        if len(whole.offsets):
            whole.offsets = starts(np.concatenate([np.diff(part.offsets) for part in parts]))
        return whole

    def where(self, kept: Flags) -> Operations:
        """The operations whose flag is set."""
        if np.count_nonzero(kept) == len(kept):
            return self
        some = Operations(self.effect, self.sites[kept], step=self.step)
        if len(self.masks):
            some.masks = self.masks[kept]
        if len(self.offsets):
            counts = self.offsets[1:] - self.offsets[:-1]
            some.offsets, entries = starts(counts[kept]), kept.repeat(counts)
            some.loci, some.values = self.loci[entries], self.values[entries]
            if len(self.sources):
                some.sources = self.sources[entries]
        return some


class Brood(msgspec.Struct, eq=False):
    """Individuals born together, with consecutive ids.

    `parent_ids` names the individual that each was copied from. Entries past the last genome are
    donors: members of the population that stood in as partners for an only child.
    """

    generation: int
    first_id: int
    parent_ids: Ints
    genomes: Array
    operations: list[Operations]
    # Traced from the operations, or declared with a SET: each child's second parent or 0, and
    # rows of (child, parent) for any more.
    second_parent_ids: Ints
    further_parents: Ints
    # Numbers that the strategy noted, with one for each child; NaN where there is none.
    annotations: dict[str, Floats] = msgspec.field(default_factory=dict)

    @property
    def ids(self) -> Ints:
        return np.arange(self.first_id, self.first_id + len(self.genomes))

    @property
    def is_fresh_start(self) -> bool:
        """Whether it is the founders of a run or of a restart. Seeds that come later only join."""
        if not len(self.parent_ids) or self.parent_ids[0] > 0:
            return False
        return self.generation == 0 or bool((self.parent_ids == Founding.DRAWN).any())

    @property
    def has_declared_parents(self) -> bool:
        """A SET comes first at a birth."""
        return bool(self.operations) and self.operations[0].effect == Effect.SET


@dataclass(slots=True)
class Task:
    """Individuals to score in a generation."""

    generation: int
    ids: Ints
    genomes: Array
    first_due: Ints | None = None  # for each, if some are pending from earlier generations
    given: Array | None = None  # the objects that an outside optimiser gave for them

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice | Array) -> Task:
        first_due = None if self.first_due is None else self.first_due[rows]
        given = None if self.given is None else self.given[rows]
        return Task(self.generation, self.ids[rows], self.genomes[rows], first_due, given)

    @property
    def generations(self) -> list[int]:
        """The generation that each is scored for. It does not depend on when its score comes."""
        return [self.generation] * len(self) if self.first_due is None else self.first_due.tolist()


class DetailKind(IntEnum):
    """The numbers are stored."""

    CONSTRAINT = 0
    EQUALITY = 1
    TEXT = 2  # a measurement that is no number
    ANSWER = 3  # what a recorded function returned, if its score does not tell


class Detail(NamedTuple):
    """What an attempt leaves besides its score and its measurements of numbers."""

    individual_id: int
    kind: int
    name: str
    value: float | None = None
    text: str | None = None


@dataclass(slots=True)
class Results:
    """One attempt to score each of some individuals. Without a score, the objectives are NaN."""

    ids: Ints
    statuses: Ints
    scores: Floats
    seconds: Floats
    messages: dict[int, str] = field(default_factory=dict)
    measurements: list[tuple[int, str, float]] = field(default_factory=list)
    details: list[Detail] = field(default_factory=list)

    def __getitem__(self, rows: Array) -> Results:
        some = Results(self.ids[rows], self.statuses[rows], self.scores[rows], self.seconds[rows])
        ids = set(some.ids.tolist())
        some.messages = {id: message for id, message in self.messages.items() if id in ids}
        some.measurements = [
            measurement for measurement in self.measurements if measurement[0] in ids
        ]
        some.details = [each for each in self.details if each.individual_id in ids]
        return some

    @classmethod
    def joined(cls, parts: Sequence[Results]) -> Results:
        whole = cls(
            ids=np.concatenate([part.ids for part in parts]),
            statuses=np.concatenate([part.statuses for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            seconds=np.concatenate([part.seconds for part in parts]),
        )
        for part in parts:
            whole.messages |= part.messages
            whole.measurements += part.measurements
            whole.details += part.details
        return whole

    @classmethod
    def of(cls, ids: Ints, scores: Floats) -> Results:
        """Results for a score matrix, which is changed: what is not finite is invalid."""
        scores += 0.0  # SQLite has no negative zero
        statuses = np.zeros(len(ids), np.int64)
        if np.count_nonzero(np.isfinite(scores)) < scores.size:
            invalid = ~np.isfinite(scores).all(axis=1)
            statuses[invalid] = Status.INVALID
            scores[invalid, :FITNESS] = 0.0
            scores[invalid, FITNESS:] = np.nan
        return cls(ids, statuses, scores, np.zeros(len(ids)))

    @classmethod
    def failed(cls, ids: Ints, objectives: int, status: Status, message: str) -> Results:
        """The same failure for each of `ids`."""
        results = cls.of(ids, np.full((len(ids), FITNESS + objectives), np.nan))
        results.statuses[:] = status
        results.messages = dict.fromkeys(ids.tolist(), message)
        return results


@dataclass(slots=True, frozen=True)
class Step:
    """An operator's place in a run. A fork's steps are numbered on from those that it inherits."""

    number: int
    operator: str
    effect: Effect
    mutates: bool  # whether the values that it writes count as mutations


class Round(NamedTuple):
    """A closed generation. An unviable start is a round that is not `kept`, and is drawn again.

    `best_id` is the best of the population, and `champion_id` the best of the run so far.
    """

    generation: int
    draw: int
    kept: int
    first_id: int
    births: int
    size: int
    evaluations: int
    checksum: bytes
    best_id: int | None = None
    best_fitness: float | None = None
    mean_fitness: float | None = None
    diversity: float | None = None
    champion_id: int | None = None
    champion_fitness: float | None = None


@dataclass(slots=True)
class Settlement:
    """What a round is closed with: `ids`, which are in order, got `scores`.

    Those of them who are no members are its *arrivals*: the whole brood, unless the run is
    asynchronous. `latest` and `stay` cover the population, then the arrivals.
    """

    ids: Ints
    scores: Floats
    latest: Floats
    stay: Flags
    returns: Ints


@dataclass(slots=True)
class Closing:
    """Who left at the end of a round, and the rows that the fold derived from it."""

    round: Round
    exits: Ints
    entered: Ints  # the generation in which each of `exits` had entered
    returns: Ints  # elites that came back from the archive
    arrivals: Ints  # in an asynchronous run
    front: Ints  # with several objectives, the members that no other dominates
    mutations: Floats
    activations: Ints
