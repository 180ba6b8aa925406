"""k-means++ on rows that one process holds."""

import numpy as np

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.kernels.seeding import STRIPE, TRIALS, greedy_plus_plus
from hpcclust.parallel.streams import stream_key


def plus_plus(rows: Array, weights: Array, count: int, seed: int) -> Array:
    """The positions of `count` well-spread rows; fewer if there are no more distinct ones of any weight."""
    n_rows, width = rows.shape
    padded = round_up(n_rows, STRIPE)
    padded_rows, padded_weights = np.zeros((padded, width)), np.zeros(padded)
    padded_rows[:n_rows], padded_weights[:n_rows] = rows, weights
    stripes = aligned_zeros((padded // STRIPE, width, STRIPE), np.float64)
    stripes[:] = padded_rows.reshape(-1, STRIPE, width).transpose(0, 2, 1)
    scratch = (
        np.ones(padded),
        np.empty(len(stripes)),
        np.empty(TRIALS, np.int64),
        np.empty((TRIALS, width)),
        np.empty((TRIALS, padded)),
    )
    seeds = np.empty(count, np.int64)
    return seeds[: greedy_plus_plus(stripes, padded_weights, stream_key(seed, "k-means++"), scratch, seeds)]
