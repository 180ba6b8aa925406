"""A random projection that reads each value once."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import kernel
from hpcclust.kernels.simd import convert, fma, load, load_first, splat, store

FOLDED_WIDTH = 64


@kernel
def fold_rows(rows: Array, origin: Array, factors: Array, folded: Array) -> None:
    """Add (value - origin) x factor to the folded columns in turn. Both are padded to whole turns."""
    width = rows.shape[1]
    for row in range(len(rows)):
        total = splat(0.0, FOLDED_WIDTH)
        for first in range(0, width, FOLDED_WIDTH):
            if first + FOLDED_WIDTH <= width:
                values = load(rows, row * width + first, FOLDED_WIDTH)
            else:
                values = load_first(rows, row * width + first, width - first, FOLDED_WIDTH)
            gaps = convert(values, np.float64) - load(origin, first, FOLDED_WIDTH)
            total = fma(gaps, load(factors, first, FOLDED_WIDTH), total)
        store(folded, row * FOLDED_WIDTH, total)
