"""The volume of a union of boxes that all have one corner at the origin.

A front's hypervolume is such a volume. Each row of `sides` is the side lengths of one box.
"""

import moocore
import numpy as np

from evodb.arrays import Floats

# The exact volume takes time exponential in the dimensions. By dimensions, these many boxes take
# about a second.
_EXACT_BOXES = {5: 5000, 6: 600, 7: 200, 8: 100, 9: 60, 10: 45, 11: 35, 12: 28, 13: 20, 14: 18}
_FEW_BOXES = 12  # moocore adds up so few by inclusion and exclusion
_MOOCORE_DIMENSIONS = 31  # it refuses more
_POLAR_DIMENSIONS = 15  # past this, the error of moocore's estimate grows beyond 1%
_COMPARISONS = 500_000_000  # the work that sampling may do


def can_be_exact(sides: Floats) -> bool:
    """Whether the exact volume is quick to compute."""
    boxes, dimensions = len(sides), int(sides.shape[1])
    if dimensions <= 4:
        return True
    return dimensions <= _MOOCORE_DIMENSIONS and boxes <= _EXACT_BOXES.get(dimensions, _FEW_BOXES)


def exact_volume(sides: Floats) -> float:
    return float(moocore.hypervolume(-sides, ref=np.zeros(sides.shape[1])))


def estimated_volume(sides: Floats) -> float:
    """An estimate that is the same on every call."""
    dimensions = sides.shape[1]
    # moocore casts rays evenly in all directions, which works only if the axes have like scales.
    scales = sides.max(axis=0)
    if dimensions <= _POLAR_DIMENSIONS:
        share = moocore.hv_approx(-sides / scales, ref=np.zeros(dimensions), seed=0)
        return float(share * scales.prod())
    return _sampled_volume(sides)


def _sampled_volume(sides: Floats) -> float:
    """Karp and Luby's estimate: draw points from the boxes, in proportion to their volumes, and
    count each point as 1 / the number of boxes that hold it."""
    rng = np.random.default_rng(0)
    samples = int(np.clip(_COMPARISONS // sides.size, 5_000, 100_000))
    log_volumes = np.log(sides).sum(axis=1)  # a product of many sides may overflow
    volumes = np.exp(log_volumes - log_volumes.max())
    drawn = sides[rng.choice(len(sides), samples, p=volumes / volumes.sum())]
    points = drawn * rng.random(drawn.shape)
    holders = sum((points <= box).all(axis=1) for box in sides)
    return float(np.exp(log_volumes.max()) * volumes.sum() * np.mean(1 / holders))
