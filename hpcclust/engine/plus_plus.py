"""k-means++ on rows that one process holds."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.dataset import Dataset
from hpcclust.data.survey import Survey
from hpcclust.engine.folding import folded
from hpcclust.engine.nearest import row_costs, screen_around
from hpcclust.kernels.plus_plus import STRIPE, TRIALS, greedy_plus_plus
from hpcclust.parallel.streams import generator, stream_key

STRETCH = 4 * STRIPE  # rows; a draw finds its stretch by bisection
MOST_IN_TURN, FIRST_IN_TURN = 1024, 64  # seeds that are chosen one at a time: all, or the first of more
GROWTH = 6  # a round adds one seed for so many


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
    if count <= MOST_IN_TURN:
        return _in_turn(rows, weights, dtype, count, seed)
    first = _in_turn(rows, weights, dtype, FIRST_IN_TURN, seed)
    return _in_rounds(Dataset.private(rows), weights, first, count, generator(seed, "rounds"))


def _in_rounds(data: Dataset, weights: Array, seeds: Array, count: int, random: Generator) -> Array:
    """Further seeds, many at a time: the nearest-centre engine is far faster than a pass for each."""

    def nearest(chosen: Array) -> tuple[Array, Array]:
        centers = data.take(chosen).astype(np.float64)
        screen = screen_around(centers, data.dtype)
        parts = data.map(
            lambda block: (labels := screen.label(block.rows), row_costs(block, centers, labels))
        )
        labels, costs = map(np.concatenate, zip(*parts, strict=True))
        return labels, weights * costs

    costs = nearest(seeds)[1]
    while len(seeds) < count and costs.any():
        wanted = min(count - len(seeds), len(seeds) // GROWTH + 1)
        unserved = np.flatnonzero(costs)
        n_drawn = min(TRIALS * wanted, len(unserved))
        waits = np.log(random.standard_exponential(len(unserved))) - np.log(costs[unserved])
        candidates = np.sort(unserved[np.argpartition(waits, n_drawn - 1)[:n_drawn]])
        # Candidates that lie close together share their gains, and all but one of equal ones get none.
        labels, offered = nearest(candidates)
        gains = np.bincount(labels, np.maximum(costs - offered, 0), n_drawn)
        best = candidates[np.argsort(-gains, kind="stable")[: min(wanted, int(np.count_nonzero(gains)))]]
        seeds, costs = np.append(seeds, best), np.minimum(costs, nearest(best)[1])
    return seeds


def _in_turn(rows: Array, weights: Array, dtype: Any, count: int, seed: int) -> Array:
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
