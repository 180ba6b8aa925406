"""Fuzzy c-means: memberships, and the sums that move the centres, without storing either for all rows."""

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.metrics import SQEUCLIDEAN, WIDTH, pack_panel, raw_tile
from hpcclust.kernels.powers import exp2, log2
from hpcclust.kernels.simd import Vec, fma, lane_sum, load, load_first, minimum, prefetch, splat, store, where
from hpcclust.kernels.tiles import HEIGHT

BATCH = 32  # rows weighed as one vector, whose many registers hide the latency of the powers
ABREAST = 4  # centres that `_add_batch` spells out to keep their sums in registers; divides HEIGHT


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
    return least * total * factor


@inlined
def _add_batch(rows: Array, start: int, size: int, origin: Array, pulls: Array, sums: Array) -> None:
    width, stride = rows.shape[1], sums.shape[1]
    for column in range(0, width, WIDTH):
        shift = load_first(origin, column, width - column, WIDTH)
        for center in range(0, len(sums), ABREAST):
            at = center * stride + column
            first, second = load(sums, at, WIDTH), load(sums, at + stride, WIDTH)
            third, fourth = load(sums, at + 2 * stride, WIDTH), load(sums, at + 3 * stride, WIDTH)
            own = pulls[center : center + ABREAST]
            for row in range(size):
                here = (start + row) * width + column
                if column + WIDTH <= width:
                    values = load(rows, here, WIDTH) - shift
                else:
                    values = load_first(rows, here, width - column, WIDTH) - shift
                prefetch(rows, here + BATCH * width)
                first = fma(values, own[0, row], first)
                second = fma(values, own[1, row], second)
                third = fma(values, own[2, row], third)
                fourth = fma(values, own[3, row], fourth)
            store(sums, at, first)
            store(sums, at + stride, second)
            store(sums, at + 2 * stride, third)
            store(sums, at + 3 * stride, fourth)


@kernel
def add_pulls(
    rows: Array,
    weights: Array,
    centers: Array,
    picks: Array,
    origin: Array,
    fuzziness: float,
    panel: Array,
    pulls: Array,
    sums: Array,
) -> float:
    """sums[centre] += pull x (row - origin) over the rows. Returns their objective.

    `sums` has a line for each of `picks`: the columns, padded to whole vectors, then one more vector that
    ends in the centre's total pull. `pulls` is scratch space of BATCH values for each of `picks`.
    """
    objective = 0.0
    for start in range(0, len(rows), BATCH):
        size = min(BATCH, len(rows) - start)
        _measure_batch(rows, start, centers, picks, panel, pulls)
        objective += lane_sum(
            _weigh_batch(len(centers), fuzziness, load_first(weights, start, size, BATCH), pulls)
        )
        for center in range(len(centers)):
            sums[center, -1] += lane_sum(load(pulls, center * BATCH, BATCH))
        _add_batch(rows, start, size, origin, pulls, sums)
    return objective
