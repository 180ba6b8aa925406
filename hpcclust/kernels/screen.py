"""What both screening passes share.

Screening works in float32 on (value - origin) * scale, which puts typical rows near 1. It only ever
proves that a centre is nearest; rows that it cannot decide go to the exact distance.
"""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import inlined, kernel

ROUNDOFF = 2.0**-24
UNDERFLOW = np.float32(2.0**-70)  # covers squared terms too small for float32
# A centre beyond REACH is pulled in to it. That keeps lower bounds valid, and upper ones are not
# trusted above TRUSTED, a squared length far inside it.
REACH = 2.0**45
TRUSTED = np.float32(2.0**70)
ABSENT = np.float32(2.0**120)  # the squared distance of a padding centre
SHRINK = np.float32(1 - 2.0**-21)  # rounds a bound toward the safe side
GROW = np.float32(1 + 2.0**-21)


@inlined
def screened(value: float, origin: float, scale: float) -> float:
    return min(max((value - origin) * scale, -REACH), REACH)


@inlined
def screened_length(squared: float, scale: float) -> np.float32:
    return np.float32(np.sqrt(squared) * scale)


@kernel
def measure_drift(before: Array, after: Array, scale: float, drift: Array) -> None:
    """An upper bound on how far each centre moved, in screening units."""
    for center in range(after.shape[0]):
        drift[center] = screened_length(squared_distance(before, center, after, center), scale) * GROW
