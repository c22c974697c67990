"""The numbers that a law may hold without anyone having measured them."""

import numpy as np

_SIZES = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 3 / 2, 5 / 2, *range(1, 11))
SIMPLE = np.array(sorted((0, *_SIZES, *(-size for size in _SIZES))))


def nearest_simple(value: float) -> float:
    return float(SIMPLE[np.abs(SIMPLE - value).argmin()])
