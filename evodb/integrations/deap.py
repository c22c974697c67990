"""Records a DEAP script, with the parents and operators of each individual."""

import inspect
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Any, Unpack

from evodb import outside
from evodb.api import Directions
from evodb.errors import require
from evodb.genomes.base import Genome
from evodb.integrations.trails import Trail, bred, caught_up, nearest_first, values_of
from evodb.keywords import RecordKeywords, spelled_out
from evodb.outside import Call, Change, Objective
from evodb.store.database import Location
from evodb.usercode.objects import closure

_TAG = "_evodb_trail"  # the attribute of an individual


@spelled_out(RecordKeywords)
@contextmanager
def record(
    toolbox: Any,
    genome: Genome,
    *,
    direction: Directions,
    db: Location | None = None,
    accept_changes: bool = False,
    **settings: Unpack[RecordKeywords],
) -> Iterator[Objective]:
    """In a `with` block, `toolbox.evaluate` is recorded as by `evodb.record`, and so is what
    `toolbox.mate` and `toolbox.mutate` did to each individual."""
    require(hasattr(toolbox, "evaluate"), "register `evaluate` in the toolbox before recording it")
    with outside.record(
        toolbox.evaluate,
        genome,
        direction=direction,
        db=db,
        accept_changes=accept_changes,
        **settings,
    ) as objective:
        watcher = _Watcher(toolbox, objective)
        try:
            yield objective
        finally:
            watcher.restore()


class _Tag:
    """A trail as an individual carries it. Copies share it, and a pickle of it needs no evodb."""

    def __init__(self, block: str, trail: Trail) -> None:
        self.block, self.trail = block, trail

    def __deepcopy__(self, memo: object) -> _Tag:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        values, parents, changes = self.trail
        plain = [(each.id, each._genome) for each in parents], list(map(tuple, changes))
        return tuple, ((self.block, values, *plain),)

    @classmethod
    def unpickled(cls, block: str, values: Any, parents: Any, changes: Any) -> _Tag:
        calls = tuple(Call(id, None, genome) for id, genome in parents)
        return cls(block, Trail(values, calls, tuple(Change(*each) for each in changes)))


class _Watcher:
    """Puts stand-ins into a toolbox. One that outlives the block calls what it stood in for."""

    def __init__(self, toolbox: Any, objective: Objective) -> None:
        self._toolbox, self._objective, self._is_open = toolbox, objective, True
        self._block = uuid.uuid4().hex  # the ids on a tag from another block mean nothing here
        self._originals = dict(vars(toolbox))
        self._evaluate_plainly, self._map_plainly = toolbox.evaluate, toolbox.map
        toolbox.register("evaluate", self._evaluate)
        toolbox.register("map", self._map)
        self._wrap("clone", self._cloning)
        self._wrap("mate", partial(self._breeding, alias="mate"))
        self._wrap("mutate", partial(self._breeding, alias="mutate"))
        self._stand_ins = {
            alias: tool
            for alias, tool in vars(toolbox).items()
            if tool is not self._originals.get(alias)
        }

    def _wrap(self, alias: str, decorator: Callable[[Any], Any]) -> None:
        if isinstance(tool := getattr(self._toolbox, alias, None), partial):
            self._toolbox.decorate(alias, decorator)
        elif tool:
            self._toolbox.register(alias, decorator(tool))

    def restore(self) -> None:
        """What the script itself has registered or decorated in the block stays."""
        self._is_open, tools = False, vars(self._toolbox)
        for alias, stand_in in self._stand_ins.items():
            if tools.get(alias) is stand_in:
                del tools[alias]
                if alias in self._originals:
                    tools[alias] = self._originals[alias]

    def _evaluate(self, individual: Any, *more: Any, **named: Any) -> Any:
        if not self._is_open:
            return self._evaluate_plainly(individual, *more, **named)
        require(
            not (more or named),
            "a recorded `evaluate` takes only the individual; give the rest to toolbox.register",
        )
        return self._answers([individual])[0]

    def _map(self, function: Any, *iterables: Iterable[Any], **named: Any) -> Any:
        if self._is_open and function is self._stand_ins["evaluate"] and len(iterables) == 1:
            return self._answers(list(iterables[0]))
        return self._map_plainly(function, *iterables, **named)

    def _answers(self, individuals: list[Any]) -> list[Any]:
        trails = list(map(self._trail, individuals))
        calls = self._objective.calls(individuals, [each.parentage for each in trails])
        for individual, trail, call in zip(individuals, trails, calls, strict=True):
            self._tag(individual, Trail(trail.values, (call,)))
        return [
            (call.answer,) if call.failed and isinstance(call.answer, float) else call.answer
            for call in calls
        ]

    def _trail(self, individual: Any) -> Trail:
        tag = getattr(individual, _TAG, None)
        if isinstance(tag, tuple):
            tag = _Tag.unpickled(*tag)
        return caught_up(tag.trail if tag and tag.block == self._block else None, individual)

    def _tag(self, individual: Any, trail: Trail) -> None:
        with suppress(AttributeError):  # a plain list can be scored, but not followed
            setattr(individual, _TAG, _Tag(self._block, trail))

    def _cloning(self, function: Any) -> Any:
        """A script's own quick clone may copy only the values and the fitness."""

        @wraps(function)
        def clone(original: Any, *more: Any, **named: Any) -> Any:
            copied = function(original, *more, **named)
            if hasattr(original, _TAG):
                with suppress(AttributeError):
                    setattr(copied, _TAG, getattr(original, _TAG))
            return copied

        return clone

    def _breeding(self, function: Any, alias: str) -> Any:
        name, mutates = _name_of(function) or alias, alias == "mutate"

        @wraps(function)
        def operator(*arguments: Any, **named: Any) -> Any:
            given = _individuals([*arguments, *named.values()]) if self._is_open else []
            sources = list(map(self._trail, given))
            returned = function(*arguments, **named)
            for place, child in enumerate(given):
                own_first = [*sources[place:], *sources[:place]]
                self._tag(child, bred(own_first, name, values_of(child), mutates))
            for place, child in enumerate(_individuals(returned) if given else []):
                if not any(child is each for each in given):
                    values = values_of(child)
                    ordered = nearest_first(sources, values, place)
                    self._tag(child, bred(ordered, name, values, mutates))
            return returned

        return operator


def _individuals(found: Any) -> list[Any]:
    several = isinstance(found, list | tuple) and not hasattr(found, "fitness")
    return [
        each
        for each in (found if several else [found])
        if hasattr(each, "fitness") and isinstance(each, Iterable)
    ]


def _name_of(function: Any) -> str | None:
    """The name of the function behind partials and decorators, which often lack `wraps`."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _name_of(function.func)
    if inspect.isfunction(function) and function.__code__.co_flags & inspect.CO_VARARGS:
        enclosed = [each for each in closure(function).values() if callable(each)]
        if len(enclosed) == 1 and enclosed[0] is not function:
            return _name_of(enclosed[0])
    name = getattr(function, "__name__", type(function).__name__)
    return name if name.isidentifier() else None
