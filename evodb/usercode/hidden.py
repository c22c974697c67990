"""What `objects.parts` misses in the objects of Python and of well-known libraries."""

import copyreg
import gc
import io
import queue
import sys
import threading
import weakref
from collections.abc import MappingView
from functools import partial
from pathlib import PurePath
from types import FrameType, FunctionType, GetSetDescriptorType, ModuleType
from typing import Any

from evodb.usercode.loading import is_users_class, is_users_file
from evodb.usercode.objects import closure, is_wrapper, package
from evodb.usercode.reach import is_simple

_WITHOUT_MEANING = (
    type(threading.Lock()),
    type(threading.RLock()),
    queue.SimpleQueue,
    GetSetDescriptorType,
)
_PICKLING_METHODS = {"__getstate__", "__reduce__", "__reduce_ex__"}


def better_parts(value: Any) -> list[Any] | None:
    """The parts of an object that has no pickle, or has addresses or unset memory in it."""
    kind = type(value)
    ancestors = {f"{package(each)}.{each.__name__}" for each in kind.__mro__}
    if "scipy.cKDTree" in ancestors:
        return [kind, value.data, value.boxsize, getattr(value, "__dict__", None)]
    if "scipy.UnivariateSpline" in ancestors:
        return [kind, value.get_knots(), value.get_coeffs(), value.ext]
    if "torch.Tensor" in ancestors:
        return [str(value.dtype), value.numpy(force=True)]
    if "matplotlib.Artist" in ancestors:
        return [kind]
    if "ctypes.CDLL" in ancestors:
        return [PurePath(value._name or "").name]
    if "operator.methodcaller" in ancestors or (package(kind) == "pandas" and _is_scalar(value)):
        return [value.__reduce__()]
    if issubclass(kind, MappingView | memoryview):
        return [list(value)]
    if issubclass(kind, weakref.ref):
        return [value()]
    if kind in copyreg.dispatch_table:  # as with a regular expression, or a ufunc
        return [copyreg.dispatch_table[kind](value), *users_callables(value, depth=0)]
    return None


def _is_scalar(value: Any) -> bool:
    return hasattr(value, "to_numpy") and not hasattr(value, "ndim")


def more_parts(value: Any) -> list[Any]:
    """What else gives an object its meaning, beside its `parts`."""
    kind = type(value)
    if issubclass(kind, partial) and is_wrapper(value):
        return [value.func, value.args, value.keywords]
    if package(kind) == "pandas" and hasattr(value, "to_numpy"):
        dtypes = value.dtypes if value.ndim == 2 else [value.dtype]
        return [dtype for dtype in dtypes if dtype.name == "category"]
    if package(kind) == "numba" and is_wrapper(value):  # its attributes are mostly compiled code
        return [getattr(value, "targetoptions", None)]
    if is_users_class(kind):
        own_names = {name for each in filter(is_users_class, kind.__mro__) for name in vars(each)}
        return [getattr(value, "__dict__", None)] if own_names & _PICKLING_METHODS else []
    return _options(value) if is_wrapper(value) else []


def needs_no_parts(value: Any) -> bool:
    """Whether nothing is lost if only the class and the attributes of an object are known."""
    kind = type(value)
    if issubclass(kind, io.IOBase):
        return value.closed or not value.readable()
    return issubclass(kind, _WITHOUT_MEANING) or kind.__name__ == "_abc_data"


def enclosed_parts(function: FunctionType) -> list[Any]:
    """What a library's function holds beside simple values, if it was made for the user."""
    if "<locals>" not in function.__code__.co_qualname or _is_importable(function):
        return []
    values = closure(function).values()
    enclosed = [each for each in values if not is_simple(each) and not _is_bookkeeping(each)]
    defaults = [each for each in (function.__defaults__, function.__kwdefaults__) if each]
    return enclosed + defaults + _options(function)


def _is_importable(function: FunctionType) -> bool:
    """Whether a library offers this very function under its name."""
    found: Any = sys.modules.get(function.__module__)
    if not found or is_users_file(getattr(found, "__file__", None) or "<main>"):
        return False
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found) is function


def _is_bookkeeping(value: Any) -> bool:
    """Whether it is like the cache of `singledispatch`, or the guard of a dataclass's `repr`."""
    return type(value) is weakref.WeakKeyDictionary or (type(value) is set and not value)


def _options(wrapper: Any) -> list[Any]:
    """The attributes of a library's wrapper, apart from its name and the like."""
    return [
        (name, value)
        for name, value in sorted(vars(wrapper).items())
        if not name.startswith("__") and name != "cache_parameters"
    ]


def users_callables(holder: Any, depth: int = 3) -> list[Any]:
    """The user's functions that an object keeps alive, as the garbage collector sees it."""
    found = []
    for each in gc.get_referents(holder):
        kind = type(each)
        if kind is FunctionType:
            if is_users_file(each.__code__.co_filename) or each.__closure__:
                found.append(each)
        elif issubclass(kind, type | ModuleType | FrameType):
            continue
        elif callable(each) and (kind is partial or is_users_class(kind) or is_wrapper(each)):
            found.append(each)
        elif depth:
            found += users_callables(each, depth - 1)
    return found
