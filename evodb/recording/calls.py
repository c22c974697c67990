"""The births of an outside optimiser: what it asked to have scored, and how it made that."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from evodb.arrays import NO_INTS, Array
from evodb.events import Brood, Effect, Founding, Step
from evodb.genomes.base import Genome
from evodb.recording.brood import NO_PAIRS, BroodBuilder
from evodb.state import State


class Stage(NamedTuple):
    """A child as an operator left it."""

    operator: str
    mutates: bool
    genome: Array


class Birth(NamedTuple):
    """Without parents it is a founder. Otherwise `stages` lead from `copied` to `genome`."""

    genome: Array
    parent_ids: Sequence[int] = ()
    copied: Array | None = None  # the genome of the first parent
    stages: Sequence[Stage] = ()


class OutsideSteps:
    """Numbers operators as they turn up. At a birth the numbers must rise, so an operator that
    also acts in another order gets a further one."""

    def __init__(self, stored: Iterable[Step], on_new: Callable[[Step], None]) -> None:
        self._steps, self._on_new = list(stored), on_new

    def of(self, stages: Sequence[Stage]) -> list[Step]:
        found: list[Step] = []
        for stage in stages:
            later = self._steps[found[-1].number if found else 0 :]
            step = next((each for each in later if each.operator == stage.operator), None)
            if step is None:
                step = Step(len(self._steps) + 1, stage.operator, Effect.SET, stage.mutates)
                self._steps.append(step)
                self._on_new(step)
            found.append(step)
        return found


def founders(generation: int, first_id: int, genomes: Array) -> Brood:
    """What `grown` would give, in a fraction of its time."""
    nobody = np.zeros(len(genomes), np.int64)
    return Brood(generation, first_id, nobody + Founding.DRAWN, genomes, [], nobody, NO_PAIRS)


def grown(
    genome: Genome, state: State, births: Sequence[Birth], steps: OutsideSteps
) -> BroodBuilder:
    """The brood after `state`. All of it has parents, or none."""
    if not births or not births[0].parent_ids:
        genomes: Array = np.array([each.genome for each in births], genome.dtype)
        origins = np.full(len(births), int(Founding.DRAWN)) if births else NO_INTS
        builder = BroodBuilder(
            genome, state, origins, len(births), genomes.reshape(-1, genome.length)
        )
        builder.finish()
        return builder
    copies = np.array([each.copied for each in births])
    first_parents = np.array([each.parent_ids[0] for each in births])
    builder = BroodBuilder(genome, state, first_parents, len(births), genomes_of=lambda _: copies)
    by_step: dict[Step, dict[int, Array]] = {}
    for row, birth in enumerate(births):
        for step, stage in zip(steps.of(birth.stages), birth.stages, strict=True):
            by_step.setdefault(step, {})[row] = stage.genome
    for step in sorted(by_step, key=lambda each: each.number):
        builder.set(np.array(list(by_step[step])), np.array(list(by_step[step].values())), step)
    pairs = [
        (state.next_id + row, parent)
        for row, birth in enumerate(births)
        for parent in birth.parent_ids[1:]
        if birth.stages
    ]
    builder.declared = np.array(pairs, np.int64).reshape(-1, 2)
    builder.finish()
    return builder
