"""k-means++ on rows that one process holds."""

import math
from typing import Any

import numpy as np

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.survey import Survey
from hpcclust.engine.folding import folded
from hpcclust.kernels.plus_plus import STRIPE, TRIALS, greedy_plus_plus
from hpcclust.parallel.streams import stream_key

STRETCH = 4 * STRIPE  # rows; a draw finds its stretch by bisection


def plus_plus(rows: Array, weights: Array, count: int, seed: int) -> Array:
    """The positions of `count` well-spread rows; fewer if there are no more distinct ones of any weight."""
    return _seeds(rows, weights, np.float64, count, seed)


def rough_plus_plus(rows: Array, weights: Array, survey: Survey, count: int, seed: int) -> Array:
    """A faster `plus_plus` for some of a Dataset's rows. It may take rows that hardly differ for equal."""
    points = folded(rows, survey.origin, seed)
    in_range = -40 < math.log2(survey.spread) and survey.value_bits.highest < 40
    in_single = in_range and (points is not rows or rows.dtype == np.float32)
    return _seeds(points, weights / weights.max(), np.float32 if in_single else np.float64, count, seed)


def _seeds(rows: Array, weights: Array, dtype: Any, count: int, seed: int) -> Array:
    n_rows, width = rows.shape
    padded = round_up(n_rows, STRETCH)
    padded_rows, padded_weights = np.zeros((padded, width), dtype), np.zeros(padded, dtype)
    padded_rows[:n_rows], padded_weights[:n_rows] = rows, weights
    stripes = aligned_zeros((padded // STRIPE, width, STRIPE), dtype)
    stripes[:] = padded_rows.reshape(-1, STRIPE, width).transpose(0, 2, 1)
    scratch = (
        np.ones(padded, dtype),
        np.empty(padded // STRETCH),
        np.empty(TRIALS, np.int64),
        np.empty((width, TRIALS), dtype),
        np.empty((TRIALS, padded), dtype),
    )
    seeds = np.empty(count, np.int64)
    return seeds[: greedy_plus_plus(stripes, padded_weights, stream_key(seed, "k-means++"), scratch, seeds)]
