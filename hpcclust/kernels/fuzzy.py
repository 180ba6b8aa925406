"""Fuzzy c-means: memberships, and the sums that move the centres, without storing either for all rows."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.metrics import SQEUCLIDEAN, WIDTH, pack_panel, raw_tile
from hpcclust.kernels.powers import exp2, log2
from hpcclust.kernels.simd import Vec, fma, lane_sum, load, load_first, minimum, splat, store, where
from hpcclust.kernels.tiles import HEIGHT

BATCH = 128  # rows whose pulls are added to the sums together
ABREAST = 4  # centres that `_add_batch` spells out to keep their sums in registers; divides HEIGHT


class FuzzyScratch(NamedTuple):
    panels: Array  # a batch of rows
    pulls: Array  # [centre, row of the batch], with the centres padded to whole tiles


@inlined
def _weigh_panel(
    lane: int, centers: Array, picks: Array, fuzziness: float, weights: Vec, scratch: FuzzyScratch
) -> Vec:
    """pulls = weight x membership^fuzziness for the panel at `lane`. Returns the rows' objectives."""
    panels, pulls = scratch
    least = splat(np.inf, WIDTH)
    for first in range(0, len(picks), HEIGHT):
        tile = raw_tile(SQEUCLIDEAN, panels, lane * centers.shape[1], centers, picks, first)
        for place in range(HEIGHT):
            store(pulls, (first + place) * BATCH + lane, tile[place])
            least = minimum(tile[place], least)
    # Measured against the nearest centre, shares lie in [0, 1], also for a row that is on a centre.
    total, exponent = splat(0.0, WIDTH), 1 / (fuzziness - 1)
    for center in range(len(centers)):
        squared = load(pulls, center * BATCH + lane, WIDTH)
        share = ratio = where(squared == least, 1.0, least / squared)
        if fuzziness != 2:
            share = exp2(log2(ratio) * exponent)
        total += share
        store(pulls, center * BATCH + lane, share * ratio)
    factor = weights / (total * total) if fuzziness == 2 else weights * exp2(log2(total) * -fuzziness)
    for center in range(len(centers)):
        store(pulls, center * BATCH + lane, load(pulls, center * BATCH + lane, WIDTH) * factor)
    return least * total * factor


@inlined
def _add_batch(size: int, origin: Array, scratch: FuzzyScratch, sums: Array) -> None:
    panels, pulls = scratch
    width = len(origin)
    for center in range(0, len(sums), ABREAST):
        for column in range(width + 1):
            first = second = third = fourth = splat(0.0, WIDTH)
            for lane in range(0, size, WIDTH):
                values = splat(1.0, WIDTH)
                if column < width:
                    values = load(panels, lane * width + column * WIDTH, WIDTH) - origin[column]
                start = center * BATCH + lane
                first = fma(load(pulls, start, WIDTH), values, first)
                second = fma(load(pulls, start + BATCH, WIDTH), values, second)
                third = fma(load(pulls, start + 2 * BATCH, WIDTH), values, third)
                fourth = fma(load(pulls, start + 3 * BATCH, WIDTH), values, fourth)
            sums[center, column] += lane_sum(first)
            sums[center + 1, column] += lane_sum(second)
            sums[center + 2, column] += lane_sum(third)
            sums[center + 3, column] += lane_sum(fourth)


@kernel
def add_pulls(
    rows: Array,
    weights: Array,
    centers: Array,
    picks: Array,
    origin: Array,
    fuzziness: float,
    scratch: FuzzyScratch,
    sums: Array,
) -> float:
    """sums[centre] += pull x (row - origin, 1) over the rows. Returns their objective."""
    objective = 0.0
    for start in range(0, len(rows), BATCH):
        size = min(BATCH, len(rows) - start)
        for lane in range(0, size, WIDTH):
            pack_panel(rows, start + lane, scratch.panels, lane * rows.shape[1])
            lane_weights = load_first(weights, start + lane, size - lane, WIDTH)
            objective += lane_sum(_weigh_panel(lane, centers, picks, fuzziness, lane_weights, scratch))
        _add_batch(size, origin, scratch, sums)
    return objective
