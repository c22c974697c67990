"""The built-in strategies. Importing a file of this package is what lists its strategy."""

import pkgutil
from importlib import import_module

from evodb import strategies
from evodb.strategies.base import STRATEGIES

__all__ = ["STRATEGIES"]

for _module in pkgutil.iter_modules(strategies.__path__):
    import_module(f"{strategies.__name__}.{_module.name}")
