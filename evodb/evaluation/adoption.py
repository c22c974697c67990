"""Carries the libraries' global settings to a spawned worker, which would start without them.

The driver reads those of the libraries that it has imported. The worker adopts a library's when
the fitness imports it, so no library is imported for the sake of its settings.
"""

import logging
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

lazy import cloudpickle

from evodb.evaluation.library_settings import LIBRARIES, Accessors

# By library and by name, the pickled values.
type Settings = dict[str, dict[str, bytes]]


def current_settings() -> Settings:
    settings: Settings = {library: {} for library in LIBRARIES if sys.modules.get(library)}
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


def _accessors(library: str) -> Accessors:
    with _left_behind_on_error(library):
        return LIBRARIES[library](sys.modules[library])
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
