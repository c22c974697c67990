"""Genetic algorithms and gene expression programming, with every event recorded in SQL."""

import lazy_loader

from evodb.platforms import require_posix

# Each name in __init__.pyi is imported on first use, so that `--help` and reading skip Numba.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__ and name != "EvodbError":  # a caller needs that name to catch the refusal
        require_posix()
    return _load(name)
