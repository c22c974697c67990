"""The values that a choice offers, and the items that a permutation orders."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from evodb.errors import EvodbError, listing, require

Option = str | int | float | bool | None
OPTION_TYPES = "text, numbers, booleans or None"


def as_python(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value


def is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def in_fixed_order[Values](given: Values) -> Values | list[Any]:
    """Each process gives a set of text another order, which a seed or a resume could not repeat."""
    if isinstance(given, set | frozenset) and not all(isinstance(it, Number) for it in given):
        return sorted(given, key=repr)
    return given


def are_options(values: Iterable[Any]) -> bool:
    return all(isinstance(value, Option) for value in values)


def position(options: Sequence[Option], value: Any) -> int | None:
    """Python takes 1, 1.0 and True for equal, but to scikit-learn, say, they differ."""
    value = as_python(value)
    if is_collection(value):
        return None
    equal = [place for place, option in enumerate(options) if option == value]
    same = [place for place in equal if type(options[place]) is type(value)]
    return same[0] if same else equal[0] if len(equal) == 1 else None


def checked_items(given: Any) -> list[Option]:
    """The items of a permutation."""
    is_list = is_collection(given) and not isinstance(given, set | frozenset)  # a set has no order
    require(is_list, f"a permutation needs a whole number or a list of items, not {given!r}")
    items = [as_python(item) for item in given]
    require(items and are_options(items), f"a permutation needs items that are {OPTION_TYPES}")
    require(len(set(items)) == len(items), "a permutation needs items that all differ")
    return items


def positions(items: Sequence[Option], order: Any) -> list[int]:
    """Where each item of an order is among `items`."""
    places = {item: place for place, item in enumerate(items)}
    given = list(map(as_python, order)) if is_collection(order) else []
    if not (are_options(given) and len(given) == len(places) and set(given) == set(places)):
        raise EvodbError(f"an order of {listing(list(map(repr, items)))}, not {order!r}")
    return [places[item] for item in given]
