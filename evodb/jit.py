"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable

# `no_cfunc_wrapper`, `no_cpython_wrapper` and `_nrt` are not in Numba's public interface, so
# tests/gep/test_jit.py checks that each still works. The first two each save about a tenth of the
# compiling, and the last takes a seventh off the interpreter's time on a small table.
_OPTIONS = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


uncached_kernels: list[str] = []  # the names of those for which Numba found no writable folder


def _cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        # Neither the package's folder nor the user's cache is writable. A shared folder such as
        # /tmp is no substitute: Numba would run whatever another user had put there.
        uncached_kernels.append(function.__name__)
        return cast(Function, numba.njit(**options)(function))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, with IEEE arithmetic, and keep the machine code between runs."""
    return _cached(function, **_OPTIONS)


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that allocates nothing, and so counts no references to its array views."""
    return _cached(function, _nrt=False, **_OPTIONS)


def reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel's helper whose sums may be reordered, so that they vectorise."""
    options = {"fastmath": {"reassoc", "contract"}, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call. It is cached as part of them.

    Unlike `njit`, this does not compile it again for each literal number that it is given.
    """
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
