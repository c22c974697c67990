"""What the pictures share: colours, and the choice of a scale."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

BLUE, ORANGE, GREEN, RED = "#2f6fdb", "#e8842c", "#1f9e74", "#d9534f"
GREY, INK = "#a3adba", "#1d2733"
PALETTE = [BLUE, ORANGE, GREEN, "#9061d6", RED, "#1aa7c4", "#d45fa8", "#a98b12", "#8a5a44"]
PALETTE += ["#31417f", "#6f9a1f", "#8c2450", "#4f6b72"]


def colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle(PALETTE)))


def scale(values: ArrayLike) -> str:
    """Logarithmic for positive values that span orders of magnitude, or else linear."""
    finite = np.ma.masked_invalid(np.asarray(values, float)).compressed()
    return "log" if len(finite) and 0 < finite.min() < finite.max() / 30 else "linear"
