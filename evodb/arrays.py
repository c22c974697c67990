"""Names for the arrays that a generation is made of."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

NO_INTS: Ints = np.empty(0, np.int64)
NO_FLOATS: Floats = np.empty(0)


def narrowest(largest: int) -> str:
    """The smallest little-endian unsigned type that holds 0 to `largest`."""
    return np.min_scalar_type(largest).newbyteorder("<").str
