"""`evodb.record`: the calls of anybody's optimiser become a run."""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from evodb import launch
from evodb.api import Directions, Score, result_of
from evodb.arrays import Array
from evodb.config.building import new_experiment
from evodb.config.foreign import unknown_keyword
from evodb.config.keywords import request
from evodb.engine import lifecycle
from evodb.engine.driver import Driver
from evodb.engine.outside import OutsideLoop, Reply
from evodb.engine.watching import check_progress, watching
from evodb.errors import EvaluationError, EvodbError, RunStopped, require
from evodb.evaluation.answers import answer_from
from evodb.events import Status
from evodb.genomes.base import Genome
from evodb.keywords import RecordKeywords, spelled_out
from evodb.problems.recorded import RecordedProblem
from evodb.recording.calls import Birth, Stage
from evodb.run import Run
from evodb.settings import RECORDED
from evodb.store.connecting import connect
from evodb.store.database import Location
from evodb.store.reader import Reader

OTHER = "other"  # the operator of a change that nobody has reported

_MOST_CHANGES = 20  # at one birth; earlier ones count as part of the first that is kept
_EXCEPTION_LINE = re.compile(r"^  .*\n((?:\w+\.)*)(\w+)(?::|$)", re.MULTILINE)  # below the frames


@dataclass(frozen=True, eq=False)
class Call:
    """A call that has been answered. It can be named as a parent of later ones."""

    id: int
    answer: Any
    _genome: Array
    failed: bool = False  # by a time-out or a crash; `answer` is then the worst possible score

    def __deepcopy__(self, memo: object) -> Call:
        return self


class Change(NamedTuple):
    """What an operator did to a child: `values` is a copy of the child as it left it."""

    operator: str
    values: Any
    mutates: bool = True  # False for a crossover


class Parentage(NamedTuple):
    """How an optimiser made a child: from a copy of the first parent, by these changes in turn."""

    parents: Sequence[Call]
    changes: Sequence[Change] = ()


def _is_unanswered(reply: Reply) -> bool:
    return reply.answer is None and math.isnan(reply.fitness)


def _raised_elsewhere(reply: Reply) -> Exception:
    """For an exception in a worker or in an earlier run of the script. It has the traceback's
    type too, for an optimiser may act on that, as on `TrialPruned`."""
    message = f"individual {reply.id} failed:\n{reply.message}"
    with suppress(Exception):  # the type is unknown here, or cannot be made from a message
        *_, (module, name) = _EXCEPTION_LINE.findall(reply.message)
        homes = [module.rstrip(".")] if module else ["__main__", "builtins"]
        kind = next(filter(None, (getattr(sys.modules[home], name, None) for home in homes)))
        if issubclass(kind, Exception):
            both = type(name, (EvaluationError, kind), {"__str__": Exception.__str__})
            error: Exception = both(message)
            return error
    return EvaluationError(message)


class Objective:
    """Stands in for the function. It returns what the function returned, now or in an earlier run
    of the script. After a time-out or a crash it returns the worst possible score."""

    def __init__(self, driver: Driver, loop: OutsideLoop) -> None:
        self._driver, self._loop, self._genome = driver, loop, driver.experiment.genome
        assert isinstance(driver.experiment.problem, RecordedProblem)
        self._fitness = driver.experiment.problem.fitness
        self._result: Run | None = None
        self._is_open = True

    def __call__(self, x: Any, *more: Any) -> Any:
        require(
            not more,
            "a recorded objective takes one argument; bind the others with functools.partial, "
            "and record that",
        )
        return self._calls([x], [None], batch=False)[0].answer

    def map(self, *arguments: Any) -> list[Any]:
        """`map(many)` scores them as one generation, on all the workers.

        For libraries that want a pool's `map`, it may also be called as `map(objective, many)`.
        """
        *function, many = arguments
        if function and not self._is_behind(function[0]):
            return list(map(*arguments, strict=False))
        return [each.answer for each in self.calls(many)]

    def calls(
        self, many: Iterable[Any], parentages: Sequence[Parentage | None] | None = None
    ) -> list[Call]:
        """As `map`, for an optimiser that can tell how it made each."""
        many = list(many)
        return self._calls(many, parentages or [None] * len(many), batch=len(many) > 1)

    @property
    def run(self) -> Run:
        """The run, as far as it is committed."""
        if self._result:
            return self._result
        return Run(Reader.of(self._driver.reader.database.another_reader(), self._driver.record.id))

    def _is_behind(self, function: Any) -> bool:
        """Whether a library's wrapper only hands its argument on to this."""
        if isinstance(function, partial) and not (function.args or function.keywords):
            function = function.func
        elif hasattr(function, "f") and not getattr(function, "args", True):  # SciPy's
            function = function.f
        return function is self

    def _calls(
        self, many: list[Any], parentages: Sequence[Parentage | None], batch: bool
    ) -> list[Call]:
        require(self._is_open, "the objective was called after its `with` block had ended")
        births = [self._birth(*each) for each in zip(many, parentages, strict=True)]
        self._fitness.raised = None
        replies = self._loop.replies(many, births, batch)
        return [
            Call(reply.id, self._answer(reply, x), birth.genome, _is_unanswered(reply))
            for reply, x, birth in zip(replies, many, births, strict=True)
        ]

    def _birth(self, x: Any, parentage: Parentage | None) -> Birth:
        try:
            genome = self._genome.parse_outside(x)
        except EvodbError as error:
            raise EvodbError(f"the objective's argument does not fit the genome: {error}") from None
        if not (parentage and parentage.parents):
            return Birth(genome)
        stages, copied = [], parentage.parents[0]._genome
        for operator, values, mutates in parentage.changes[-_MOST_CHANGES:]:
            try:
                stages.append(Stage(operator, mutates, self._genome.parse_outside(values)))
            except EvodbError:  # a later change has mended it, and gets the credit for both
                continue
        if not np.array_equal(stages[-1].genome if stages else copied, genome):
            stages.append(Stage(OTHER, True, genome))
        return Birth(genome, [each.id for each in parentage.parents], copied, stages)

    def _answer(self, reply: Reply, x: Any) -> Any:
        if reply.status == Status.ERROR:
            raised = self._fitness.raised
            raise raised.error if raised and raised.id == reply.id else _raised_elsewhere(reply)
        if reply.answer is not None:
            return answer_from(reply.answer)
        if _is_unanswered(reply):
            return self._worst()
        return np.float64(reply.fitness) if isinstance(x, np.ndarray) else reply.fitness

    def _worst(self) -> Any:
        worst = tuple(
            math.inf * sign for sign in self._driver.reader.rules().ranking.signs.tolist()
        )
        return worst if len(worst) > 1 else worst[0]

    def __deepcopy__(self, memo: object) -> Objective:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        raise EvodbError(
            "a recorded objective stays in its process; give `workers` to evodb.record, and "
            "objective.map to the optimiser"
        )


@spelled_out(RecordKeywords)
@contextmanager
def record(
    score: Score,
    genome: Genome,
    *,
    direction: Directions,
    db: Location | None = None,
    accept_changes: bool = False,
    progress: bool | None = None,
    **settings: Unpack[RecordKeywords],
) -> Iterator[Objective]:
    """In a `with` block, an objective to give to any optimiser in place of `score`.

    If a run of this `name` exists, the calls that it has finished are answered from its record.
    """
    if strangers := [name for name in settings if name not in RecordKeywords.__annotations__]:
        raise unknown_keyword(strangers[0], RecordKeywords.__annotations__)
    check_progress(progress)
    given = {"score": score, "genome": genome, "direction": direction, **settings}
    asked = request(given | {"strategy": RECORDED, "asynchronous": True})
    experiment = new_experiment(asked)
    with connect(db, "create") as database:
        driver = lifecycle.start(database, experiment, accept_changes=accept_changes)
        with watching(driver, progress), driver.running():
            objective = Objective(driver, loop := OutsideLoop(driver))
            try:
                yield objective
            finally:
                driver.signals.interruptible = objective._is_open = False
            loop.end()
        outcome = launch.outcome_of(driver)
    objective._result = outcome.run
    result_of(outcome, f"To go on, run the script again with name={outcome.run.name!r}.")
    if outcome.was_asked_to_stop:  # the script must not go on as if its optimiser had finished
        raise RunStopped(f"run {outcome.run.name!r} was asked to stop")
