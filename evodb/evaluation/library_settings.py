"""The global settings that change a score, and how each library lets them be read and written."""

import locale
import os
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from inspect import isdatadescriptor
from typing import Any

# By the name of a setting, the functions that read and write it.
type Accessors = dict[str, tuple[Callable[[], Any], Callable[[Any], object]]]

_JAX_PLACES = re.compile("platform|visible_devices|_dir$")


def _numpy(numpy: Any) -> Accessors:
    return {
        "seterr": (numpy.geterr, lambda modes: numpy.seterr(**modes)),
        "seterrcall": (numpy.geterrcall, numpy.seterrcall),
    }


def _scipy_special(special: Any) -> Accessors:
    return {"seterr": (special.geterr, lambda modes: special.seterr(**modes))}


def _sklearn(sklearn: Any) -> Accessors:
    return {"set_config": (sklearn.get_config, lambda config: sklearn.set_config(**config))}


def _pandas(pandas: Any) -> Accessors:
    def read(name: str) -> Any:
        with warnings.catch_warnings(action="ignore"):  # some options are deprecated
            return pandas.get_option(name)

    groups = ("compute", "future", "mode")  # the others are about display and files
    names = [f"{group}.{name}" for group in groups for name in dir(getattr(pandas.options, group))]
    return {name: (partial(read, name), partial(pandas.set_option, name)) for name in names}


def _jax(jax: Any) -> Accessors:
    """Devices and folders that the environment names are each machine's own affair."""

    def read(name: str) -> Any:
        return jax.config.values[name]

    return {
        name: (partial(read, name), partial(jax.config.update, name))
        for name in jax.config.values
        if not (_JAX_PLACES.search(name) and name.upper() in os.environ)
    }


def _torch(torch: Any) -> Accessors:
    return {
        "default dtype": (torch.get_default_dtype, torch.set_default_dtype),
        "default device": (torch.get_default_device, torch.set_default_device),
        "matmul precision": (
            torch.get_float32_matmul_precision,
            torch.set_float32_matmul_precision,
        ),
        # The mode says both whether algorithms are deterministic, and whether only to warn.
        "determinism": (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
        "grad mode": (torch.is_grad_enabled, torch.set_grad_enabled),
        "cudnn.deterministic": _attribute(torch.backends.cudnn, "deterministic"),
    }


def _keras(keras: Any) -> Accessors:
    config = keras.config
    return {
        name: (getattr(config, name), getattr(config, f"set_{name}"))
        for name in ("x64_mode", "floatx", "epsilon", "image_data_format", "dtype_policy")
        if hasattr(config, name)
    }


def _gmpy2(gmpy2: Any) -> Accessors:
    """Its context cannot be pickled whole."""
    context = gmpy2.get_context()
    names = [name for name, each in vars(type(context)).items() if isdatadescriptor(each)]
    return {name: _attribute(context, name) for name in names}


def _locale(locale: Any) -> Accessors:
    """`setlocale` also reads. Python sets the other category, LC_CTYPE, from the environment."""
    names = ("LC_COLLATE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")
    functions = {name: partial(locale.setlocale, getattr(locale, name)) for name in names}
    return {name: (function, function) for name, function in functions.items()}


def _attribute(owner: Any, name: str) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    return partial(getattr, owner, name), partial(setattr, owner, name)


def _error_filters() -> list[tuple[Any, ...]]:
    """The warnings filters down to the last that raises. Those ahead of it may make exceptions."""
    filters = list(warnings.filters)
    while filters and filters[-1][0] != "error":
        filters.pop()
    return [
        (action, _pattern(message), _full_name(category), _pattern(module), line)
        for action, message, categories, module, line in filters
        for category in (categories if isinstance(categories, tuple) else [categories])
    ]


def _add_filters(filters: list[tuple[Any, ...]]) -> None:
    for action, message, (home, name), module, line in reversed(filters):
        category: Any = getattr(sys.modules.get(home), name, None)
        category = category or _StandIn(name, (Warning,), {"__module__": home})
        warnings.filterwarnings(action, message, category, module, line)


def _pattern(expression: re.Pattern[str] | str | None) -> str:
    return expression.pattern if isinstance(expression, re.Pattern) else expression or ""


def _full_name(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__qualname__


class _StandIn(type):
    """Matches the category of warnings that has its name, whose module need not be imported."""

    def __subclasscheck__(cls, other: type) -> bool:
        return _full_name(cls) in map(_full_name, other.__mro__)


LIBRARIES: dict[str, Callable[[Any], Accessors]] = {
    "numpy": _numpy,
    "scipy.special": _scipy_special,
    "sklearn": _sklearn,
    "pandas": _pandas,
    "jax": _jax,
    "torch": _torch,
    "keras": _keras,
    "mpmath": lambda mpmath: {"precision": _attribute(mpmath.mp, "prec")},
    "gmpy2": _gmpy2,
    "decimal": lambda decimal: {"context": (decimal.getcontext, decimal.setcontext)},
    locale.__name__: _locale,  # imported here, as `time.strftime` obeys it without an import
    "sys": lambda sys: {"recursion limit": (sys.getrecursionlimit, sys.setrecursionlimit)},
    # Last, since writing another setting may warn.
    "warnings": lambda _: {"filters": (_error_filters, _add_filters)},
}
