"""Nearest prototypes for rows of numbers and categories."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import kernel
from hpcclust.kernels.metrics import HAMMING, SQEUCLIDEAN, WIDTH, raw_tile
from hpcclust.kernels.simd import fma, minimum, splat, store, where
from hpcclust.kernels.tiles import HEIGHT


@kernel
def find_prototypes(
    rows: Array,
    columns: Array,
    means: Array,
    modes: Array,
    picks: Array,
    gamma: float,
    panel: Array,
    found: Array,
) -> None:
    """found[:, row] = the cheapest prototype (the first, on a tie) and its cost, padded to whole panels.

    `columns` lists those of `means`, then those of `modes`.
    """
    for start in range(0, len(rows), WIDTH):
        for lane in range(WIDTH):
            row = np.uint64(min(start + lane, len(rows) - 1))
            for place in range(len(columns)):
                panel[np.uint64(place * WIDTH + lane)] = rows[row, np.uint64(columns[place])]
        label, best = splat(0.0, WIDTH), splat(np.inf, WIDTH)
        for first in range(0, len(picks), HEIGHT):
            squares = raw_tile(SQEUCLIDEAN, panel, 0, means, picks, first)
            mismatches = raw_tile(HAMMING, panel, means.shape[1] * WIDTH, modes, picks, first)
            for place in range(HEIGHT):
                cost = fma(mismatches[place], gamma, squares[place])
                label, best = where(cost < best, first + place, label), minimum(cost, best)
        store(found, start, label)
        store(found, found.shape[1] + start, best)
