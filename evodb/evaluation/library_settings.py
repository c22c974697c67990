"""Libraries' global settings that change a score. A spawned worker would start without them."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple


class _Setting(NamedTuple):
    read: Callable[[Any], Any]  # given the library
    write: Callable[[Any, Any], object]
    default: Any = None  # with which a worker need not import the library


_SETTINGS = {
    "numpy": _Setting(lambda numpy: numpy.geterr(), lambda numpy, modes: numpy.seterr(**modes)),
    "decimal": _Setting(
        lambda decimal: decimal.getcontext(), lambda decimal, context: decimal.setcontext(context)
    ),
    "mpmath": _Setting(
        lambda mpmath: mpmath.mp.prec, lambda mpmath, bits: setattr(mpmath.mp, "prec", bits), 53
    ),
    "jax": _Setting(
        lambda jax: jax.config.jax_enable_x64,
        lambda jax, is_on: jax.config.update("jax_enable_x64", is_on),
        False,
    ),
    "torch": _Setting(
        lambda torch: str(torch.get_default_dtype()).removeprefix("torch."),
        lambda torch, name: torch.set_default_dtype(getattr(torch, name)),
        "float32",
    ),
}


def current_settings() -> dict[str, Any]:
    """By library, for those that this process has imported."""
    values = {
        name: _SETTINGS[name].read(sys.modules[name]) for name in _SETTINGS if sys.modules.get(name)
    }
    return {name: value for name, value in values.items() if value != _SETTINGS[name].default}


def adopt_settings(values: dict[str, Any]) -> None:
    for name, value in values.items():
        if find_spec(name):  # another machine may lack a library that the fitness does not use
            _SETTINGS[name].write(import_module(name), value)
