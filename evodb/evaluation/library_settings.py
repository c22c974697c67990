"""Global settings that change a score. A spawned worker would start without them.

The driver reads those of the libraries that it has imported. The worker adopts a library's when
the fitness imports it, so no library is imported for the sake of its settings.
"""

import locale
import logging
import os
import pickle
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from importlib.machinery import ModuleSpec
from inspect import isdatadescriptor
from types import ModuleType
from typing import Any

lazy import cloudpickle

# By the name of a setting, the functions that read and write it.
type _Accessors = dict[str, tuple[Callable[[], Any], Callable[[Any], object]]]
# By library and by name, the pickled values.
type Settings = dict[str, dict[str, bytes]]

_JAX_PLACES = re.compile("platform|visible_devices|_dir$")


def _numpy(numpy: Any) -> _Accessors:
    return {
        "seterr": (numpy.geterr, lambda modes: numpy.seterr(**modes)),
        "seterrcall": (numpy.geterrcall, numpy.seterrcall),
    }


def _scipy_special(special: Any) -> _Accessors:
    return {"seterr": (special.geterr, lambda modes: special.seterr(**modes))}


def _sklearn(sklearn: Any) -> _Accessors:
    return {"set_config": (sklearn.get_config, lambda config: sklearn.set_config(**config))}


def _pandas(pandas: Any) -> _Accessors:
    def read(name: str) -> Any:
        with warnings.catch_warnings(action="ignore"):  # some options are deprecated
            return pandas.get_option(name)

    groups = ("compute", "future", "mode")  # the others are about display and files
    names = [f"{group}.{name}" for group in groups for name in dir(getattr(pandas.options, group))]
    return {name: (partial(read, name), partial(pandas.set_option, name)) for name in names}


def _jax(jax: Any) -> _Accessors:
    """Devices and folders that the environment names are each machine's own affair."""

    def read(name: str) -> Any:
        return jax.config.values[name]

    return {
        name: (partial(read, name), partial(jax.config.update, name))
        for name in jax.config.values
        if not (_JAX_PLACES.search(name) and name.upper() in os.environ)
    }


def _torch(torch: Any) -> _Accessors:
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


def _keras(keras: Any) -> _Accessors:
    config = keras.config
    return {
        name: (getattr(config, name), getattr(config, f"set_{name}"))
        for name in ("x64_mode", "floatx", "epsilon", "image_data_format", "dtype_policy")
        if hasattr(config, name)
    }


def _gmpy2(gmpy2: Any) -> _Accessors:
    """Its context cannot be pickled whole."""
    context = gmpy2.get_context()
    names = [name for name, each in vars(type(context)).items() if isdatadescriptor(each)]
    return {name: _attribute(context, name) for name in names}


def _locale(locale: Any) -> _Accessors:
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


_LIBRARIES: dict[str, Callable[[Any], _Accessors]] = {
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


def current_settings() -> Settings:
    settings: Settings = {library: {} for library in _LIBRARIES if sys.modules.get(library)}
    for library, values in settings.items():
        for name, (read, _) in _accessors(library).items():
            with _left_behind_on_error(f"{library} ({name})"):
                values[name] = cloudpickle.dumps(read())
    return settings


@contextmanager
def adopting(settings: Settings) -> Iterator[None]:
    """For loading the fitness in a worker, which keeps the settings from then on.

    A library gets its settings as soon as it is imported, or JAX would load arrays in single
    precision. Those imported before get theirs at the end: a strict setting would fail the
    imports that the driver had made before it.
    """
    sys.meta_path.insert(0, _ImportWatcher(settings))
    yield
    for library, values in settings.items():
        if sys.modules.get(library):
            _adopt(library, values)


class _ImportWatcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        """What Python would have found, with a loader that goes on to adopt the settings."""
        if name not in self._settings:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and (loader := spec.loader):

            def exec_module(module: ModuleType) -> None:
                loader.exec_module(module)
                _adopt(name, self._settings[name])

            spec.loader = copy(loader)  # other modules may share it
            vars(spec.loader)["exec_module"] = exec_module
        return spec


def _adopt(library: str, values: dict[str, bytes]) -> None:
    for name, (read, write) in _accessors(library).items():
        with _left_behind_on_error(f"{library} ({name})"):
            # Even writing a default can have effects: PyTorch would then intercept every call.
            if name in values and (value := pickle.loads(values[name])) != read():
                write(value)


def _accessors(library: str) -> _Accessors:
    with _left_behind_on_error(library):
        return _LIBRARIES[library](sys.modules[library])
    return {}


@contextmanager
def _left_behind_on_error(what: str) -> Iterator[None]:
    """The fitness may well not depend on it, so the run goes on."""
    try:
        yield
    except Exception as error:
        logging.getLogger("evodb").warning(
            "Workers do not get the global settings of %s: %s. "
            "If the fitness function depends on them, make them inside it.",
            what,
            error,
        )
