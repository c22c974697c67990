"""Users' numbers as floats. `np.asarray(values, float)` would drop masks and imaginary parts."""

import math
from itertools import chain
from typing import Any

import numpy as np

from evodb.arrays import Array, Floats
from evodb.errors import EvodbError

_PLAIN_NUMBERS = {float, int, bool, np.float64, np.int64}


def as_floats(values: Any, what: str) -> Floats:
    """A number, array, nested list or DataFrame as floats, with NaN for each missing cell.

    Anything but real numbers is refused; `what` names the values, as in "the inputs". The result
    may share memory with `values`.
    """
    try:
        numbers = _as_numbers(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise EvodbError(f"{what} must be real numbers: {error}") from None
    if numbers.dtype.kind != "c":
        return numbers
    imaginary = (numbers.imag != 0) & ~np.isnan(numbers.real)
    if imaginary.any():
        raise EvodbError(f"{what} must be real numbers, not {numbers[imaginary][0]}")
    return numbers.real.astype(np.float64)


def real_or_nan(values: Any) -> Floats:
    """A function's result as floats. Where it is masked or not real, the function is undefined."""
    numbers = _as_numbers(values)
    if numbers.dtype.kind != "c":
        return numbers
    return np.where(numbers.imag == 0, numbers.real, np.nan)


def unmasked(values: Any) -> Any:
    """The values with NaN in each masked cell. If they hold no masked array, the same object."""
    if isinstance(values, np.ma.MaskedArray):
        if not np.ma.is_masked(values):
            return values.data
        cells = values.data if values.dtype.kind in "fciub" else values.data.astype(object)
        return np.where(values.mask, np.nan, cells)[()]
    if isinstance(values, list | tuple) and _holds_masked_array(values):
        return [unmasked(each) for each in values]
    return values


def is_missing(cell: Any) -> bool:
    """Whether one cell is None, NaN, masked or pandas' NA."""
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or cell is np.ma.masked or type(cell).__name__ == "NAType"


def _as_numbers(values: Any) -> Array:
    """An array of float64, or of complex numbers if there may be any."""
    array = np.asarray(unmasked(values))
    if array.dtype.kind in "mM":  # NumPy would convert times without an error
        raise TypeError(f"the type is {array.dtype}")
    if array.dtype.kind == "O":
        cells = [math.nan if is_missing(cell) else complex(cell) for cell in array.flat]
        return np.array(cells, complex).reshape(array.shape)
    return array if array.dtype.kind == "c" else array.astype(np.float64, copy=False)


def _holds_masked_array(items: list[Any] | tuple[Any, ...]) -> bool:
    # Every generation's scores pass through here, so types are gathered without a Python loop.
    types = set(map(type, items))
    if types <= _PLAIN_NUMBERS:
        return False
    if any(issubclass(each, np.ma.MaskedArray) for each in types):
        return True
    if not any(issubclass(each, list | tuple) for each in types):
        return False
    if not types <= {list, tuple}:
        items = [item for item in items if isinstance(item, list | tuple)]
    return _holds_masked_array(list(chain.from_iterable(items)))
