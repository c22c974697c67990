"""Genetic algorithms and gene expression programming, with every event recorded in SQL."""

import lazy_loader

# Each name in __init__.pyi is imported on first use, so that `--help` and reading skip Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
