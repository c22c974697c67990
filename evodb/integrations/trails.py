"""Follows an individual of another library through its operators, from one call to the next."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from operator import ne
from typing import Any, NamedTuple

from evodb.outside import OTHER, Call, Change, Parentage

Values = list[Any] | dict[str, Any]


def values_of(individual: Any) -> Values:
    """A plain copy, which later operators cannot change."""
    if isinstance(individual, Mapping):
        return deepcopy(dict(individual))
    values: list[Any] = individual.tolist() if hasattr(individual, "tolist") else list(individual)
    return deepcopy(values) if list in map(type, values) else values


class Trail(NamedTuple):
    """`values`, and how they were made. Without parents their origin is unknown."""

    values: Values
    parents: tuple[Call, ...] = ()
    changes: tuple[Change, ...] = ()

    def changed(self, operator: str, values: Values, mutates: bool = True) -> Trail:
        if values == self.values:
            return self
        changes = (*self.changes, Change(operator, values, mutates)) if self.parents else ()
        return Trail(values, self.parents, changes)

    @property
    def parentage(self) -> Parentage:
        return Parentage(self.parents, self.changes)


def caught_up(trail: Trail | None, individual: Any) -> Trail:
    """The trail with whatever the script has done to the individual since it was last seen."""
    values = values_of(individual)
    return trail.changed(OTHER, values) if trail else Trail(values)


def nearest_first(sources: Sequence[Trail], values: Values, place: int) -> list[Trail]:
    """The sources of a new object, led by the one that it shares most with. A tie goes to the
    source whose place among the arguments is the child's among the results."""
    place %= len(sources)
    rotated = [*sources[place:], *sources[:place]]
    return sorted(rotated, key=lambda each: sum(_differences(each.values, values)))


def bred(sources: Sequence[Trail], operator: str, values: Values, mutates: bool) -> Trail:
    """The trail of what an operator made of the first source, with the others as partners.

    A partner is a parent only if the child changed at a locus where the two differed.
    """
    for source in sources:
        if source.values == values:
            return source
    first, *partners = sorted(sources, key=lambda each: not each.parents)
    parents = {each.id: each for each in first.parents}
    changed = _differences(first.values, values) if partners else []
    for partner in partners:
        if any(map(min, changed, _differences(first.values, partner.values), strict=False)):
            parents |= {each.id: each for each in partner.parents}
    return first.changed(operator, values, mutates)._replace(parents=tuple(parents.values()))


def _differences(one: Any, other: Any) -> list[bool]:
    if isinstance(one, dict):
        return [value != other.get(name) for name, value in one.items()]
    return list(map(ne, one, other, strict=False))
