"""What an object is made of: mostly what pickling it would save."""

import os
import random
from contextlib import suppress
from pathlib import PurePath
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from evodb.usercode.loading import is_users_class

ATOMS = {type(None), type(...), bool, int, float, complex, str}
INCIDENTAL_NAMES = {"__doc__", "__module__", "__firstlineno__", "__file__", "__name__"}
RANDOM_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def digest(plain: Any) -> str:
    return xxh3_128_hexdigest(ascii(plain).encode())


def parts(value: Any) -> list[Any]:
    """The parts of an object that is neither a container nor code. It raises if there are none."""
    kind = type(value)
    if issubclass(kind, (*RANDOM_GENERATORS, type(os.environ))):
        return []
    if kind in (np.ndarray, np.memmap):
        if value.dtype.hasobject or value.dtype.names:
            return [value.shape, value.dtype.names, value.ravel().tolist()]
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return [value.shape, value.dtype.str, xxh3_128_hexdigest(data)]
    if package(kind) == "pandas" and hasattr(value, "to_numpy"):
        if value.ndim == 2:
            return [value.index, *((name, column.to_numpy()) for name, column in value.items())]
        return [getattr(value, "index", None), value.to_numpy()]
    if issubclass(kind, PurePath):
        return [str(value)]
    if kind is property:
        return [value.fget, value.fset]
    if kind in (MethodType, staticmethod, classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if is_wrapper(value):
        return [kind, vars(value) if is_users_class(kind) else value.__wrapped__]
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    _, *arguments_and_state = reduced[:3]
    return [kind, *arguments_and_state, *(list(items or ()) for items in reduced[3:5])]


def closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has not been assigned yet
            values[name] = cell.cell_contents
    return values


def package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_wrapper(value: Any) -> bool:
    """Whether it stands for a function, as those of Numba and `lru_cache` do."""
    return "__wrapped__" in getattr(value, "__dict__", ())


def text(plain: Any) -> str:
    """The `repr` of an atom, or of a list of atoms."""
    try:
        return repr(plain)
    except ValueError:  # an integer is too long to print in decimal
        return hex(plain) if type(plain) is int else ",".join(map(text, plain))


def sort_key(value: Any, depth: int = 3) -> str:
    """A key that depends on neither hashes nor addresses."""
    if type(value) in ATOMS or isinstance(value, bytes | np.generic | PurePath):
        return text(value)
    if not depth or isinstance(value, type | FunctionType):
        return str(getattr(value, "__qualname__", ""))
    if isinstance(value, set | frozenset):
        return str(sorted(sort_key(item, depth - 1) for item in value))
    with suppress(Exception):
        if isinstance(value, tuple | list | dict):
            items = value.values() if isinstance(value, dict) else value
            return str([sort_key(item, depth - 1) for item in items])
        return str([sort_key(part, depth - 1) for part in parts(value)])
    return ""
