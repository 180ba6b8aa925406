"""First looks at a block of rows."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import mix
from hpcclust.kernels.jit import kernel
from hpcclust.kernels.simd import (
    absolute,
    float_bits,
    lane_bits,
    lane_max,
    lane_min,
    load_first,
    maximum,
    minimum,
    where,
)


@kernel
def magnitude_range(rows: Array) -> tuple[float, float]:
    """The least non-zero and the greatest absolute value. The greatest is infinite if there is a NaN."""
    greatest = load_first(rows, 0, 0, 16)
    least = greatest + np.inf
    for start in range(0, rows.size, 16):
        values = absolute(load_first(rows, start, min(rows.size - start, 16), 16))
        if lane_bits(values < np.inf) != 0xFFFF:
            return 0.0, np.inf
        greatest = maximum(values, greatest)
        least = minimum(where(values > 0, values, np.inf), least)
    return np.float64(lane_min(least)), np.float64(lane_max(greatest))


@kernel
def hash_rows(rows: Array, hashes: Array) -> None:
    """A 64-bit hash of each row's values, in which -0.0 equals 0.0."""
    for row in range(rows.shape[0]):
        digest = np.uint64(0)
        for column in range(rows.shape[1]):
            digest = mix(digest, float_bits(rows[row, column] + 0.0))
        hashes[row] = digest
