"""How large a table and its numbers may be."""

import numpy as np

from evodb.arrays import Floats
from evodb.errors import EvodbError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 50_000_000
MAX_CLASSES = 100
MAX_BYTES = 1_500_000_000
# Fitting sums the squares of a column, and those must stay within the range of a float.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-140, 1e140


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is past a limit. Call this before making room for it."""
    for what, count, limit in (
        ("rows", rows, MAX_ROWS),
        ("columns", columns, MAX_COLUMNS),
        ("cells", rows * columns, MAX_CELLS),
    ):
        if count > limit:
            raise EvodbError(f"{source} has {count:,} {what}; the limit is {limit:,}")


def check_magnitude(subject: str, values: Floats) -> None:
    """Refuse a training column whose numbers are too large, or all too small, to be squared."""
    largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
    if largest and not MIN_MAGNITUDE <= largest <= MAX_MAGNITUDE:
        raise EvodbError(
            f"the largest magnitude in {subject} is {largest:.3g}, but fitting needs one from "
            f"{MIN_MAGNITUDE:g} to {MAX_MAGNITUDE:g}; change its unit, or take its logarithm"
        )
