"""Fuzzy c-means: memberships, and the sums that move the centres, without storing either for all rows."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.metrics import SQEUCLIDEAN, WIDTH, pack_panel, raw_tile
from hpcclust.kernels.powers import exp2, log2
from hpcclust.kernels.simd import (
    Vec,
    convert,
    fma,
    lane_sum,
    load,
    load_first,
    minimum,
    prefetch,
    splat,
    store,
    where,
)
from hpcclust.kernels.tiles import HEIGHT

BATCH = 32  # rows weighed as one vector, whose many registers hide the latency of the powers
ABREAST = 4  # centres that `_add_strip` spells out to keep their sums in registers; divides HEIGHT
_ONES = np.ones(BATCH)


@inlined
def _measure_batch(
    rows: Array, start: int, centers: Array, picks: Array, panel: Array, squares: Array
) -> None:
    for lane in range(0, BATCH, WIDTH):
        pack_panel(rows, start + lane, panel, 0)
        for first in range(0, len(picks), HEIGHT):
            tile = raw_tile(SQEUCLIDEAN, panel, 0, centers, picks, first)
            for place in range(HEIGHT):
                store(squares, (first + place) * BATCH + lane, tile[place])


@inlined
def _weigh_batch(n_centers: int, fuzziness: float, weights: Vec, pulls: Array) -> Vec:
    """Turn squared distances into weight x membership^fuzziness. Returns the rows' objectives."""
    least = load(pulls, 0, BATCH)
    for center in range(1, n_centers):
        least = minimum(load(pulls, center * BATCH, BATCH), least)
    # Measured against the nearest centre, shares lie in [0, 1], also for a row that is on a centre.
    total, exponent = splat(0.0, BATCH), 1 / (fuzziness - 1)
    for center in range(n_centers):
        squared = load(pulls, center * BATCH, BATCH)
        share = ratio = where(squared == least, 1.0, least / squared)
        if fuzziness != 2:
            share = exp2(log2(ratio) * exponent)
        total += share
        store(pulls, center * BATCH, share * ratio)
    factor = weights / (total * total) if fuzziness == 2 else weights * exp2(log2(total) * -fuzziness)
    for center in range(n_centers):
        store(pulls, center * BATCH, load(pulls, center * BATCH, BATCH) * factor)
    for padding in range(n_centers, len(pulls)):  # their squared distances could overflow the sums
        store(pulls, padding * BATCH, splat(0.0, BATCH))
    return least * total * factor


@inlined
def _center_strip(rows: Array, start: int, size: int, column: int, origin: Array, strip: Array) -> None:
    """strip[row] = WIDTH of the row's gaps to `origin`, whose padding turns the lanes past the end into 1."""
    width, shift = rows.shape[1], load(origin, column, WIDTH)
    for row in range(size):
        here = (start + row) * width + column
        if column + WIDTH <= width:
            values = load(rows, here, WIDTH)
        else:
            values = load_first(rows, here, width - column, WIDTH)
        store(strip, row * WIDTH, convert(values, np.float64) - shift)


@inlined
def _add_strip(strip: Array, size: int, pulls: Array, sums: Array, rows: Array, ahead: int) -> None:
    """Also fetches a strip's worth of `rows` from flat index `ahead`, which in one burst would stall."""
    pace = -(-WIDTH * ABREAST // len(sums))
    for center in range(0, len(sums), ABREAST):
        at, own = center * WIDTH, pulls[center : center + ABREAST]
        first, second = load(sums, at, WIDTH), load(sums, at + WIDTH, WIDTH)
        third, fourth = load(sums, at + 2 * WIDTH, WIDTH), load(sums, at + 3 * WIDTH, WIDTH)
        for row in range(size):
            prefetch(rows, ahead)
            values, ahead = load(strip, row * WIDTH, WIDTH), ahead + pace
            first = fma(values, own[0, row], first)
            second = fma(values, own[1, row], second)
            third = fma(values, own[2, row], third)
            fourth = fma(values, own[3, row], fourth)
        store(sums, at, first)
        store(sums, at + WIDTH, second)
        store(sums, at + 2 * WIDTH, third)
        store(sums, at + 3 * WIDTH, fourth)


@kernel
def add_pulls(
    rows: Array,
    weights: Array,
    centers: Array,
    picks: Array,
    origin: Array,
    fuzziness: float,
    buffers: tuple,
) -> float:
    """sums[strip, centre, lane] += pull x (row - origin) over the rows. Returns their objective.

    A strip is WIDTH columns. `origin` is padded with -1 to whole strips, so the sums past the last column
    are the total pulls. Empty `weights` mean 1.
    `buffers` are a panel, BATCH pulls for each of `picks`, and the sums.
    """
    (panel, pulls, sums), objective = buffers, 0.0
    for start in range(0, len(rows), BATCH):
        size, following = min(BATCH, len(rows) - start), (start + BATCH) * rows.shape[1]
        _measure_batch(rows, start, centers, picks, panel, pulls)
        given = load_first(weights, start, size, BATCH) if weights.size else load_first(_ONES, 0, size, BATCH)
        objective += lane_sum(_weigh_batch(len(centers), fuzziness, given, pulls))
        for strip in range(len(sums)):
            _center_strip(rows, start, size, strip * WIDTH, origin, panel)
            _add_strip(
                panel, size, pulls, sums[strip, : len(centers)], rows, following + strip * BATCH * WIDTH
            )
    return objective
