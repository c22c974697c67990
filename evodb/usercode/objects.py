"""What an object is made of: mostly what pickling it would save."""

import copyreg
import gc
import io
import queue
import sys
import threading
import weakref
from collections.abc import MappingView
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import FrameType, FunctionType, GetSetDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from evodb.usercode.loading import is_users_class, is_users_file
from evodb.usercode.transient import RANDOM_GENERATORS

ATOMS = {type(None), type(...), bool, int, float, complex, str}
INCIDENTAL_NAMES = {"__doc__", "__module__", "__firstlineno__", "__file__", "__name__"}
_WITHOUT_MEANING = (
    type(threading.Lock()),
    type(threading.RLock()),
    io.IOBase,
    queue.SimpleQueue,
    GetSetDescriptorType,
)
_PICKLING_METHODS = ("__getstate__", "__reduce__", "__reduce_ex__")


def parts(value: Any) -> list[Any]:
    """The parts of an object that is neither a container nor code. It raises if there are none."""
    kind = type(value)
    if issubclass(kind, RANDOM_GENERATORS) or kind.__name__ == "_Environ":
        return []
    if kind in (np.ndarray, np.memmap):
        if value.dtype.hasobject or value.dtype.names:
            return [value.shape, value.dtype.names, value.ravel().tolist()]
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return [value.shape, value.dtype.str, xxh3_128_hexdigest(data)]
    if _is_from("pandas", value) and hasattr(value, "to_numpy"):
        if value.ndim == 2:
            return [value.index, *((name, column.to_numpy()) for name, column in value.items())]
        return [getattr(value, "index", None), value.to_numpy()]
    if issubclass(kind, PurePath):
        return [str(value)]
    if kind is property:
        return [value.fget, value.fset]
    if kind in (MethodType, staticmethod, classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if _is_wrapper(value):
        return [kind, vars(value) if is_users_class(kind) else value.__wrapped__]
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    _, *arguments_and_state = reduced[:3]
    return [kind, *arguments_and_state, *(list(items or ()) for items in reduced[3:5])]


def steady_parts(value: Any) -> list[Any] | None:
    """The parts of an object whose pickle holds addresses or unset memory; else None."""
    ancestors = {f"{_package(kind)}.{kind.__name__}" for kind in type(value).__mro__}
    if "scipy.cKDTree" in ancestors:
        return [type(value), value.data, value.boxsize, getattr(value, "__dict__", None)]
    if "scipy.UnivariateSpline" in ancestors:
        return [type(value), value.get_knots(), value.get_coeffs(), value.ext]
    if "torch.Tensor" in ancestors:
        return [str(value.dtype), value.numpy(force=True)]
    if "matplotlib.Artist" in ancestors:
        return [type(value)]
    if "ctypes.CDLL" in ancestors:
        return [PurePath(value._name or "").name]
    return None


def contents(value: Any) -> list[Any]:
    """What else gives an object its meaning, beside its `parts`."""
    kind = type(value)
    if issubclass(kind, partial):
        return [value.func, value.args, value.keywords] if _is_wrapper(value) else []
    if kind is np.ufunc:  # `np.frompyfunc` holds a function, but pickles as a name
        return _users_callables(value, depth=0)
    if kind is np.vectorize:
        return [each for each in (value.otypes, value.excluded, value.signature) if each]
    if _is_from("pandas", value) and hasattr(value, "to_numpy"):
        dtypes = value.dtypes if value.ndim == 2 else [value.dtype]
        return [dtype for dtype in dtypes if dtype.name == "category"]
    if is_users_class(kind):
        own_pickling = any(
            name in vars(each)
            for each in filter(is_users_class, kind.__mro__)
            for name in _PICKLING_METHODS
        )
        return [vars(value)] if own_pickling and hasattr(value, "__dict__") else []
    # Numba's wrappers hold compiled code, and those of NumPy's functions hold no options.
    if _is_wrapper(value) and _package(kind) not in ("numba", "numpy"):
        return _options(value)
    if _is_from("operator", value):  # a `methodcaller` pickles its keywords in a partial
        return [each for each in value.__reduce__()[:1] if type(each) is partial]
    return []


def contents_of_unpicklable(value: Any) -> tuple[list[Any], bool]:
    """What can be found in an object that has no `parts`, and whether that is all."""
    kind = type(value)
    if issubclass(kind, _WITHOUT_MEANING) or kind.__name__ in ("_abc_data", "PyCapsule"):
        return [], True
    with suppress(Exception):
        if issubclass(kind, MappingView | memoryview):
            return [list(value)], True
        if issubclass(kind, weakref.ref):
            return [value()], True
        if kind in copyreg.dispatch_table:  # as with a regular expression, or a ufunc
            return [copyreg.dispatch_table[kind](value), *_users_callables(value, depth=0)], True
        if _is_from("pandas", value):  # as with a time stamp
            return [value.__reduce__()], True
    callables: list[Any] = []
    with suppress(Exception):
        callables = _users_callables(value)
    is_callback = _is_from("ctypes", value) and bool(callables)
    return callables, is_callback


def _options(wrapper: Any) -> list[Any]:
    """The attributes of a library's wrapper, apart from its name and the like."""
    attributes = {
        name: value
        for name, value in sorted(vars(wrapper).items())
        if not name.startswith("__") and name != "cache_parameters"
    }
    return [attributes] if attributes else []


def closure_parts(function: FunctionType) -> list[Any]:
    """The functions and simple options that a library's decorator or factory has enclosed."""
    return [value for value in closure(function).values() if _is_simple(value)]


def closure_contents(function: FunctionType) -> list[Any]:
    """What else a library's function holds, if it was made for the user."""
    if "<locals>" not in function.__code__.co_qualname or _is_importable(function):
        return []
    enclosed = [
        value
        for value in closure(function).values()
        if not _is_simple(value) and not _is_bookkeeping(value)
    ]
    defaults = [each for each in (function.__defaults__, function.__kwdefaults__) if each]
    return enclosed + defaults + _options(function)


def _is_bookkeeping(value: Any) -> bool:
    """Whether it is like the cache of `singledispatch`, or the guard of a dataclass's `repr`."""
    return type(value) is weakref.WeakKeyDictionary or (type(value) is set and not value)


def _is_simple(value: Any) -> bool:
    return type(value) in ATOMS or callable(value)


def _users_callables(holder: Any, depth: int = 3) -> list[Any]:
    """The user's functions that an object keeps alive, as the garbage collector sees it."""
    found = []
    for each in gc.get_referents(holder):
        if _is_users_callable(each):
            found.append(each)
        elif depth and not issubclass(type(each), type | ModuleType | FunctionType | FrameType):
            found += _users_callables(each, depth - 1)
    return found


def _is_users_callable(value: Any) -> bool:
    kind = type(value)
    if kind is FunctionType:
        return is_users_file(value.__code__.co_filename) or bool(value.__closure__)
    if kind is MethodType:
        return _is_users_callable(value.__func__)
    if callable(value) and _is_wrapper(value) and type(value.__wrapped__) is FunctionType:
        return True
    return callable(value) and (kind is partial or is_users_class(kind))


def _is_importable(function: FunctionType) -> bool:
    """Whether a library offers this very function under its name."""
    module = sys.modules.get(function.__module__)
    if not module or is_users_file(getattr(module, "__file__", None) or "<main>"):
        return False
    found: Any = module
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found) is function


def closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has not been assigned yet
            values[name] = cell.cell_contents
    return values


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _is_from(package: str, value: Any) -> bool:
    return _package(type(value)) == package


def _is_wrapper(value: Any) -> bool:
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
