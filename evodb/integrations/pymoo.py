"""Records a pymoo script, with the parents and operators of each individual.

For the length of the block it wraps methods of pymoo's classes, and not of the script's objects:
`minimize` copies those, results are pickled with them, and algorithms share default operators.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, Unpack
from weakref import WeakKeyDictionary

import numpy as np
from pymoo.algorithms.soo.nonconvex import de
from pymoo.core import variable
from pymoo.core.crossover import Crossover
from pymoo.core.evaluator import Evaluator
from pymoo.core.mixed import MixedVariableMating
from pymoo.core.mutation import Mutation
from pymoo.core.operator import Operator
from pymoo.core.problem import Problem
from pymoo.core.repair import Repair
from pymoo.core.selection import Selection
from pymoo.operators.sampling import rnd

from evodb import outside
from evodb.arrays import Array
from evodb.errors import EvodbError, require
from evodb.genomes.base import Genome
from evodb.genomes.genes import Choice, Gene, Integer, Real
from evodb.genomes.mixed import Mixed
from evodb.genomes.vectors import Bits, Integers, Permutation, Reals
from evodb.integrations.trails import Trail, bred, caught_up, nearest_first, values_of
from evodb.keywords import RecordKeywords, spelled_out
from evodb.outside import Objective
from evodb.store.database import Location

# What pymoo's outputs are called in a score. The others must keep clear of a score's own keys.
_KEYS = {"F": "fitness", "G": "constraints", "H": "equalities"}
_KEYS |= {name: f"pymoo_{name}" for name in (*_KEYS.values(), "violation")}
_OUTPUTS = {key: name for name, key in _KEYS.items()}


@spelled_out(RecordKeywords)
@contextmanager
def record(
    problem: Any,
    algorithm: Any = None,
    *,
    genome: Genome | None = None,
    db: Location | None = None,
    accept_changes: bool = False,
    **settings: Unpack[RecordKeywords],
) -> Iterator[Objective]:
    """In a `with` block, each evaluation of `problem` is recorded as by `evodb.record`, and so is
    how it was bred. The genome follows from the problem and the sampling of `algorithm`."""
    require(
        not problem.requires_kwargs,
        "a problem with requires_kwargs cannot be recorded: its scores depend on more than X",
    )
    if settings.get("batch") is None:
        settings["batch"] = not problem.elementwise
    with (
        outside.record(
            Score(problem),
            genome or _genome(problem, algorithm),
            direction=["minimize"] * problem.n_obj if problem.n_obj > 1 else "minimize",
            db=db,
            accept_changes=accept_changes,
            **settings,
        ) as objective,
        ExitStack() as wrapped,
    ):
        watcher = _Watcher(problem, objective)
        for owner, name, wrapper in (
            (Problem, "evaluate", watcher.evaluate),
            (Evaluator, "_eval", watcher.evaluate_population),
            (Operator, "__call__", watcher.operate),
            (MixedVariableMating, "_do", watcher.mate_mixed),
            (de.Variant, "do", watcher.mate_differential),
            (de, "de_differential", watcher.differential),
        ):
            wrapped.enter_context(_wrapped(owner, name, wrapper))
        yield objective
        if not watcher.was_called:
            logging.getLogger("evodb").warning(
                "Nothing was recorded, as this problem was not evaluated. If the algorithm was "
                "set up beforehand, minimize has copied both: give it copy_algorithm=False."
            )


class Score:
    """A problem as a fitness function, of one individual or a batch, as for `evodb.fork`."""

    def __init__(self, problem: Any) -> None:
        self.problem = problem

    def __call__(self, x: Any) -> Any:
        if isinstance(x, dict) or (np.ndim(x) == 1 and not isinstance(x[0], dict)):
            return self._scores(np.array([x]))[0]
        return self._scores(np.asarray(x))

    def _scores(self, rows: Array) -> list[dict[str, Any]]:
        widths = _widths(self.problem)
        outputs = self.problem.do(rows, list(widths))
        columns = {
            _KEYS.get(name, name): np.asarray(column)
            for name, column in outputs.items()
            if widths.get(name) != 0
        }
        return [{key: each[row] for key, each in columns.items()} for row in range(len(rows))]


def _widths(problem: Any) -> dict[str, int]:
    return {"F": problem.n_obj, "G": problem.n_ieq_constr, "H": problem.n_eq_constr}


def _genome(problem: Any, algorithm: Any) -> Genome:
    if variables := getattr(problem, "vars", None):
        return Mixed({name: _gene(name, each) for name, each in variables.items()})
    sampling = getattr(getattr(algorithm, "initialization", None), "sampling", None)
    if isinstance(sampling, rnd.PermutationRandomSampling):
        return Permutation(problem.n_var)
    # `vtype` is only a hint to pymoo, so a sampling that is known has the last word.
    kind = np.dtype(problem.vtype or float).kind
    if isinstance(sampling, rnd.BinaryRandomSampling):
        kind = "b"
    elif isinstance(sampling, rnd.IntegerRandomSampling):
        kind = "i"
    elif isinstance(sampling, rnd.FloatRandomSampling):
        kind = "f"
    if kind == "b":
        return Bits(problem.n_var)
    is_bounded = problem.n_var > 0 and problem.has_bounds() and np.isfinite(problem.bounds()).all()
    require(bool(is_bounded), "the problem lacks n_var or finite bounds, so say `genome=`")
    if kind in "iu":
        return Integers(problem.n_var, *(each.astype(int).tolist() for each in problem.bounds()))
    return Reals(problem.n_var, problem.xl.tolist(), problem.xu.tolist())


def _gene(name: str, declared: Any) -> Gene:
    if isinstance(declared, variable.Binary):
        return Choice([False, True])
    if isinstance(declared, variable.Choice):
        return Choice(list(declared.options))
    if isinstance(declared, variable.Integer | variable.Real) and None not in declared.bounds:
        return (Real if isinstance(declared, variable.Real) else Integer)(*declared.bounds)
    raise EvodbError(f"cannot tell what values the variable {name} takes, so say `genome=`")


@contextmanager
def _wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """`wrapper` is called in place of the attribute, which it gets as its first argument."""
    original = getattr(owner, name)

    @wraps(original)
    def stand_in(*arguments: Any, **named: Any) -> Any:
        return wrapper(original, *arguments, **named)

    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        setattr(owner, name, original)


class _Rerouted:
    """A problem with another `do`, so that pymoo's own `evaluate` still does all around it."""

    def __init__(self, problem: Any, do: Callable[..., Any]) -> None:
        self._problem, self.do = problem, do

    def __getattr__(self, name: str) -> Any:
        return getattr(self._problem, name)


class _Watcher:
    """Its public methods wrap pymoo's. They leave other problems alone."""

    def __init__(self, problem: Any, objective: Objective) -> None:
        self._problem, self._objective, self.was_called = problem, objective, False
        self._trails: WeakKeyDictionary[Any, Trail] = WeakKeyDictionary()
        self._evaluating: Sequence[Any] = ()  # individuals
        self._parts: list[tuple[Any, Any, Any]] | None = None  # of a mixed mating under way
        self._targets: Sequence[Any] = ()  # of a differential mating under way
        self._donors: list[Array] = []  # and the vectors that it has combined

    def _trail(self, individual: Any) -> Trail:
        return caught_up(self._trails.get(individual), individual.X)

    def evaluate(self, original: Any, problem: Any, *arguments: Any, **named: Any) -> Any:
        rerouted = _Rerouted(problem, self._do) if problem is self._problem else problem
        return original(rerouted, *arguments, **named)

    def evaluate_population(
        self, original: Any, evaluator: Any, problem: Any, pop: Any, *more: Any, **named: Any
    ) -> Any:
        self._evaluating = pop if problem is self._problem else ()
        try:
            return original(evaluator, problem, pop, *more, **named)
        finally:
            self._evaluating = ()

    def _do(self, rows: Any, wanted: Sequence[str]) -> dict[str, Array]:
        self.was_called = True
        rows = [rows] if isinstance(rows, dict) else rows
        individuals = self._evaluating if len(self._evaluating) == len(rows) else ()
        trails = list(map(self._trail, individuals))
        calls = self._objective.calls(rows, [each.parentage for each in trails])
        for individual, trail, call in zip(individuals, trails, calls, strict=False):
            self._trails[individual] = Trail(trail.values, (call,))
        answers: list[dict[str, Any]] = [{} if call.failed else call.answer for call in calls]
        # An evaluation that timed out or crashed has the worst F, G and H, and NaN for the rest.
        gaps = {
            _KEYS[name]: np.full(width, np.inf)
            for name, width in _widths(self._problem).items()
            if width or name in wanted
        }
        for key, value in next(filter(None, answers), {}).items():
            gaps.setdefault(key, np.full(np.shape(value), np.nan)[()])
        outputs = {
            _OUTPUTS.get(key, key): np.array([each.get(key, gap) for each in answers])
            for key, gap in gaps.items()
        }
        if missing := [name for name in wanted if name not in outputs and any(answers)]:
            raise EvodbError(f"a recorded problem must set {missing[0]} whenever it sets F")
        return outputs

    def operate(
        self, original: Any, operator: Any, problem: Any, elem: Any, *more: Any, **named: Any
    ) -> Any:
        is_ours = problem is self._problem and not named.get("to_numpy")
        changes = is_ours and isinstance(operator, Mutation | Repair)
        if changes and self._donors:
            self._follow_trials(elem)
        before = list(map(self._trail, elem)) if changes else []
        made = original(operator, problem, elem, *more, **named)
        if self._parts is not None:
            is_choice = isinstance(operator, Selection)
            seen = made if is_choice else [values_of(each.X) for each in made]
            self._parts.append((operator, problem, seen))
        elif changes and len(made) == len(before):
            for child, trail in zip(made, before, strict=True):
                self._trails[child] = trail.changed(operator.name, values_of(child.X))
        elif is_ours and isinstance(operator, Crossover):
            places = more[0] if more else named.get("parents")
            matings = elem if places is None else [elem[each] for each in places]
            self._follow_crossover(operator, matings, made)
        return made

    def _follow_crossover(self, crossover: Any, matings: Any, children: Any) -> None:
        """pymoo lists the first child of every mating, then the second. A crossover with a `do`
        of its own may not, so its children stay without parents."""
        if type(crossover).do is not Crossover.do and len(children) != len(matings):
            return
        sources = [list(map(self._trail, mating)) for mating in matings]
        for row, child in enumerate(children):
            place, mating = divmod(row, len(matings))
            if child not in self._trails:  # or else it is a parent that was handed on
                values = values_of(child.X)
                ordered = nearest_first(sources[mating], values, place)
                self._trails[child] = bred(ordered, crossover.name, values, mutates=False)

    def mate_mixed(self, original: Any, mating: Any, problem: Any, *more: Any, **named: Any) -> Any:
        """This mating crosses and mutates each group of variables as a problem of its own."""
        if problem is not self._problem:
            return original(mating, problem, *more, **named)
        parts = self._parts = []
        try:
            children = original(mating, problem, *more, **named)
        finally:
            self._parts = None
        (selection, _, matings), *steps = parts
        for row, child in enumerate(children if isinstance(selection, Selection) else ()):
            place, number = divmod(row, len(matings))
            sources = list(map(self._trail, matings[number]))
            trail, *partners = nearest_first(sources, values_of(child.X), place)
            for operator, group, made in steps:
                values = dict(trail.values) | dict(zip(group.vars, made[row], strict=True))
                if isinstance(operator, Crossover):
                    trail = bred([trail, *partners], operator.name, values, mutates=False)
                else:
                    trail = trail.changed(operator.name, values)
            self._trails[child] = trail
        return children

    def mate_differential(
        self, original: Any, variant: Any, problem: Any, pop: Any, *more: Any, **named: Any
    ) -> Any:
        self._targets = pop if problem is self._problem else ()
        try:
            return original(variant, problem, pop, *more, **named)
        finally:
            self._targets, self._donors = (), []

    def differential(self, original: Any, vectors: Array, *more: Any, **named: Any) -> Any:
        if len(self._targets):
            self._donors.append(vectors)
        return original(vectors, *more, **named)

    def _follow_trials(self, trials: Any) -> None:
        """A trial is made from its target and some donors, which pymoo gives only as vectors."""
        (vectors, *further), self._donors = self._donors, []
        if further:  # a control has mixed several variants, and their order is unknown
            return
        targets = list(map(self._trail, self._targets))
        by_values = {tuple(each.values): each for each in targets}
        for row, trial in enumerate(trials):
            donors = [by_values[tuple(each)] for each in vectors[:, row].tolist()]
            trail = targets[row].changed("DE", values_of(trial.X), mutates=False)
            if trail.changes:
                parents = {each.id: each for one in (trail, *donors) for each in one.parents}
                trail = trail._replace(parents=tuple(parents.values()))
            self._trails[trial] = trail
